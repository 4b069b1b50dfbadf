// LAMMPS's headers include its own copy of fmt, which Debian's package leaves
// out. This lets them parse; a call that would format does not compile.
#pragma once

// NOLINTBEGIN(readability-identifier-naming)
namespace fmt {
class string_view;
class format_args;
template <class... Args, class Format>
void make_args_checked(const Format &, const Args &...);
} // namespace fmt
// NOLINTEND(readability-identifier-naming)
