#include "runtime/store/export/Atoms.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Scalars.h"
#include "runtime/store/export/Carried.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

ScalarType commonTypeOf(const std::vector<Column> &columns) {
  auto all = [&](auto test) {
    return std::ranges::all_of(columns, [&](const Column &column) {
      return column.field && test(column, cellType(*column.field));
    });
  };
  if (all([](const Column &column, ScalarType type) {
        return column.isAsStored() && !isFloat(type);
      }))
    return cellType(*columns[0].field) == ScalarType::U64 ? ScalarType::U64
                                                          : ScalarType::I64;
  return all([](const Column &column, ScalarType type) {
    return !column.isPacked() && type == ScalarType::F32;
  })
             ? ScalarType::F32
             : ScalarType::F64;
}

} // namespace

Expected<Atoms> Atoms::of(const StepContents &step, const Species &species) {
  if (species.position.empty())
    return Error{noPositions(species) + "; name them with --position"};
  Atoms atoms(step);
  auto cell = PeriodicCell::of(step.attributes, species.group);
  if (!cell)
    return cell.error();
  atoms.cell = *cell;
  Property &position = atoms.position = {"x", species.position[0].path,
                                         positionColumns(step, species)};
  position.type = commonTypeOf(position.columns);
  for (const Quantity &quantity : species.quantities) {
    if (isInPosition(step, quantity) ||
        std::ranges::count(species.position, quantity.components[0].path,
                           &Component::path) > 0)
      continue;
    Property &made = atoms.others.emplace_back(
        flatName(species.shortName(quantity.path)), quantity.path);
    // An id stays a whole number, even if some are missing.
    for (const Component &each : quantity.components)
      made.columns.push_back(made.name == "id" && each.stored.field
                                 ? each.stored
                                 : step.meaning(each.stored, each.path));
    made.type = commonTypeOf(made.columns);
  }
  std::ranges::sort(atoms.others, {}, [](const Property &each) {
    return std::tuple(each.name != "id", each.name != "type", each.path);
  });

  atoms.records = species.anyField->shape[0];
  atoms.order = countTo(uint64_t(atoms.records));
  if (atoms.others.empty() || atoms.others[0].name != "id" ||
      atoms.others[0].columns.size() != 1)
    return atoms;
  ScalarType type = atoms.others[0].type;
  std::vector<uint64_t> ranks = atoms.read(atoms.others[0]);
  // Such is a place in H5MD that has no particle.
  const StoredField *id = atoms.others[0].columns[0].field;
  if (Bytes fill = id ? missingValues(step.attributes, id->field) : Bytes();
      !fill.empty() && !isFloat(type)) {
    fill = converted(std::move(fill), id->field.type, type);
    std::erase_if(atoms.order, [&](uint64_t i) {
      return ranks[i] == load<uint64_t>(fill.data(), 0);
    });
  }
  for (uint64_t &bits : ranks)
    bits ^= (isFloat(type) ? uint64_t(int64_t(bits) >> 63) : 0) |
            uint64_t(type != ScalarType::U64) << 63;
  std::ranges::sort(atoms.order, {},
                    [&](uint64_t i) { return std::pair(ranks[i], i); });
  return atoms;
}

std::vector<uint64_t> Atoms::read(const Property &property) const {
  size_t width = property.columns.size();
  std::vector<uint64_t> all(order.size() * width);
  Patch box = {{0, records}};
  for (size_t i = 0; i < width && !order.empty(); ++i) {
    const Column &column = property.columns[i];
    Bytes values(records * sizeof(uint64_t));
    if (isFloat(property.type)) {
      step->source.read(column, box, reinterpret_cast<double *>(values.data()));
    } else {
      step->source.readStored(column, box, values.data(), 1);
      values.resize(records * sizeOf(cellType(*column.field)));
      values =
          converted(std::move(values), cellType(*column.field), property.type);
    }
    for (size_t atom = 0; atom < order.size(); ++atom)
      all[atom * width + i] = load<uint64_t>(values.data(), order[atom]);
  }
  return all;
}

void warnOfOthers(const Quantities &quantities, std::vector<std::string> &to) {
  for (const Quantity &each : quantities.others)
    if (!isParticlePatch(each.path))
      to.push_back(quote(each.path) + " is left out, since it is not records");
}

} // namespace ds
