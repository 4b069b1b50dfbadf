#include "compiler/frontend/IterationDomain.h"

#include "compiler/frontend/KeepsAll.h"
#include "runtime/model/Paths.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <bit>
#include <set>

namespace ds {
namespace {

/// An operator's input that comes from the block, and not from an operator.
struct Read {
  const Operator &op;
  const Variable &input;
  std::string field; ///< For a neighbour, that of its cell.
  std::string name;
  std::optional<GridRef> given; ///< Absent unless the block has such a column.
  /// Where the user named it, if the operator is one that we wrote.
  std::optional<std::string> namedAt;

  Error error(const std::string &message) const {
    return namedAt ? errorAt(*namedAt, message)
                   : errorIn(op, input.location, message);
  }
};

std::string describe(Space space, const std::string &field) {
  if (space.isGrid())
    return "a grid of " + plural(space.dims, "dimension");
  return space.isGroup       ? "records of the group " + quote(groupOf(field))
         : space.isRecords() ? "records"
                             : "an array";
}

class Chooser {
public:
  Chooser(const ServiceProgram &program, const Layout &block,
          BoundService &service)
      : program(program), block(block), service(service),
        projection(service.projection) {}

  Status choose() {
    for (auto step : {&Chooser::listReads, &Chooser::checkSlice,
                      &Chooser::findSpace, &Chooser::listFields})
      if (Status done = (this->*step)(); !done)
        return done;
    return {};
  }

private:
  bool isTaken(const StridedField &given) const {
    return !given.decoding.isConstant &&
           isWithin(parentOf(given.field.name), program.group);
  }

  std::optional<uint32_t> find(std::string_view name) const {
    for (uint32_t i = 0; i < block.size(); ++i)
      if (block[i].field.name == name && isTaken(block[i]))
        return i;
    return std::nullopt;
  }

  bool isProduced(std::string_view name) const {
    return std::ranges::any_of(produced, [&](const std::string &output) {
      return isWithin(name, output);
    });
  }

  Space spaceOf(GridRef grid) const { return block[grid.field].space; }
  uint32_t dimsOf(GridRef grid) const {
    return spaceOf(grid).dims - (grid.components > 1);
  }

  /// A vector may be a grid of scalars with one more axis.
  std::optional<GridRef> findAs(const std::string &name,
                                uint32_t components) const {
    std::optional<uint32_t> field = find(name);
    if (!field)
      return std::nullopt;
    const StridedField &given = block[*field];
    bool hasAxis =
        given.field.components == 1 && (given.space.firstExtent == components ||
                                        given.space.lastExtent == components);
    return GridRef{*field, hasAxis ? components : 1};
  }

  Status listReads() {
    for (const BoundOperator &bound : service.chain) {
      const Operator &op = *bound.op;
      for (const Variable *input : op.inputs) {
        if (input->isFirstValue())
          continue;
        const std::vector<std::string> &names = bound.inputFields[input->index];
        const std::vector<std::string> &fields =
            input->centre ? bound.inputFields[input->centre->index] : names;
        uint32_t components = names.size() == 1 && !op.isFlat()
                                  ? op.fieldOf(*input).components
                                  : 1;
        for (size_t i = 0; i < names.size(); ++i) {
          if (!produced.contains(fields[i]))
            reads.push_back(
                {op, *input, fields[i], names[i], findAs(fields[i], components),
                 bound.scatter || op.name == trackerName
                     ? std::optional(bound.bindingOrigins[input->index])
                     : std::nullopt});
          else if (input->centre)
            return errorIn(
                op, input->location,
                quote(fields[i]) +
                    " comes from an earlier operator, "
                    "which did not compute it for ghosts; neighbor() "
                    "reads only fields as they were put");
        }
      }
      for (const Variable *output : op.outputs)
        produced.insert(bound.outputField(*output).name);
    }
    return {};
  }

  Status checkSlice() {
    size_t dims = program.slice.ranges.size();
    auto isSliced = [&](const StridedField &each) {
      return each.space.dims == dims && isTaken(each);
    };
    auto isSlicedVector = [&](const Read &read) {
      return read.given && dimsOf(*read.given) == dims;
    };
    if (dims > 0 && std::ranges::none_of(block, isSliced) &&
        std::ranges::none_of(reads, isSlicedVector))
      return errorAt(program.sliceOrigin,
                     "the slice has " + plural(dims, "dimension") +
                         ", but no field is a grid of that many");
    return {};
  }

  Status findSpace() {
    std::vector<GridRef> given;
    for (const Read &read : reads) {
      if (!read.given)
        continue;
      Space own = spaceOf(given.emplace_back(*read.given));
      if (!own.isRecords() && !own.isGrid())
        return read.error(quote(read.field) +
                          " is an array, which is stored as "
                          "it is; operators read records and grids");
      const std::string &first = block[given[0].field].field.name;
      if (Space other = spaceOf(given[0]);
          own != other && !(own.isGrid() && other.isGrid()))
        return read.error(quote(read.field) + " cannot be read together with " +
                          quote(first) + ": one is " +
                          describe(own, read.field) + ", and the other " +
                          describe(other, first));
    }
    if (given.empty())
      if (std::optional<uint32_t> likeliest = likeliestField())
        given.push_back({*likeliest});
    if (given.empty()) {
      projection.group = program.group;
    } else if (spaceOf(given[0]).isGrid()) {
      projection.group = service.group;
      chooseCells(given);
    } else {
      space = spaceOf(given[0]);
      projection.group =
          space.isGroup ? groupOf(block[given[0].field].field.name) : "";
    }
    return {};
  }

  /// They are those of the grid with the most axes, and the least staggered.
  void chooseCells(const std::vector<GridRef> &grids) {
    GridRef lead = *std::ranges::max_element(grids, {}, [&](GridRef grid) {
      return std::tuple(dimsOf(grid), -std::popcount(spaceOf(grid).staggered),
                        grid.components == 1);
    });
    space = spaceOf(lead);
    projection.grid = lead;
    projection.isDerived =
        lead.components > 1 || std::ranges::any_of(grids, [&](GridRef grid) {
          // Only their shapes can tell which of two is the shorter.
          return spaceOf(grid).dims == space.dims && spaceOf(grid) != space &&
                 space.staggered != 0;
        });
    for (GridRef grid : grids)
      if ((projection.isDerived || spaceOf(grid) != space ||
           grid.components > 1) &&
          std::ranges::count(projection.aligned, grid.field, &GridRef::field) ==
              0)
        projection.aligned.push_back(grid);
    projection.keepsGrid =
        std::ranges::all_of(service.chain, [](const BoundOperator &bound) {
          return keepsAll(*bound.op);
        });
  }

  /// For operators that name no column of the block.
  std::optional<uint32_t> likeliestField() const {
    bool wantsCells =
        !program.slice.ranges.empty() ||
        std::ranges::count(reads, service.coordinatesName(), &Read::field);
    auto merit = [&](const StridedField &each) {
      Space own = each.space;
      bool isInGroup = isTaken(each) &&
                       isWithin(each.field.name, service.group) &&
                       (!own.isGroup || !service.group.empty());
      return std::tuple(
          isInGroup && (own.isRecords() || (own.isGrid() && hasOperators())),
          wantsCells && own.isGrid(), program.slice.appliesTo(own.dims),
          service.keeps(each.field.name), own.isRecords());
    };
    auto best = std::ranges::max_element(block, {}, merit);
    if (best == block.end() || !std::get<0>(merit(*best)))
      return std::nullopt;
    return best - block.begin();
  }

  bool hasOperators() const { return !service.chain.empty(); }

  /// Null if the field is not one of those.
  const GridRef *findAligned(uint32_t field) const {
    auto found = std::ranges::find(projection.aligned, field, &GridRef::field);
    return found == projection.aligned.end() ? nullptr : &*found;
  }

  Status listFields() {
    projection.slice = program.slice;
    projection.sliceOrigin = program.sliceOrigin;
    for (uint32_t i = 0; i < block.size(); ++i) {
      if (!isTaken(block[i]))
        continue;
      const std::string &name = block[i].field.name;
      bool isSwept = block[i].space == space && !projection.isDerived;
      if (findAligned(i)) {
        const Read &read = *std::ranges::find(reads, name, &Read::field);
        add(block[i], {.field = i, .origin = originOf(read)});
        // Records have its value at each cell that is kept.
        isSwept = !projection.keepsGrid;
      } else if (isSwept) {
        add(block[i], {.field = i});
      }
      if (!isSwept && isProduced(name) && !produced.contains(name) &&
          !findAligned(i))
        return Error{"an operator's output has the name of the group of " +
                     quote(name) + ", and would take its place"};
      if (!isSwept && service.keeps(name) && !isProduced(name))
        projection.copied.push_back(i);
    }
    for (const Read &read : reads)
      if (Status added = read.input.centre ? addNeighbor(read) : Status();
          !added)
        return added;
    return projection.grid ? addCoordinates() : Status();
  }

  static std::string originOf(const Read &read) {
    return read.op.sources.origin(read.input.location);
  }

  void add(StridedField field, Source source) {
    if (const GridRef *aligned = findAligned(source.field);
        aligned && source.kind == Source::Kind::Field) {
      source.alignedComponents = aligned->components;
      field.field.components *= aligned->components;
      field.strideBytes = field.field.recordBytes();
    }
    field.space = {};
    if (std::ranges::count(service.layout, field) > 0)
      return;
    service.layout.push_back(std::move(field));
    service.sources.push_back(std::move(source));
  }

  Status addNeighbor(const Read &read) {
    if (!read.given && read.field == service.coordinatesName())
      return read.error(
          "neighbor() does not read coordinates; add the offsets");
    // The cell's own input reports a field that is missing.
    if (!read.given)
      return {};
    Space own = spaceOf(*read.given);
    if (own.dims = dimsOf(*read.given); read.input.shift.size() != own.dims)
      return read.error("neighbor() is given " +
                        plural(read.input.shift.size(), "offset") + ", but " +
                        quote(read.field) + " is " + describe(own, read.field));
    StridedField shifted = block[read.given->field];
    shifted.field.name = read.name;
    add(std::move(shifted), {Source::Kind::Field, read.given->field,
                             read.input.shift, originOf(read)});
    return {};
  }

  Status addCoordinates() {
    std::string name = service.coordinatesName();
    bool hasNoRecords = projection.keepsGrid || projection.binned;
    bool isStored = !hasNoRecords || (service.keep && service.keeps(name));
    if (find(name))
      return hasNoRecords ? Status()
                          : Error{"the cells that are kept need the name " +
                                  quote(name) +
                                  " for their coordinates, but a field has it"};
    if (!isStored && std::ranges::count(reads, name, &Read::field) == 0)
      return {};
    Field field{name, space.isWide ? ScalarType::I64 : ScalarType::I32,
                dimsOf(*projection.grid)};
    add({field, field.recordBytes()},
        {Source::Kind::Coordinates, projection.grid->field});
    service.storesCoordinates =
        isStored || (produced.contains(name) && !projection.binned);
    return {};
  }

  const ServiceProgram &program;
  const Layout &block;
  BoundService &service;
  Projection &projection;
  std::vector<Read> reads;
  std::set<std::string> produced;
  Space space; ///< That the operators run on.
};

} // namespace

Status chooseIterationDomain(const ServiceProgram &program, const Layout &block,
                             BoundService &service) {
  return Chooser(program, block, service).choose();
}

} // namespace ds
