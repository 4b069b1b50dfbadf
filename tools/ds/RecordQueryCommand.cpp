// `ds query --records`.
#include "runtime/config/Config.h"
#include "runtime/journal/Log.h"
#include "runtime/model/Paths.h"
#include "runtime/pipeline/collective/RecordQuery.h"
#include "runtime/pipeline/collective/Shares.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/write/Draft.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"
#include "tools/ds/Commands.h"
#include "tools/ds/terminal/Csv.h"

#include <iostream>

namespace ds {
namespace {

/// Of one step's matches; more go to a scratch file.
constexpr uint64_t extractMemoryBytes = 768 << 20;

/// One key's cells. CSV has no attributes, so they show what the values mean.
class CsvColumn {
public:
  CsvColumn(RecordReader &reader, Key key, std::span<const uint64_t> records)
      : field(reader.fieldOf(key)), component(key.component),
        isPacked(reader.isPacked(key)) {
    if (!reader.isPlain(key))
      reader.gatherValues(key, records, meant);
    stored = reader.gather(key.field, records);
  }

  void append(std::string &line, size_t record) const {
    if (isPacked || (!meant.empty() && std::isnan(meant[record])))
      appendNumber(line, ScalarType::F64, std::as_bytes(std::span(meant)),
                   record);
    else
      appendNumber(line, field.type, stored,
                   record * field.components + component);
  }

private:
  const Field &field;
  uint32_t component;
  bool isPacked;
  std::vector<double> meant;
  ByteSpan stored;
};

class CsvPrinter {
public:
  void print(const StepEntry &step, RecordReader &reader,
             std::span<const uint64_t> records) {
    const std::vector<Field> &fields = reader.fields();
    std::string header = "service,step", text;
    std::vector<CsvColumn> columns;
    for (size_t i = 0; i < fields.size(); ++i)
      for (uint32_t each = 0; each < fields[i].components; ++each) {
        columns.emplace_back(reader, Key{i, each}, records);
        header += "," + csvCell(reader.nameOf({i, each}));
      }
    if (!reader.outcome())
      return;
    if (std::exchange(lastHeader, header) != header)
      text = header + '\n';
    std::string start = csvCell(step.service) + "," + std::to_string(step.step);
    for (size_t record = 0; record < records.size(); ++record) {
      text += start;
      for (const CsvColumn &column : columns)
        column.append(text += ',', record);
      text += '\n';
    }
    std::cout << text;
  }

private:
  std::string lastHeader;
};

struct Matches {
  RecordReader reader;
  std::vector<uint64_t> records;
};

Status extract(const OutputFolder &folder, const StepEntry &step,
               const InputFile &file, std::vector<Matches> &groups) {
  const Communicator alone;
  Task task{.comm = alone,
            .output = folder,
            .service = std::make_shared<Service>(Service{{step.service, 1}}),
            .step = step.step,
            .memoryBytes = extractMemoryBytes,
            .missingRanks = file.missingRanks};
  if (Status free = checkReplaceable(folder.stepFile(step.service, step.step));
      !free)
    return free;
  Part part;
  uint64_t seen = 0;
  for (const auto &[reader, records] : groups) {
    addRecords(part, reader, records.size());
    seen += reader.all().size();
  }
  Block block = makeBlock(
      file,
      attributesFor(
          file, transformed(groups, [](auto &each) { return &each.reader; })),
      file.complete ? 0 : file.blocks.front().rank, part);
  block.seen = seen;
  BlockFiller filler(task, {std::move(block)});
  Status read;
  size_t firstColumn = 0;
  for (auto &[reader, records] : groups) {
    for (std::span rest = records; !rest.empty();) {
      auto end = std::ranges::lower_bound(rest, rest[0] + reader.tileLength());
      for (size_t i = 0; i < reader.fields().size(); ++i)
        filler.append(0, firstColumn + i,
                      reader.gather(i, {rest.begin(), end}));
      rest = {end, rest.end()};
    }
    firstColumn += reader.fields().size();
    read = read ? reader.outcome() : read;
  }
  TaskResult stored = publishOnly(task, read ? filler.finish() : read.error());
  if (!stored)
    return stored.error();
  return LogWriter(folder.index())
      .append(stored->front().entry, /*sync=*/false);
}

class RecordSearch {
public:
  /// Prints the matches if `target` is empty.
  RecordSearch(OutputFolder folder, query::Term whole, std::string group,
               Path target)
      : folder(std::move(folder)), target{std::move(target)},
        whole(std::move(whole)), group(std::move(group)) {}

  Status search(const StepEntry &step) {
    if (std::ranges::none_of(step.fields, [&](const FieldEntry &entry) {
          return entry.kind == FieldKind::Records &&
                 isWithin(parentOf(entry.field.name), group);
        }))
      return {};
    total += step.records;
    if (!step.complete)
      warn("step " + std::to_string(step.step) + " of " + quote(step.service) +
           " is incomplete");
    query::Term condition = settle(whole, step);
    if (const auto *decided = std::get_if<query::Value>(&condition.form);
        decided && !query::isTrue(*decided))
      return {};
    Expected<InputFile> file =
        InputFile::open(folder.stepFile(step.service, step.step));
    Expected<std::vector<RecordReader>> readers =
        file ? openSearched(*file) : file.error();
    if (!readers)
      return readers.error();
    std::vector<Matches> groups;
    uint64_t matchedBefore = matched;
    for (RecordReader &reader : *readers) {
      if (!group.empty() && reader.group() != group)
        continue;
      Matches &matches = groups.emplace_back(Matches{std::move(reader)});
      if (Status searched = search(step, condition, matches); !searched)
        return searched;
    }
    return target.root.empty() || matched == matchedBefore
               ? Status()
               : extract(target, step, *file, groups);
  }

  std::string summary() const {
    std::string text = "ds: " + std::to_string(matched) + " matched; read " +
                       std::to_string(read) + " of " + plural(total, "record");
    if (scanned > 0)
      text += "; scanned " + plural(scanned, "file") +
              " with no bitmaps for this condition";
    return text;
  }

private:
  /// The group whose fields the condition names, or all if it names none.
  Expected<std::vector<RecordReader>>
  openSearched(const InputFile &file) const {
    std::vector<std::string> keys = fieldsOf(whole);
    // What the step lacks is unknown, and no mistake.
    std::erase_if(keys, [&](const std::string &key) {
      const InputField *field = file.find(key);
      return field ? !field->group : !file.attributes.find(key, "value");
    });
    if (keys.empty())
      return openGroups(file);
    Expected<RecordGroups> groups = RecordGroups::open(file, keys);
    if (!groups)
      return groups.error();
    std::vector<RecordReader> readers;
    if (!group.empty() && groups->chosen.group() != group)
      return Error{quote(keys[0]) + " is not in the group " + quote(group)};
    readers.push_back(std::move(groups->chosen));
    return readers;
  }

  Status search(const StepEntry &step, const query::Term &condition,
                Matches &matches) {
    Expected<QueryCost> cost = findRecords(
        matches.reader, condition, [&](std::span<const uint64_t> records) {
          matched += records.size();
          if (target.root.empty())
            printer.print(step, matches.reader, records);
          else
            matches.records.insert(matches.records.end(), records.begin(),
                                   records.end());
        });
    if (!cost)
      return cost.error();
    read += cost->recordsRead;
    scanned += cost->hadToScan;
    return {};
  }

  const OutputFolder folder, target;
  const query::Term whole;
  const std::string group;
  CsvPrinter printer;
  uint64_t total = 0, read = 0, matched = 0, scanned = 0;
};

} // namespace

int queryRecords(const OutputFolder &folder, const Catalog &catalog,
                 const std::string &condition, const std::string &groupOption,
                 const Path &target) {
  Expected<std::string> group =
      groupOption.empty() ? groupOption : parseGroup(groupOption);
  Expected<query::Term> term =
      group ? query::parseForRecords(condition, catalog.steps, *group)
            : group.error();
  if (!term)
    return fail(term.error());
  Expected<FileDescriptor> lock =
      target.empty() ? FileDescriptor() : lockOutputFolder({target});
  if (!lock)
    return fail(lock.error());

  RecordSearch search(folder, *term, *group, target);
  std::vector<Error> failures = catalog.unreadable;
  for (const StepEntry &step : catalog.steps)
    if (Status searched = search.search(step); !searched)
      failures.push_back(searched.error());
  if (!std::cout.flush())
    failures.push_back(systemError("print the records"));
  std::ranges::for_each(failures, report);
  printDiagnostic(search.summary());
  return failures.empty() ? 0 : exitFailure;
}

} // namespace ds
