#include "Sharing.h"

#include <algorithm>
#include <cstring>
#include <string_view>

using adios2::Dims;

namespace ds::adios {
namespace {

class Writer {
public:
  /// All but what `known` has.
  std::string describe(const Contents &own, const Contents &known) && {
    for (const auto &[name, value] : own.attributes)
      if (name.find('/') != std::string::npos &&
          !known.attributes.contains(name)) {
        add(name);
        add(Dims{value.type, value.count});
        add(value.bytes);
      }
    for (const auto &[name, variable] : own.variables)
      if (variable.form <= Form::Grid && !known.variables.contains(name)) {
        add(name);
        add(Dims{variable.type, variable.cellBytes, variable.isComplex,
                 size_t(variable.kind), size_t(variable.form)});
        add(variable.shape);
        add(std::ranges::max(variable.blocks, {}, &Block::cells).count);
      }
    return std::move(bytes);
  }

private:
  template <class List>
  void add(const List &list) {
    size_t count = list.size();
    bytes.append(reinterpret_cast<const char *>(&count), sizeof(count));
    bytes.append(reinterpret_cast<const char *>(list.data()),
                 count * sizeof(list[0]));
  }

  std::string bytes;
};

class Reader {
public:
  explicit Reader(std::string_view bytes) : bytes(bytes) {}

  /// Adds what `known` lacks.
  void addTo(Contents &known) {
    while (!bytes.empty()) {
      auto name = next<std::string>();
      auto head = next<Dims>();
      auto type = ds_type(head[0]);
      if (bool isAttribute = head.size() == 2; isAttribute) {
        known.attributes.emplace(name,
                                 Value{type, head[1], next<std::string>()});
        continue;
      }
      Variable variable{adios2::ShapeID(head[3]),
                        type,
                        head[1],
                        head[2] != 0,
                        Form(head[4]),
                        next<Dims>()};
      auto count = next<Dims>();
      count[0] = 0;
      variable.blocks = {Block::ofCount(count)};
      known.variables.emplace(name, std::move(variable));
    }
  }

private:
  template <class List>
  List next() {
    size_t count = 0;
    take(&count, sizeof(count));
    List list(count, {});
    take(list.data(), count * sizeof(list[0]));
    return list;
  }

  void take(void *to, size_t sizeBytes) {
    bytes.remove_prefix(bytes.copy(static_cast<char *>(to), sizeBytes));
  }

  std::string_view bytes;
};

} // namespace

/// Ranks mostly have what the first has, so only the rest is gathered.
Contents describeAllRanks(const Contents &own, const Communicator &ranks) {
  bool isFirst = ranks.rank() == 0;
  Contents all, rest;
  Reader(ranks.fromFirstRank(isFirst ? Writer().describe(own, {}) : ""))
      .addTo(all);
  Reader(ranks.toFirstRank(Writer().describe(own, all))).addTo(rest);
  Reader(ranks.fromFirstRank(Writer().describe(rest, {}))).addTo(all);
  return all;
}

} // namespace ds::adios
