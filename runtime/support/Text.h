// Small helpers for names and messages.
#pragma once

#include "runtime/support/Result.h"

#include <cstdint>
#include <string_view>
#include <vector>

namespace ds {

/// `text` in single quotes, with control characters escaped.
std::string quote(std::string_view text);

/// With U+FFFD in place of whatever is not UTF-8.
std::string validUtf8(std::string_view text);
/// Likewise, as code points.
std::u32string decodeUtf8(std::string_view text);
std::string encodeUtf8(std::u32string_view text);

std::string join(const std::vector<std::string> &items,
                 std::string_view separator = ", ");

/// Insertions, deletions, replacements and swaps of neighbours.
size_t editDistance(std::string_view a, std::string_view b);

/// The candidate with the fewest edits from `name`; empty if there are none.
std::string nearest(std::string_view name,
                    const std::vector<std::string> &candidates);

/// "; did you mean 'x'?" if a candidate is a likely typo of `name`, else "".
std::string didYouMean(std::string_view name,
                       const std::vector<std::string> &candidates);

/// "1 step", "2 steps".
std::string plural(uint64_t count, std::string_view noun);

/// "1, 2, 3", or the first few "and 12 more".
std::string listNumbers(const std::vector<int64_t> &numbers);

/// "512 B", "1.5 MB".
std::string formatBytes(uint64_t sizeBytes);

/// 0.015 gives "1.5 %".
std::string formatShare(double share);

/// "0.25 ms", "12 ms", "1.5 s".
std::string formatSeconds(double seconds);

/// Streams, services and fields become folders and HDF5 links, so their names
/// must be one harmless path component. `kind` is for the message.
Status checkName(std::string_view kind, std::string_view name);

} // namespace ds
