// `ds query --records`.
#include "runtime/journal/Log.h"
#include "runtime/pipeline/collective/RecordQuery.h"
#include "runtime/pipeline/collective/Shares.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/write/Draft.h"
#include "runtime/support/Text.h"
#include "tools/ds/Commands.h"

#include <charconv>
#include <iostream>

namespace ds {
namespace {

/// Of one step's matches; more go to a scratch file.
constexpr uint64_t extractMemoryBytes = 768 << 20;

std::string csvCell(std::string text) {
  // A spreadsheet would run it as a formula, quoted or not.
  if (size_t first = text.find_first_not_of(' ');
      first != std::string::npos &&
      std::string_view("=+-@\t\r").find(text[first]) != std::string::npos)
    text.insert(0, 1, '\'');
  if (text.find_first_of(",\";\r\n") == std::string::npos)
    return text;
  std::string quoted;
  for (char each : text)
    quoted.append(each == '"' ? 2 : 1, each);
  return '"' + quoted + '"';
}

/// The shortest text that reads back as the same value.
void appendNumber(std::string &line, ScalarType type, ByteSpan values,
                  size_t index) {
  char text[32];
  line.append(text, withType(type, [&]<class T>(T) {
                using Printed =
                    std::conditional_t<std::is_same_v<T, _Float16>, float, T>;
                auto value = Printed(load<T>(values.data(), index));
                return std::to_chars(text, std::end(text), value).ptr;
              }));
}

class CsvPrinter {
public:
  void print(const StepEntry &step, RecordReader &reader,
             std::span<const uint64_t> records) {
    const std::vector<Field> &fields = reader.fields();
    std::string header = "service,step", text;
    std::vector<ByteSpan> columns;
    for (size_t i = 0; i < fields.size(); ++i) {
      columns.push_back(reader.gather(i, records));
      for (uint32_t each = 0; each < fields[i].components; ++each)
        header += "," + csvCell(reader.nameOf({i, each}));
    }
    if (!reader.outcome())
      return;
    if (std::exchange(lastHeader, header) != header)
      text = header + '\n';
    std::string start = csvCell(step.service) + "," + std::to_string(step.step);
    for (size_t record = 0; record < records.size(); ++record) {
      text += start;
      for (size_t i = 0; i < fields.size(); ++i)
        for (uint32_t each = 0; each < fields[i].components; ++each)
          appendNumber(text += ',', fields[i].type, columns[i],
                       record * fields[i].components + each);
      text += '\n';
    }
    std::cout << text;
  }

private:
  std::string lastHeader;
};

Status extract(const OutputFolder &folder, const StepEntry &step,
               RecordReader &reader, std::span<const uint64_t> records) {
  const Communicator alone;
  Task task{.comm = alone,
            .output = folder,
            .service = std::make_shared<Service>(Service{{step.service, 1}}),
            .step = step.step,
            .memoryBytes = extractMemoryBytes,
            .missingRanks = reader.file().missingRanks};
  if (Status free = checkReplaceable(folder.stepFile(step.service, step.step));
      !free)
    return free;
  const InputFile &file = reader.file();
  Block block =
      makeBlock(file, file.complete ? 0 : file.blocks.front().rank,
                {StepSchema::ofRecords(reader.fields(), records.size())});
  block.seen = reader.all().size();
  BlockFiller filler(task, {std::move(block)});
  while (!records.empty()) {
    auto end =
        std::ranges::lower_bound(records, records[0] + reader.tileLength());
    for (size_t i = 0; i < reader.fields().size(); ++i)
      filler.append(0, i, reader.gather(i, {records.begin(), end}));
    records = {end, records.end()};
  }
  Status read = reader.outcome();
  TaskResult stored = publishOnly(task, read ? filler.finish() : read.error());
  if (!stored)
    return stored.error();
  return LogWriter(folder.index())
      .append(stored->front().entry, /*sync=*/false);
}

class RecordSearch {
public:
  /// Prints the matches if `target` is empty.
  RecordSearch(OutputFolder folder, Path target)
      : folder(std::move(folder)), target{std::move(target)} {}

  Status search(const StepEntry &step, const query::Term &whole) {
    if (std::ranges::count(step.fields, FieldKind::Records,
                           &FieldEntry::kind) == 0)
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
    Expected<RecordReader> reader =
        file ? RecordReader::open(*file) : file.error();
    if (!reader)
      return reader.error();
    std::vector<uint64_t> kept;
    Expected<QueryCost> cost =
        findRecords(*reader, condition, [&](std::span<const uint64_t> records) {
          matched += records.size();
          if (target.root.empty())
            printer.print(step, *reader, records);
          else
            kept.insert(kept.end(), records.begin(), records.end());
        });
    if (!cost)
      return cost.error();
    read += cost->recordsRead;
    scanned += cost->hadToScan;
    return kept.empty() ? Status() : extract(target, step, *reader, kept);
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
  const OutputFolder folder, target;
  CsvPrinter printer;
  uint64_t total = 0, read = 0, matched = 0, scanned = 0;
};

} // namespace

int queryRecords(const OutputFolder &folder, const Catalog &catalog,
                 const std::string &condition, const Path &target) {
  Expected<query::Term> term = query::parseForRecords(condition, catalog.steps);
  if (!term)
    return fail(term.error());
  Expected<FileDescriptor> lock =
      target.empty() ? FileDescriptor() : lockOutputFolder({target});
  if (!lock)
    return fail(lock.error());

  RecordSearch search(folder, target);
  std::vector<Error> failures = catalog.unreadable;
  for (const StepEntry &step : catalog.steps)
    if (Status searched = search.search(step, *term); !searched)
      failures.push_back(searched.error());
  if (!std::cout.flush())
    failures.push_back(systemError("print the records"));
  std::ranges::for_each(failures, report);
  printDiagnostic(search.summary());
  return failures.empty() ? 0 : exitFailure;
}

} // namespace ds
