#include "Internals.h"

#include "Refusal.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <unordered_map>

// NOLINTBEGIN(readability-identifier-naming): ADIOS2 exports these, and
// installs no header for them. Through them the plugin needs no MPI of its own.
namespace adios2::helper {
class Comm {
public:
  int Rank() const;
  int Size() const;
  template <class T>
  T BroadcastValue(const T &value, int root) const;
  template <class T>
  std::vector<T> AllGatherValues(T value) const;
  template <class T>
  void GathervVectors(const std::vector<T> &in, std::vector<T> &out,
                      size_t &position, int root) const;

private:
  [[maybe_unused]] void *implementation;
};
template <>
std::string Comm::BroadcastValue(const std::string &value, int root) const;
extern template std::vector<size_t> Comm::AllGatherValues(size_t) const;
extern template void Comm::GathervVectors(const std::vector<char> &,
                                          std::vector<char> &, size_t &,
                                          int) const;
} // namespace adios2::helper
// NOLINTEND(readability-identifier-naming)

namespace ds::adios {
namespace {

using adios2::helper::Comm;

/// The start of adios2::core::Engine.
struct EngineLayout {
  const void *virtuals;
  std::string type;
  const void *io;
  std::string name;
  adios2::Mode mode;
  Comm comm;
};

/// The start of adios2::core::IO.
struct IoLayout {
  const void *owners[3];
  std::string name, language;
  adios2::ArrayOrdering order;
  adios2::Params parameters;
  const void *others[30];
#ifdef ADIOS2_HAVE_DERIVED_VARIABLE
  std::unordered_map<std::string, void *> derivedVariables;
#endif
  std::map<std::string, std::shared_ptr<EngineLayout>> engines;
};

/// Counts are compared before any pointer is followed.
bool layoutHolds() {
  adios2::ADIOS adios;
  adios2::IO io = adios.DeclareIO("probe", adios2::ArrayOrdering::ColumnMajor);
  io.SetEngine("null");
  const auto &fields = behind<IoLayout>(io);
  if (!isColumnMajor(io) || !fields.engines.empty())
    return false;

  adios2::Engine engine = io.Open("engine", adios2::Mode::Write);
  const auto &opened = behind<EngineLayout>(engine);
  bool holds = fields.engines.size() == 1 && opened.io == &fields &&
               opened.mode == adios2::Mode::Write &&
               fields.engines.begin()->second.get() == &opened &&
               opened.comm.Size() == 1;
  engine.Close();
  return holds;
}

void *positionAsAddress(void *, int, void *position, size_t) {
  return position;
}

} // namespace

void checkLayout() {
  static const bool holds = layoutHolds();
  if (!holds)
    throw Refusal("the plugin, built for ADIOS2 " ADIOS2_VERSION_STR
                  ", does not fit the ADIOS2 that this program has loaded");
}

bool isColumnMajor(adios2::IO io) {
  return behind<IoLayout>(io).order == adios2::ArrayOrdering::ColumnMajor;
}

Communicator::Communicator(adios2::IO io) {
  for (const auto &[name, engine] : behind<IoLayout>(io).engines) {
    if (engine->type != "Plugin")
      continue;
    if (comm)
      throw Refusal("the IO '" + io.Name() +
                    "' has two engines open, but is one stream");
    comm = &engine->comm;
    file = name;
  }
  if (!comm)
    throw Refusal("the IO '" + io.Name() + "' has no engine open");
}

int Communicator::rank() const {
  return static_cast<const Comm *>(comm)->Rank();
}

int Communicator::size() const {
  return static_cast<const Comm *>(comm)->Size();
}

std::string Communicator::fromFirstRank(const std::string &text) const {
  return static_cast<const Comm *>(comm)->BroadcastValue(text, 0);
}

std::string Communicator::toFirstRank(const std::string &text) const {
  std::vector<char> all;
  size_t position = 0;
  static_cast<const Comm *>(comm)->GathervVectors(
      std::vector(text.begin(), text.end()), all, position, 0);
  return {all.begin(), all.end()};
}

bool Communicator::onAnyRank(bool holds) const {
  return std::ranges::count(
             static_cast<const Comm *>(comm)->AllGatherValues(size_t{holds}),
             1) > 0;
}

const void *spanResolver() {
  // A span calls one virtual function of its engine, whose place depends on the
  // element's type. This table is longer than an engine's, and all one entry.
  static const auto table = [] {
    std::array<decltype(&positionAsAddress), 512> entries;
    entries.fill(positionAsAddress);
    return entries;
  }();
  static const void *const object = table.data();
  return &object;
}

} // namespace ds::adios
