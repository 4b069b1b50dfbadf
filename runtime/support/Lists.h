// Ways to make a vector that the standard library lacks before C++23.
#pragma once

#include <functional>
#include <iterator>
#include <numeric>
#include <vector>

namespace ds {

/// What `make`, a function or a member, gives for each of `items`.
template <class Items, class Make>
auto transformed(const Items &items, Make make) {
  std::vector<std::decay_t<decltype(std::invoke(make, *items.begin()))>> all;
  for (const auto &item : items)
    all.push_back(std::invoke(make, item));
  return all;
}

template <class Map>
auto keysOf(const Map &map) {
  return transformed(map, &Map::value_type::first);
}

/// 0, 1, ... and last `end` - 1.
template <class Number>
std::vector<Number> countTo(Number end) {
  std::vector<Number> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

template <class T>
void appendAll(std::vector<T> &to, std::vector<T> more) {
  to.insert(to.end(), std::move_iterator(more.begin()),
            std::move_iterator(more.end()));
}

} // namespace ds
