// A value that never changes, and so is copied by a pointer.
#pragma once

#include <memory>

namespace ds {

template <class T>
class Shared {
public:
  Shared() = default;
  Shared(T value) : held(std::make_shared<const T>(std::move(value))) {}

  const T &operator*() const {
    static const T none;
    return held ? *held : none;
  }
  const T *operator->() const { return &**this; }
  bool operator==(const Shared &other) const {
    return held == other.held || **this == *other;
  }

  const T &stored() const { return **this; }
  bool restore(T value) {
    *this = value == T() ? Shared() : Shared(std::move(value));
    return true;
  }

private:
  std::shared_ptr<const T> held;
};

} // namespace ds
