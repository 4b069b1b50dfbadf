#include "runtime/store/catalog/Catalog.h"

#include "runtime/journal/Log.h"
#include "runtime/journal/RunHistory.h"
#include "runtime/model/Meanings.h"
#include "runtime/model/Paths.h"
#include "runtime/store/catalog/LoggedSteps.h"
#include "runtime/store/catalog/SeriesEntries.h"
#include "runtime/store/read/StepReader.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/write/Draft.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <sys/stat.h>

namespace ds {
namespace {

bool isIndexLeftAlone = false;

/// The runs' journals, each read once.
class Journals {
public:
  explicit Journals(const OutputFolder &output) : output(output) {}

  /// The services that a raw block is owed to, if its run can say.
  std::optional<std::vector<std::string>>
  takersOf(const LoggedParts::Copy &copy) {
    Path folder = copy.log.parent_path();
    if (!copy.block.raw() || folder.parent_path() != output.runs())
      return std::nullopt;
    if (!runs.contains(folder))
      runs.emplace(folder, RunHistory::read(output, folder.filename()));
    const Expected<RunHistory> &run = runs.at(folder);
    if (!run)
      return std::nullopt;
    std::vector<std::string> names;
    for (const DueService &due : run->servicesAt(
             copy.block.stream, copy.block.ordinal, copy.block.step))
      names.push_back(due.service->key.name);
    return names;
  }

private:
  const OutputFolder &output;
  std::map<Path, Expected<RunHistory>> runs;
};

std::map<StepFileName, StepEntry> lastEntries(const Path &path) {
  std::map<StepFileName, StepEntry> entries;
  if (Expected<LogContents> index = scanLog(path))
    for (note::Note &each : index->notes)
      if (auto *entry = std::get_if<StepEntry>(&each)) {
        StepFileName name{entry->service, entry->step};
        entries[name] = std::move(*entry);
      }
  return entries;
}

} // namespace

FileStamp stampOf(const Path &path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0)
    return {};
  return {static_cast<uint64_t>(status.st_size), status.st_mtim.tv_sec};
}

uint64_t bytesOnDisk(const Path &stepFile) {
  uint64_t total = stampOf(stepFile).sizeBytes;
  for (const Path &part : listFolder(partsFolder(stepFile)))
    total += stampOf(part).sizeBytes;
  return total;
}

FieldEntry startEntry(const StoredField &field) {
  FieldEntry entry{.field = field.field,
                   .shape = field.datasetShape(),
                   .ranges = FieldRanges(field.field),
                   .kind = field.kind,
                   .count = field.ownedCells()};
  // Cells that no rank has read as NaN.
  uint64_t holes = isFloat(field.field.type)
                       ? ownedCells(wholeOf(field.shape)) - entry.count
                       : 0;
  for (Range &range : entry.ranges.components)
    range.nans =
        holes * (field.field.components / entry.ranges.components.size());
  return entry;
}

void finishEntry(StepEntry &entry, const Attributes &attributes) {
  std::set<std::string_view> groups = {""}, fields;
  for (const FieldEntry &each : entry.fields) {
    groups.insert(groupOf(each.field.name));
    fields.insert(each.field.name);
  }
  for (Attribute &attribute : attributes.all())
    if ((groups.contains(parentOf(attribute.name)) ||
         leafOf(attribute.name) == "value") &&
        !attribute.isText() && attribute.count() <= maxRangedComponents)
      entry.attributes.push_back(std::move(attribute));
  for (FieldEntry &each : entry.fields) {
    Expected<Encoding> encoding = encodingOf(attributes, each.field);
    bool isSum = encoding && fields.contains(encoding->addend);
    // A log has the ranges of the two terms, which do not give those of a sum.
    if (isSum && entry.isInLogs)
      each.ranges = FieldRanges(each.field);
    else if (!isSum && encoding && encoding->isPacked())
      each.ranges.unpack(encoding->scale, encoding->offset);
  }
  std::ranges::sort(entry.fields, {},
                    [](const FieldEntry &each) { return each.field.name; });
}

std::optional<FieldRanges> rangesOfSum(const BlockInput &block, size_t field) {
  Expected<Encoding> own = encodingOf(block.attributes, block.fields[field]);
  std::optional<size_t> addend =
      own && !own->addend.empty() ? block.find(own->addend) : std::nullopt;
  if (!addend)
    return std::nullopt;
  FieldRanges ranges(block.fields[field]);
  Expected<Encoding> other =
      encodingOf(block.attributes, block.fields[*addend]);
  if (!other || block.setOf(*addend) != block.setOf(field) ||
      block.fields[*addend].components != block.fields[field].components)
    return ranges;
  constexpr uint64_t tileRecords = 4096;
  CellReader readers[] = {block.read(field), block.read(*addend)};
  Bytes buffer;
  while (uint64_t count = std::min(tileRecords, readers[0].left())) {
    std::vector<double> sums(count * block.fields[field].components),
        values = sums;
    for (size_t term : {0, 1}) {
      const Field &stored = block.fields[term ? *addend : field];
      buffer.resize(count * stored.recordBytes());
      decodeComponent({"", stored.type}, term ? *other : *own, 0,
                      {readers[term].next(count, buffer.data()), buffer.size()},
                      values);
      std::ranges::transform(sums, values, sums.begin(), std::plus());
    }
    ranges.add(ScalarType::F64, std::as_bytes(std::span(sums)));
  }
  return ranges;
}

ChecksumChain addElements(FieldRanges &ranges,
                          const AssembledField::Share &share,
                          ByteSpan missing) {
  const Part &part = *share.part;
  size_t column = share.column;
  bool hasGhosts = part.setOf(column).hasGhosts();
  RunningChecksum owned;
  if (!part.ranges.empty() && !hasGhosts && missing.empty())
    ranges.merge(part.ranges[column]);
  else
    (void)part.forEachPiece(
        column,
        [&](ByteSpan piece) {
          ranges.add(part.fields[column].type, piece, missing);
          if (hasGhosts)
            owned.add(piece);
          return Status();
        },
        /*ownedOnly=*/true);
  return {hasGhosts ? owned.value() : part.checksums[column],
          ChecksumChain::radix};
}

Expected<StepEntry> describeStepFile(const std::string &service,
                                     const InputFile &file) {
  Expected<StepReader> reader = StepReader::open(file);
  if (!reader)
    return reader.error();
  StepEntry entry{service, file.step.value_or(0), stampOf(file.path),
                  file.complete};
  std::ranges::transform(file.fields, std::back_inserter(entry.fields),
                         startEntry);
  std::vector<ChecksumChain> checksums(file.fields.size());
  for (const RecordRange &range : file.blocks) {
    entry.records += range.count;
    BlockInput block = reader->page(range.rank);
    for (size_t i = 0; i < file.fields.size(); ++i) {
      RunningChecksum sum;
      Bytes missing = missingValues(file.attributes, file.fields[i].field);
      std::optional<FieldRanges> summed = rangesOfSum(block, i);
      if (summed)
        entry.fields[i].ranges.merge(*summed);
      Status read = block.read(i).forEachPiece([&](ByteSpan piece) {
        sum.add(piece);
        if (!summed)
          entry.fields[i].ranges.add(file.fields[i].field.type, piece, missing);
        return reader->pagesWereRead();
      });
      if (!read)
        return read.error();
      if (!block.setOf(i).patches.empty())
        checksums[i].append({sum.value(), ChecksumChain::radix});
    }
  }
  for (size_t i = 0; i < checksums.size(); ++i)
    entry.fields[i].checksum = checksums[i].value;
  finishEntry(entry, file.attributes);
  return entry;
}

Expected<std::vector<StepFileName>> findStepFiles(const OutputFolder &output) {
  std::vector<StepFileName> names;
  for (const Path &folder : listFolder(output.root))
    for (int64_t step : storedSteps(output, folder.filename()))
      names.push_back({folder.filename(), step});
  if (std::error_code ignored;
      names.empty() &&
      !std::filesystem::is_directory(output.state(), ignored) &&
      std::ranges::none_of(listFolder(output.root), [&](const Path &folder) {
        return std::filesystem::exists(folder / seriesFileName, ignored);
      }))
    return Error{
        quote(output.root.native()) +
        " is not an output folder: it has no SERVICE/step-*.h5 and no .ds"};
  std::ranges::sort(names);
  return names;
}

std::map<StepFileName, StepEntry> readIndex(const OutputFolder &output) {
  std::map<StepFileName, StepEntry> entries = lastEntries(output.index());
  for (auto &[name, entry] : lastEntries(output.stageIndex()))
    if (StepEntry &known = entries[name];
        known.stamp.modifiedSeconds <= entry.stamp.modifiedSeconds)
      known = std::move(entry);
  // An incomplete file's successor may have been killed before its own entry.
  std::erase_if(entries, [&](const auto &each) {
    const auto &[name, entry] = each;
    return entry.stamp == FileStamp() ||
           (!entry.complete &&
            entry.stamp != stampOf(output.stepFile(name.service, name.step)));
  });
  return entries;
}

Status dropFromIndex(const Path &path, const std::string &service,
                     const std::vector<int64_t> &steps) {
  if (isIndexLeftAlone)
    return {};
  LogWriter index(path);
  for (int64_t step : steps)
    if (Status added = index.append(StepEntry{service, step}, /*sync=*/false);
        !added)
      return added;
  return index.sync();
}

void leaveIndexAlone() { isIndexLeftAlone = true; }

void Catalog::addLoggedSteps(const OutputFolder &output) {
  auto nameOf = [](const StepEntry &entry) {
    return StepFileName{entry.service, entry.step};
  };
  size_t files = steps.size();
  LoggedSteps logged = findLoggedSteps(output.allLogs());
  std::ranges::copy(logged.unreadable, std::back_inserter(unreadable));
  auto findFile = [&](const StepFileName &name) -> const StepEntry * {
    auto found = std::ranges::equal_range(std::span(steps).first(files), name,
                                          {}, nameOf);
    return found.empty() ? nullptr : found.data();
  };
  Journals journals(output);
  for (const auto &each : logged.steps) {
    const auto &[name, step] = each;
    if (findFile(name))
      continue;
    if (auto takers = journals.takersOf(step.byRank.begin()->second)) {
      if (std::ranges::all_of(*takers, [&](const std::string &taker) {
            const StepEntry *file = findFile({taker, each.first.step});
            return file && (file->complete || !each.second.isWhole());
          }))
        continue;
      if (std::ranges::count(*takers, name.service) == 0)
        streams.insert(name.service);
    }
    if (Expected<StepEntry> entry = describeLoggedStep(name, step))
      steps.push_back(std::move(*entry));
    else
      unreadable.push_back(entry.error());
  }
  if (steps.size() > files)
    std::ranges::sort(steps, {}, nameOf);
}

Status Catalog::keepOnly(const std::string &service) {
  std::vector<std::string> others;
  std::erase_if(steps, [&](const StepEntry &step) {
    if (others.empty() || others.back() != step.service)
      others.push_back(step.service);
    return step.service != service;
  });
  if (steps.empty())
    return Error{"there are no steps of the service " + quote(service) +
                 didYouMean(service, others)};
  return {};
}

Expected<Catalog> readCatalog(const OutputFolder &output, UpdateIndex update) {
  Expected<std::vector<StepFileName>> names = findStepFiles(output);
  if (!names)
    return names.error();
  std::map<StepFileName, StepEntry> indexed = readIndex(output);
  LogWriter index(output.index());
  Catalog catalog;
  for (const StepFileName &name : *names) {
    Path path = output.stepFile(name.service, name.step);
    if (holderOf(path) != path)
      continue;
    if (auto known = indexed.find(name);
        known != indexed.end() && known->second.stamp == stampOf(path)) {
      catalog.steps.push_back(std::move(known->second));
      continue;
    }
    Expected<InputFile> file = InputFile::open(path);
    Expected<StepEntry> entry =
        file ? describeStepFile(name.service, *file) : file.error();
    // A running job may just have moved it.
    if (holderOf(path) != path)
      continue;
    if (!entry) {
      catalog.unreadable.push_back(entry.error());
      continue;
    }
    entry->step = name.step;
    ++catalog.filesRead;
    // Fresh checksums must not hide from `ds verify` that the data has changed.
    if (auto old = indexed.find(name);
        update == UpdateIndex::Yes &&
        (old == indexed.end() || old->second.fields == entry->fields))
      if (Status added = index.append(*entry, /*sync=*/false); !added)
        return added.error();
    catalog.steps.push_back(std::move(*entry));
  }
  for (const Path &folder : listFolder(output.root))
    if (Status read = describeSeries(output, folder.filename(), catalog.steps);
        !read)
      catalog.unreadable.push_back(read.error());
  // A step may be in both places for a moment.
  auto nameOf = [](const StepEntry &entry) {
    return std::tie(entry.service, entry.step);
  };
  std::ranges::sort(catalog.steps, {}, [&](const StepEntry &entry) {
    return std::pair(nameOf(entry), entry.isInSeries);
  });
  catalog.steps.erase(std::ranges::unique(catalog.steps, {}, nameOf).begin(),
                      catalog.steps.end());
  return catalog;
}

} // namespace ds
