// Data Services: the tap for C++20. It is inline over <ds/tap.h>, which says
// what each call does. A failure throws dataservices::Error.
#pragma once

#include <ds/tap.h>
#ifdef MPI_VERSION
#include <ds/tap_mpi.h>
#endif

#include <array>
#include <cstdio>
#include <exception>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace dataservices {

class Error : public std::runtime_error {
public:
  Error(int code, const std::string &message)
      : std::runtime_error(message), code(code) {}

  int code; ///< A DS_ERR_*.
};

namespace detail {

inline void check(int code) {
  if (code != DS_OK)
    throw Error(code, ds_last_error());
}

/// A number, or a fixed array of numbers, which are then its components.
template <class T>
struct Element {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8,
                "a field holds numbers, or fixed arrays of them; name a "
                "struct's member, as in put(\"x\", atoms, &Atom::x)");
  static constexpr int width = sizeof(T) == 8 ? 3 : int(sizeof(T) / 2);
  static constexpr ds_type type =
      std::is_same_v<T, char>       ? DS_CHAR
      : std::is_floating_point_v<T> ? ds_type(DS_F16 + width - 1)
      : std::is_signed_v<T>         ? ds_type(DS_I8 + width)
                                    : ds_type(DS_U8 + width);
  static constexpr size_t components = 1;
};
template <class T, size_t N>
struct Element<T[N]> : Element<T> {
  static constexpr size_t components = N * Element<T>::components;
};
template <class T, size_t N>
struct Element<std::array<T, N>> : Element<T[N]> {};

template <class Range>
using ElementOf =
    Element<std::remove_cvref_t<std::ranges::range_reference_t<Range>>>;

} // namespace detail

/// A span, or a container that is no temporary, since end() reads it later.
template <class Range>
concept Lasting =
    std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
    std::ranges::borrowed_range<Range>;

/// An open step. It ends with its scope; if that is by an exception, it is
/// cancelled, and nothing of it is stored.
class Step {
public:
  Step(const Step &) = delete;
  Step &operator=(const Step &) = delete;
  ~Step() noexcept(false) {
    if (stream && std::uncaught_exceptions() > exceptions)
      ds_cancel(stream);
    else if (stream)
      end();
  }

  /// A record for each element.
  template <Lasting Range>
  Step &put(const std::string &name, Range &&records) {
    using Each = detail::ElementOf<Range>;
    return checked(ds_put(open(), name.c_str(), Each::type,
                          std::ranges::data(records),
                          std::ranges::size(records), Each::components, 0));
  }

  /// A record for each `components` of a flat range.
  template <Lasting Range>
  Step &put(const std::string &name, Range &&values, size_t components) {
    using Each = detail::ElementOf<Range>;
    size_t size = std::ranges::size(values) * Each::components;
    if (components == 0 || size % components != 0)
      throw Error(DS_ERR_ARGUMENT,
                  "the " + std::to_string(size) + " values of '" + name +
                      "' are not records of " + std::to_string(components));
    return checked(ds_put(open(), name.c_str(), Each::type,
                          std::ranges::data(values), size / components,
                          components, 0));
  }

  /// One member of each struct, in place.
  template <Lasting Range, class Struct, class Member>
  Step &put(const std::string &name, Range &&records, Member Struct::*member) {
    using Each = detail::Element<std::remove_cv_t<Member>>;
    const auto *first = std::ranges::data(records);
    size_t count = std::ranges::size(records);
    return checked(ds_put(open(), name.c_str(), Each::type,
                          count ? &(first->*member) : nullptr, count,
                          Each::components, sizeof(*first)));
  }

  /// `cells` is the box, ghosts and all.
  template <Lasting Range>
  Step &putGrid(const std::string &name, Range &&cells, const ds_box &box) {
    using Each = detail::ElementOf<Range>;
    uint64_t needed = 1, given = std::ranges::size(cells) * Each::components;
    for (int d = 0; d < box.dims && d < DS_MAX_DIMS; ++d)
      needed *= uint64_t(box.ghost_lo[d]) + uint64_t(box.count[d]) +
                uint64_t(box.ghost_hi[d]);
    if (needed != given)
      throw Error(DS_ERR_ARGUMENT, "the box of '" + name + "' has " +
                                       std::to_string(needed) + " cells, not " +
                                       std::to_string(given));
    return checked(ds_put_grid(open(), name.c_str(), Each::type,
                               std::ranges::data(cells), &box));
  }

  template <Lasting Range>
  Step &putArray(const std::string &name, Range &&values) {
    using Each = detail::ElementOf<Range>;
    return checked(ds_put_array(open(), name.c_str(), Each::type,
                                std::ranges::data(values),
                                std::ranges::size(values) * Each::components));
  }

  /// A number, a range of numbers, or text. It is copied at once.
  template <class Value>
  Step &putAttr(const std::string &name, const Value &value) {
    if constexpr (std::is_convertible_v<Value, std::string_view>)
      return putValues(name, std::string_view(value));
    else if constexpr (std::ranges::contiguous_range<Value>)
      return putValues(name, value);
    else
      return putValues(name, std::span(&value, 1));
  }

  /// Runs the kernel now. The arrays may then be reused.
  void end() {
    if (stream)
      detail::check(ds_end(std::exchange(stream, nullptr)));
  }

private:
  friend class Stream;
  explicit Step(ds_stream *stream) : stream(stream) {}

  template <class Range>
  Step &putValues(const std::string &name, const Range &values) {
    using Each = detail::ElementOf<const Range &>;
    return checked(ds_put_attr(open(), name.c_str(), Each::type,
                               std::ranges::data(values),
                               std::ranges::size(values) * Each::components));
  }

  ds_stream *open() const {
    if (!stream)
      throw Error(DS_ERR_STATE, "this step has ended; begin another");
    return stream;
  }

  Step &checked(int code) {
    detail::check(code);
    return *this;
  }

  ds_stream *stream;
  int exceptions = std::uncaught_exceptions();
};

/// A handle, which is valid for as long as its Tap.
class Stream {
public:
  [[nodiscard]] Step begin(int64_t step) const {
    detail::check(ds_begin(stream, step));
    return Step(stream);
  }

  /// Uninitialized memory of the tap's buffer, until the next step ends.
  template <class T>
    requires std::is_trivial_v<T>
  [[nodiscard]] std::span<T> alloc(size_t count) const {
    void *memory = nullptr;
    detail::check(ds_alloc(
        stream, count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T),
        &memory));
    return {static_cast<T *>(memory), count};
  }

  /// A cudaStream_t; see ds_set_device_stream.
  void setDeviceStream(void *deviceStream) const {
    detail::check(ds_set_device_stream(stream, deviceStream));
  }

  void flush() const { detail::check(ds_flush(stream)); }

  int64_t eventCount(const std::string &event) const {
    int64_t count = 0;
    detail::check(ds_get_event(stream, event.c_str(), &count));
    return count;
  }

  std::vector<double> param(const std::string &service, const std::string &name,
                            size_t count = 1) const {
    std::vector<double> values(count);
    detail::check(ds_get_param(stream, service.c_str(), name.c_str(),
                               values.data(), count));
    return values;
  }

  ds_stream *get() const { return stream; }

private:
  friend class Tap;
  explicit Stream(ds_stream *stream) : stream(stream) {}

  ds_stream *stream;
};

/// It flushes and disconnects at the end of its scope. A failure of that is
/// printed; call close() to have it thrown.
class Tap {
public:
  Tap(int rank, int ranks, const char *config = nullptr) {
    detail::check(ds_init(rank, ranks, config, &tap));
  }
#ifdef MPI_VERSION
  /// With <mpi.h> included first.
  explicit Tap(MPI_Comm comm, const char *config = nullptr) {
    detail::check(ds_init_mpi(comm, config, &tap));
  }
#endif
  Tap(Tap &&other) noexcept : tap(std::exchange(other.tap, nullptr)) {}
  Tap &operator=(Tap other) noexcept {
    std::swap(tap, other.tap);
    return *this;
  }
  ~Tap() {
    if (tap && ds_finalize(tap) != DS_OK)
      std::fprintf(stderr, "ds: error: %s\n", ds_last_error());
  }

  Stream open(const std::string &name) const {
    ds_stream *stream = nullptr;
    detail::check(ds_open(tap, name.c_str(), &stream));
    return Stream(stream);
  }

  void signal(const std::string &event) const {
    detail::check(ds_signal(tap, event.c_str()));
  }
  void computeBegin() const { detail::check(ds_compute_begin(tap)); }
  void computeEnd() const { detail::check(ds_compute_end(tap)); }
  void iteration() const { detail::check(ds_iteration(tap)); }
  void close() {
    if (tap)
      detail::check(ds_finalize(std::exchange(tap, nullptr)));
  }

  ds_tap *get() const { return tap; }

private:
  ds_tap *tap = nullptr;
};

} // namespace dataservices
