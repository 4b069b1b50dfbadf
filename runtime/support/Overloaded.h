#pragma once

namespace ds {

/// For std::visit, with a function for each alternative.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

} // namespace ds
