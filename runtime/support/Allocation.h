// What the launcher and the batch system have given this process.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

namespace ds {

/// From the first of these variables that is set to `least` or more. Each may
/// be a list, whose first number is meant.
std::optional<long> firstNumberIn(std::initializer_list<const char *> variables,
                                  long least = 1);

struct LaunchedRank {
  long rank = 0, ranks = 1;
};
/// This process among all that the launcher has started to run its command.
LaunchedRank launchedRank();

/// How many processes the launcher has started on this host, and which of them
/// this is.
std::optional<long> localRanks();
std::optional<long> localRank();

/// The tightest limit of its control group and those above it. The pages of a
/// memfd count against that.
std::optional<uint64_t> memoryLimit();

} // namespace ds
