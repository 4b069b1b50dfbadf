// Logs, journals and the index, which are one format. The input says what to
// write and how to damage it, since mere bytes would not pass the checksums.
#include "runtime/journal/RunHistory.h"
#include "runtime/store/catalog/LoggedSteps.h"
#include "runtime/support/Checksum.h"
#include "test/fuzz/Samples.h"
#include "test/fuzz/Target.h"

#include <cstring>
#include <unistd.h>

namespace ds::fuzz {
namespace {

struct Edit {
  uint64_t offset = 0;
  Bytes bytes;
  DS_WIRE(offset, bytes)
};

struct Input {
  std::vector<std::variant<Block, note::Note>> records;
  bool hasFooter = false;
  std::vector<Edit> edits;
  bool mendsChecksums = true;
  uint64_t cutBytes = 0;
  DS_WIRE(records, hasFooter, edits, mendsChecksums, cutBytes)
};

/// By the layout in docs/formats.md.
void mendChecksums(std::string &log) {
  enum Word : uint8_t { Place = 2, HeadBytes, HeadSum = 5, OwnSum = 7, Words };
  std::array<uint64_t, Words> header{};
  for (size_t at = 0; at + sizeof(header) <= log.size(); at += sizeof(header)) {
    if (log.compare(at, 5, "DSLOG") != 0)
      continue;
    std::memcpy(header.data(), &log[at], sizeof(header));
    if (header[Place] <= at)
      header[HeadSum] = checksum(asBytes(std::string_view(log).substr(
          header[Place] + sizeof(header), header[HeadBytes])));
    header[OwnSum] = checksum(std::as_bytes(std::span(header).first(OwnSum)));
    std::memcpy(&log[at], header.data(), sizeof(header));
  }
}

bool writeLog(Input &input, const Path &path) {
  LogWriter writer(path);
  for (auto &record : input.records)
    if (auto *block = std::get_if<Block>(&record); !block)
      (void)writer.append(std::get<note::Note>(record), false);
    else if (block->validate() && fillColumns(*block))
      (void)writer.append(*block, false);
  if (input.hasFooter)
    writer.writeFooter();
  Expected<std::string> log = readFile(path, 1 << 24);
  if (!log)
    return false;
  for (const auto &[offset, bytes] : input.edits)
    for (size_t i = 0; i < bytes.size(); ++i)
      (*log)[(offset + i) % log->size()] = char(bytes[i]);
  if (input.mendsChecksums)
    mendChecksums(*log);
  log->resize(log->size() - input.cutBytes % log->size());
  unlink(path.c_str());
  return bool(writePrivateFile(path, *log));
}

void requireInside(const OutputFolder &output, const std::string &service) {
  require(output.stepFile(service, 0)
                      .lexically_normal()
                      .parent_path()
                      .parent_path() == output.root &&
              service != ".ds",
          "a step file stays in the output folder");
}

/// What recovery does with a block, short of compiling.
void recover(const OutputFolder &output, const RunHistory &history,
             const BlockEntry &entry, const Path &log) {
  require(entry.step >= 0 && entry.rank >= 0 && entry.rank < entry.ranks &&
              entry.ranks <= maxRanks,
          "a log lists only blocks that can be");
  Expected<Block> block = readLoggedBlock(log, entry.offset);
  for (const DueService &due :
       history.servicesAt(entry.stream, entry.ordinal, entry.step)) {
    const Service &service = *due.service;
    requireInside(output, service.key.name);
    (void)due.place.render();
    (void)service.program.slice.resolve({4, 3});
    for (const Param &param : history.paramsBefore(service, entry.ordinal, 1))
      require(param.value.size() == ownedCells(wholeOf({param.shape.begin(),
                                                        param.shape.end()})) *
                                        sizeOf(param.type),
              "a param's value has its shape");
    if (const Part *head = block ? block->headOf(service) : nullptr)
      (void)service.tail(head->headOperators);
  }
}

} // namespace

std::vector<Bytes> seeds() {
  Service service = sampleService(), sliced = {{"plane", 1}, "atoms"};
  sliced.program = {.name = "plane", .slice = *Slice::parse("::2, 1")};
  FieldEntry field{{"x"}, {3}, FieldRanges(Field{"x"})};
  std::vector<note::Note> notes = {
      note::Switched{"atoms", 1, {sampleChange()}},
      note::Specialized{service.key, 0, service.params},
      note::Published{service.key, 0, true},
      note::TapReport{.rank = 1, .writer = 1},
      note::StagerReport{},
      note::Configured{{"ds.toml", ""}, 2, "app"},
      note::Recovered{},
      StepEntry{.service = "box", .fields = {field}},
      note::Happened{"crack"}};
  Block split = sampleBlock(1, 1);
  split.parts[1].headOperators = 1;
  std::vector<Bytes> all;
  for (const note::Note &entry : notes)
    all.push_back(encode(
        Input{.records = {note::RunBegan{{service}}, entry, sampleBlock(0, 1)},
              .hasFooter = all.size() % 2 == 0,
              .edits = {{.offset = 64 * all.size()}}}));
  all.push_back(encode(Input{.records = {note::RunBegan{{service, sliced}},
                                         sampleBlock(0, 1), split}}));
  all.push_back(
      encode(Input{.records = {note::RunBegan(), Block{"atoms"}},
                   .hasFooter = true,
                   .edits = {{48, Bytes(1)}, {uint64_t(400), Bytes(1)}}}));
  return all;
}

void run(ByteSpan bytes) {
  Expected<Input> input = decode<Input>(bytes, "input");
  if (!input)
    return;
  OutputFolder output{emptyFolder()};
  Path log = output.journal("run");
  if (!writeLog(*input, log))
    return;

  Expected<RunHistory> history = RunHistory::read(output, "run");
  if (Expected<LogIndex> index = indexLog(log); index && history)
    for (const BlockEntry &entry : index->blocks)
      recover(output, *history, entry, log);
  for (const auto &[name, logged] : findLoggedSteps({log}).steps) {
    requireInside(output, name.service);
    (void)describeLoggedStep(name, logged);
  }
  std::filesystem::rename(log, output.index());
  for (const auto &[name, entry] : readIndex(output))
    requireInside(output, name.service);
}

} // namespace ds::fuzz
