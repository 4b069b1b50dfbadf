#include "runtime/store/export/ParticlePatches.h"

#include "runtime/model/Paths.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <cmath>

namespace ds {
namespace {

constexpr int64_t recordsAtOnce = 1 << 17;
/// As a share of the box. Positions are often rounded to single precision.
constexpr double slack = 1e-6;

struct Span {
  double least = INFINITY, most = -INFINITY;
};

Span spanOf(FieldSource source, const Column &column, const Axis &records) {
  Span span;
  std::vector<double> values;
  for (int64_t first = records.offset; first < records.end();
       first += recordsAtOnce) {
    Axis rows{first, std::min(recordsAtOnce, records.end() - first)};
    values.resize(rows.count);
    if (!source.read(column, {rows}, values.data()))
      break;
    for (double value : values)
      span = {std::min(span.least, value), std::max(span.most, value)};
  }
  return span;
}

/// Where a rank's records are. If it has none, where they would be.
Axis recordsOf(const Species &species, int32_t rank) {
  Axis records;
  for (const auto &[owner, patch] : species.anyField->patches)
    if (owner <= rank)
      (owner < rank ? records.offset : records.count) += patch[0].count;
  return records;
}

std::vector<int32_t> ranksOf(const StoredField &field) {
  return transformed(field.patches, &RankPatch::rank);
}

class PatchMaker {
public:
  PatchMaker(const StepContents &step, const Species &species)
      : step(step), species(species) {}

  /// Absent unless the boxes that `ranks` put hold all the records.
  std::optional<ParticlePatches> given(const std::vector<int32_t> &ranks) {
    if (!std::ranges::includes(ranks, ranksOf(*species.anyField)))
      return std::nullopt;
    ParticlePatches patches = counted(ranks);
    for (const Component &position : species.position) {
      ParticlePatches::Side side{position.label};
      std::vector<double> offset =
                              readSide("offset", side, side.givenOffset, ranks),
                          extent =
                              readSide("extent", side, side.givenExtent, ranks);
      if (offset.size() != ranks.size() || extent.size() != ranks.size())
        return std::nullopt;
      for (size_t i = 0; i < ranks.size(); ++i)
        if (Span span = spanAlong(position, ranks[i]);
            span.least < offset[i] - slack * extent[i] ||
            span.most > offset[i] + (1 + slack) * extent[i])
          return std::nullopt;
      patches.sides.push_back(std::move(side));
    }
    return patches;
  }

  ParticlePatches around() const {
    std::vector<int32_t> ranks = ranksOf(*species.anyField);
    if (ranks.empty())
      ranks = {0};
    ParticlePatches patches = counted(ranks);
    for (const Component &position : species.position) {
      ParticlePatches::Side &side = patches.sides.emplace_back(position.label);
      for (int32_t rank : ranks) {
        auto [least, most] = spanAlong(position, rank);
        // A patch excludes its upper end.
        double margin = slack * std::max(std::abs(least), std::abs(most)) +
                        std::numeric_limits<double>::min();
        side.offset.push_back(least <= most ? least : 0);
        side.extent.push_back(least <= most ? most - least + margin : 0);
      }
    }
    return patches;
  }

private:
  ParticlePatches counted(const std::vector<int32_t> &ranks) const {
    ParticlePatches patches;
    for (int32_t rank : ranks) {
      Axis records = recordsOf(species, rank);
      patches.firstRecords.push_back(records.offset);
      patches.counts.push_back(records.count);
    }
    return patches;
  }

  Span spanAlong(const Component &position, int32_t rank) const {
    return spanOf(step.source, step.meaning(position.stored, position.path),
                  recordsOf(species, rank));
  }

  /// In SI units. Empty unless just those ranks put it.
  std::vector<double> readSide(const std::string &record,
                               const ParticlePatches::Side &side,
                               std::optional<Column> &stored,
                               const std::vector<int32_t> &ranks) const {
    std::string path =
        species.group + "/particlePatches/" + record + "/" + side.label;
    stored = step.column(path);
    if (!stored || (stored->field && ranksOf(*stored->field) != ranks))
      return {};
    Column column = step.inSiUnits(*stored, path);
    return column.field ? step.source.readAll(column)
                        : std::vector(ranks.size(), column.offset);
  }

  const StepContents &step;
  const Species &species;
};

} // namespace

std::optional<ParticlePatches> ParticlePatches::of(const StepContents &step,
                                                   const Species &species) {
  auto any = std::ranges::find_if(step.fields, [&](const StoredField *each) {
    return groupOf(each->field.name) == species.group &&
           isParticlePatch(each->field.name);
  });
  if (any == step.fields.end() || species.position.empty())
    return std::nullopt;
  PatchMaker maker(step, species);
  std::optional<ParticlePatches> given = maker.given(ranksOf(**any));
  return given ? given : maker.around();
}

} // namespace ds
