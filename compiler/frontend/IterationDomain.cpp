#include "compiler/frontend/IterationDomain.h"

#include "compiler/frontend/KeepsAll.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

/// An operator's input that comes from the block, and not from an operator.
struct Read {
  const Operator &op;
  const Variable &input;
  std::string field; ///< For a neighbour, that of its cell.
  std::string name;
};

std::string describe(Space space) {
  if (space.isGrid())
    return "a grid of " + plural(space.dims, "dimension");
  return space.isRecords() ? "records" : "an array";
}

class Chooser {
public:
  Chooser(const ServiceProgram &program, const Layout &block,
          BoundService &service)
      : program(program), block(block), service(service) {}

  Status choose() {
    for (auto step : {&Chooser::listReads, &Chooser::checkSlice,
                      &Chooser::findSpace, &Chooser::listFields})
      if (Status done = (this->*step)(); !done)
        return done;
    return {};
  }

private:
  std::optional<uint32_t> find(std::string_view name) const {
    for (uint32_t i = 0; i < block.size(); ++i)
      if (block[i].field.name == name)
        return i;
    return std::nullopt;
  }

  bool isKept(const std::string &name) const {
    return !program.keep || std::ranges::count(*program.keep, name) > 0;
  }

  Status listReads() {
    for (const BoundOperator &bound : service.chain) {
      for (const Variable *input : bound.op->inputs) {
        const std::vector<std::string> &names = bound.inputFields[input->index];
        const std::vector<std::string> &fields =
            input->centre ? bound.inputFields[input->centre->index] : names;
        for (size_t i = 0; i < names.size(); ++i) {
          if (!produced.contains(fields[i]))
            reads.push_back({*bound.op, *input, fields[i], names[i]});
          else if (input->centre)
            return errorIn(
                *bound.op, input->location,
                quote(fields[i]) +
                    " comes from an earlier operator, "
                    "which did not compute it for ghosts; neighbor() "
                    "reads only fields as they were put");
        }
      }
      for (const Variable *output : bound.op->outputs)
        produced.insert(bound.outputField(*output).name);
    }
    return {};
  }

  Status checkSlice() {
    size_t dims = program.slice.ranges.size();
    if (dims > 0 && std::ranges::none_of(block, [&](const StridedField &each) {
          return each.space.dims == dims;
        }))
      return errorAt(program.sliceOrigin,
                     "the slice has " + plural(dims, "dimension") +
                         ", but no field is a grid of that many");
    return {};
  }

  Status findSpace() {
    std::optional<uint32_t> first;
    for (const Read &read : reads) {
      std::optional<uint32_t> field = find(read.field);
      if (!field)
        continue;
      Space space = block[*field].space;
      if (!space.isRecords() && !space.isGrid())
        return errorIn(read.op, read.input.location,
                       quote(read.field) +
                           " is an array, which is stored as "
                           "it is; operators read records and grids");
      first = first.value_or(*field);
      if (Space other = block[*first].space; space != other)
        return errorIn(read.op, read.input.location,
                       quote(read.field) + " cannot be read together with " +
                           quote(block[*first].field.name) + ": " +
                           (space.isGrid() && other.isGrid()
                                ? "their global shapes or patches differ"
                                : "one is " + describe(space) +
                                      ", and the other " + describe(other)));
    }
    if (!first && !service.chain.empty())
      first = likeliestField();
    if (first && block[*first].space.isGrid())
      service.projection.grid = first;
    return {};
  }

  /// For operators that name no field of the block.
  std::optional<uint32_t> likeliestField() const {
    bool wantsCells = !program.slice.ranges.empty() ||
                      std::ranges::count(reads, cellFieldName, &Read::field);
    auto merit = [&](const StridedField &each) {
      Space space = each.space;
      return std::tuple(space.isRecords() || space.isGrid(),
                        wantsCells && space.isGrid(),
                        program.slice.appliesTo(space.dims),
                        isKept(each.field.name), space.isRecords());
    };
    if (block.empty())
      return std::nullopt;
    return std::ranges::max_element(block, {}, merit) - block.begin();
  }

  Status listFields() {
    Projection &projection = service.projection;
    projection.slice = program.slice;
    projection.sliceOrigin = program.sliceOrigin;
    Space space = projection.grid ? block[*projection.grid].space : Space();
    for (uint32_t i = 0; i < block.size(); ++i) {
      const std::string &name = block[i].field.name;
      if (block[i].space == space)
        add(block[i], {.field = i});
      else if (isKept(name) && !produced.contains(name))
        projection.copied.push_back(i);
    }
    for (const Read &read : reads)
      if (Status added =
              read.input.centre ? addNeighbor(read, space) : Status();
          !added)
        return added;
    if (!projection.grid)
      return {};
    projection.keepsGrid =
        std::ranges::all_of(service.chain, [](const BoundOperator &bound) {
          return keepsAll(*bound.op);
        });
    return addCoordinates(space);
  }

  void add(StridedField field, Source source) {
    field.space = {};
    if (std::ranges::count(service.layout, field) > 0)
      return;
    service.layout.push_back(std::move(field));
    service.sources.push_back(std::move(source));
  }

  Status addNeighbor(const Read &read, Space space) {
    std::optional<uint32_t> field = find(read.field);
    if (!field && read.field == cellFieldName)
      return errorIn(read.op, read.input.location,
                     "neighbor() does not read coordinates; add the offsets");
    // The cell's own input reports a field that is missing.
    if (!field)
      return {};
    if (read.input.shift.size() != space.dims)
      return errorIn(read.op, read.input.location,
                     "neighbor() is given " +
                         plural(read.input.shift.size(), "offset") + ", but " +
                         quote(read.field) + " is " + describe(space));
    StridedField shifted = block[*field];
    shifted.field.name = read.name;
    add(std::move(shifted), {Source::Kind::Field, *field, read.input.shift,
                             read.op.sources.origin(read.input.location)});
    return {};
  }

  Status addCoordinates(Space space) {
    std::string name(cellFieldName);
    bool isStored =
        !service.projection.keepsGrid || (program.keep && isKept(name));
    if (find(name))
      return service.projection.keepsGrid
                 ? Status()
                 : Error{"the cells that are kept need the name " +
                         quote(name) +
                         " for their coordinates, but a field has it"};
    if (!isStored && std::ranges::count(reads, name, &Read::field) == 0)
      return {};
    Field field{name, space.isWide ? ScalarType::I64 : ScalarType::I32,
                space.dims};
    add({field, field.recordBytes()},
        {Source::Kind::Coordinates, *service.projection.grid});
    service.storesCoordinates = isStored || produced.contains(name);
    return {};
  }

  const ServiceProgram &program;
  const Layout &block;
  BoundService &service;
  std::vector<Read> reads;
  std::set<std::string> produced;
};

} // namespace

Status chooseIterationDomain(const ServiceProgram &program, const Layout &block,
                             BoundService &service) {
  return Chooser(program, block, service).choose();
}

} // namespace ds
