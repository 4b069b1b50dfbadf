// Failures as values: no exception crosses a library boundary.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <variant>

namespace ds {

/// A failure, in words for the user.
struct Error {
  std::string message;
  /// The message is already in `file:line: error: ...` form.
  bool located = false;

  /// The text to print, with `program` in front unless it names a file.
  std::string render(const std::string &program) const {
    return located ? message : program + ": error: " + message;
  }
};

/// An error at `origin` ("file:line:column"), or a plain one if that is empty.
inline Error errorAt(const std::string &origin, const std::string &message) {
  if (origin.empty())
    return {message};
  return {origin + ": error: " + message, true};
}

template <class T>
class [[nodiscard]] Expected {
public:
  Expected(T value) : state(std::move(value)) {}
  Expected(Error error) : state(std::move(error)) {}

  explicit operator bool() const { return state.index() == 0; }
  T &operator*() { return std::get<0>(state); }
  const T &operator*() const { return std::get<0>(state); }
  T *operator->() { return &**this; }
  const T *operator->() const { return &**this; }
  const Error &error() const { return std::get<1>(state); }

private:
  std::variant<T, Error> state;
};

/// Success (`return {};`) or an Error. True means success, as for Expected.
class [[nodiscard]] Status {
public:
  Status() = default;
  Status(Error error) : failure(std::move(error)) {}

  explicit operator bool() const { return !failure; }
  const Error &error() const { return *failure; }

private:
  std::optional<Error> failure;
};

} // namespace ds
