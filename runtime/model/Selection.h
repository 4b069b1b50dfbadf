// Which of a stream's blocks a service takes.
#pragma once

#include "runtime/support/Wire.h"

namespace ds {

/// Such as "0-3,8,100-". With no ranges, it has every number.
struct NumberRanges {
  struct Range {
    int64_t first = 0, last = 0;
    DS_WIRE(first, last)

    bool operator==(const Range &) const = default;
  };
  std::vector<Range> ranges;
  DS_WIRE(ranges)

  /// Also takes "all".
  static Expected<NumberRanges> parse(std::string_view text);
  std::string render() const;
  bool contains(int64_t number) const;
  bool hasAnyBelow(int64_t end) const;
  bool operator==(const NumberRanges &) const = default;
};

enum class Duty : uint8_t {
  None,
  Held, ///< The raw step is kept for a while, in case the service is started.
  Owed
};

inline constexpr uint32_t maxHistory = 1000;

struct Selection {
  static constexpr uint64_t never = UINT64_MAX;

  NumberRanges ranks, steps;
  uint32_t every = 1;          ///< Of the stream's outputs, from its first.
  uint64_t pausedFrom = never; ///< An ordinal.
  uint32_t history = 0; ///< How many outputs are held while it is paused.
  DS_WIRE(ranks, steps, every, pausedFrom, history)

  /// `earlierOutputs` are those of the launches that this one continues.
  Duty dutyFor(uint64_t ordinal, int64_t step, uint64_t earlierOutputs) const;
  bool operator==(const Selection &) const = default;
};

} // namespace ds
