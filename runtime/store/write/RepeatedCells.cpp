#include "runtime/store/write/RepeatedCells.h"

#include "runtime/store/Tiling.h"
#include "runtime/store/write/StepContents.h"

#include <map>

namespace ds {
namespace {

/// Describes the field again, from the copies that it has left.
void summarize(FieldOutline &outline, const Field &field, Domain &set) {
  StoredField stored{field, FieldKind::Grid, set.shape};
  outline = {.ranges = FieldRanges(field), .copies = std::move(outline.copies)};
  set.patches.clear();
  for (const CopyOutline &copy : outline.copies) {
    outline.ranges.merge(copy.ranges);
    outline.checksums.append(copy.checksums);
    for (const Patch &patch : copy.patches) {
      stored.patches.push_back({copy.rank, patch});
      addJoined(set.patches, patch);
    }
  }
  outline.table = patchTable(stored);
  outline.tableRows = stored.patches.size();
  outline.tableChecksum = patchTableChecksum(stored);
}

} // namespace

Status dropRepeatedCells(std::span<Outline> outlines) {
  std::map<std::pair<std::string, std::vector<Patch>>,
           std::pair<int32_t, uint64_t>>
      firsts;
  Status alike;
  for (Outline &outline : outlines) {
    if (outline.block.parts.empty())
      continue;
    Part &part = outline.block.parts[0];
    StepSchema left;
    for (size_t i = 0; i < part.fields.size(); ++i) {
      const Field &field = part.fields[i];
      auto isRepeat = [&](const CopyOutline &copy) {
        auto [first, isNew] = firsts.try_emplace(
            {field.name, copy.patches}, copy.rank, copy.checksums.value);
        if (auto [rank, sum] = first->second;
            sum != copy.checksums.value && alike)
          alike = unlikeCopies(field.name, copy.rank, rank);
        return !isNew;
      };
      Domain set = part.setOf(i);
      if (std::erase_if(outline.fields[i].copies, isRepeat) > 0)
        summarize(outline.fields[i], field, set);
      left.add(field, set);
    }
    static_cast<StepSchema &>(part) = std::move(left);
  }
  return alike;
}

} // namespace ds
