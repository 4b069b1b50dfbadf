// Turns plain structs into FlexBuffers and back.
//
// A struct lists its members with DS_WIRE and is stored as a vector of them in
// that order. A reader ignores members that it does not know and leaves absent
// ones at their defaults, so members may be appended but never moved or
// removed. The same holds for enumerators and the alternatives of a variant.
// test/unit/files/stored-layout.txt pins those of all that is stored.
#pragma once

#include "runtime/support/Result.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#define DS_WIRE(...)                                                           \
  static constexpr std::string_view memberNames() { return #__VA_ARGS__; }     \
  auto members() { return std::tie(__VA_ARGS__); }                             \
  auto members() const { return std::tie(__VA_ARGS__); }

namespace flexbuffers {
class Builder;
class Reference;
} // namespace flexbuffers

namespace ds {

using Bytes = std::vector<std::byte>;
using ByteSpan = std::span<const std::byte>;

inline ByteSpan asBytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}
inline Bytes copyBytes(const void *data, size_t sizeBytes) {
  const auto *first = static_cast<const std::byte *>(data);
  return {first, first + sizeBytes};
}

namespace wire {

using Writer = flexbuffers::Builder;
using Node = flexbuffers::Reference;

Bytes build(const std::function<void(Writer &)> &fill);
void writeInteger(Writer &out, int64_t value);
void writeReal(Writer &out, double value);
void writeText(Writer &out, std::string_view text);
void writeBlob(Writer &out, ByteSpan bytes);
size_t beginList(Writer &out);
void endList(Writer &out, size_t start);

bool parse(ByteSpan bytes, const std::function<bool(const Node &)> &visit);
bool readInteger(const Node &node, int64_t &value);
bool readReal(const Node &node, double &value);
bool readText(const Node &node, std::string &text);
bool readBlob(const Node &node, Bytes &bytes);
bool readList(const Node &node,
              const std::function<bool(size_t, const Node &)> &visit);

template <class T, template <class...> class Template>
inline constexpr bool isA = false;
template <template <class...> class Template, class... Args>
inline constexpr bool isA<Template<Args...>, Template> = true;

/// It is encoded as another value, from which restore() sets it again.
template <class T>
concept HasStoredForm = requires(const T &value) { value.stored(); };

template <class T>
void write(Writer &out, const T &value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    writeInteger(out, static_cast<int64_t>(value));
  } else if constexpr (std::is_same_v<T, double>) {
    writeReal(out, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    writeText(out, value);
  } else if constexpr (std::is_same_v<T, Bytes>) {
    writeBlob(out, value);
  } else if constexpr (HasStoredForm<T>) {
    write(out, value.stored());
  } else {
    size_t start = beginList(out);
    if constexpr (isA<T, std::vector>) {
      for (const auto &item : value)
        write(out, item);
    } else if constexpr (isA<T, std::optional>) {
      if (value)
        write(out, *value);
    } else if constexpr (isA<T, std::variant>) {
      write(out, value.index());
      std::visit([&](const auto &held) { write(out, held); }, value);
    } else if constexpr (!std::is_empty_v<T>) {
      std::apply([&](const auto &...member) { (write(out, member), ...); },
                 value.members());
    }
    endList(out, start);
  }
}

template <class T>
bool read(const Node &node, T &value);

template <class... Types>
bool readVariant(const Node &node, std::variant<Types...> &value) {
  size_t tag = 0;
  bool filled = false;
  return readList(node,
                  [&](size_t position, const Node &item) {
                    if (position == 0)
                      return read(item, tag);
                    size_t index = 0;
                    filled = ((index++ == tag &&
                               read(item, value.template emplace<Types>())) ||
                              ...);
                    return filled;
                  }) &&
         filled;
}

template <class T>
bool read(const Node &node, T &value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    int64_t wide = 0;
    if (!readInteger(node, wide))
      return false;
    value = static_cast<T>(wide);
    // An enum on the wire names its greatest enumerator `Last`.
    if constexpr (std::is_enum_v<T>)
      return wide >= 0 && wide <= static_cast<int64_t>(T::Last);
    else
      return static_cast<int64_t>(value) == wide;
  } else if constexpr (std::is_same_v<T, double>) {
    return readReal(node, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return readText(node, value);
  } else if constexpr (std::is_same_v<T, Bytes>) {
    return readBlob(node, value);
  } else if constexpr (isA<T, std::variant>) {
    return readVariant(node, value);
  } else if constexpr (HasStoredForm<T>) {
    std::remove_cvref_t<decltype(value.stored())> stored{};
    return read(node, stored) && value.restore(std::move(stored));
  } else {
    return readList(node, [&]([[maybe_unused]] size_t position,
                              [[maybe_unused]] const Node &item) {
      if constexpr (isA<T, std::vector>) {
        return read(item, value.emplace_back());
      } else if constexpr (isA<T, std::optional>) {
        return read(item, value.emplace());
      } else if constexpr (std::is_empty_v<T>) {
        return true;
      } else {
        size_t index = 0;
        return std::apply(
            [&](auto &...member) {
              return ((index++ != position || read(item, member)) && ...);
            },
            value.members());
      }
    });
  }
}

} // namespace wire

template <class T>
Bytes encode(const T &value) {
  return wire::build([&](wire::Writer &out) { wire::write(out, value); });
}

/// `what` names the value in the error.
template <class T>
Expected<T> decode(ByteSpan bytes, const std::string &what) {
  T value{};
  if (!wire::parse(bytes, [&](const wire::Node &root) {
        return wire::read(root, value);
      }))
    return Error{"malformed " + what};
  return value;
}

} // namespace ds
