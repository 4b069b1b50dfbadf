// What an engine needs, and ADIOS2's plugin interface does not hand over: the
// communicator, the order of dimensions, memory selections and spans' memory.
// All that depends on the layout of ADIOS2's private classes is behind this.
#pragma once

#include <adios2.h>
#include <adios2/common/Selection.h>
#include <string>

namespace ds::adios {

/// Throws unless the loaded ADIOS2 has the layout that the rest assumes.
void checkLayout();

bool isColumnMajor(adios2::IO io);

/// The communicator that the application opened the engine with.
class Communicator {
public:
  /// ADIOS2 lists an engine only once Open has returned.
  explicit Communicator(adios2::IO io);

  int rank() const;
  int size() const;
  /// Collective.
  std::string fromFirstRank(const std::string &text) const;
  /// Collective. The first rank gets all the texts in rank order, joined.
  std::string toFirstRank(const std::string &text) const;
  /// Collective.
  bool onAnyRank(bool holds) const;

  /// The name that it was opened with. A plugin is given its own name instead.
  std::string file;

private:
  const void *comm = nullptr;
};

/// Each public class of ADIOS2 is a pointer to a private one.
template <class Private, class Public>
Private &behind(const Public &handle) {
  static_assert(sizeof(Public) == sizeof(Private *));
  return **reinterpret_cast<Private *const *>(&handle);
}

/// The start and count; both are empty if there is no selection.
template <class T>
adios2::Box<adios2::Dims> memorySelection(const adios2::Variable<T> &variable) {
  adios2::core::Selection selection = adios2::core::InferSelection(
      behind<adios2::core::VariableBase>(variable));
  return {selection.GetMemoryStart(), selection.GetMemoryCount()};
}

/// Stands in for the engine that a span asks for its memory, since ADIOS2's
/// wrapper for plugins answers null. It takes a position for an address.
const void *spanResolver();

template <class T>
void pointSpanAt(typename adios2::Variable<T>::Span &span, T *memory,
                 size_t count) {
  struct Layout {
    size_t statistics[2];
    T *position;
    int buffer;
    T value;
    const void *engine;
    size_t count;
  };
  auto &fields = behind<Layout>(span);
  fields.position = memory;
  fields.engine = spanResolver();
  fields.count = count;
}

} // namespace ds::adios
