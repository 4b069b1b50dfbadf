#include "runtime/store/Index.h"

#include "runtime/format/Checksum.h"
#include "runtime/format/Log.h"
#include "runtime/format/Text.h"

#include <algorithm>
#include <sys/stat.h>

namespace ds {
namespace {

constexpr uint64_t readPieceBytes = 32 << 20;

FileStamp stampOf(const Path &path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0)
    return {};
  return {static_cast<uint64_t>(status.st_size), status.st_mtim.tv_sec};
}

/// Builds an entry from a step's records, a block at a time.
class EntryBuilder {
public:
  EntryBuilder(StepEntry entry, const std::vector<Field> &fields,
               const std::vector<Attribute> &attributes)
      : entry(std::move(entry)), blockChecksums(fields.size()) {
    for (const Field &field : fields)
      this->entry.fields.push_back({field, {}, FieldRanges(field)});
    std::ranges::copy_if(attributes, std::back_inserter(this->entry.attributes),
                         [](const Attribute &attribute) {
                           return attribute.type != ScalarType::Char &&
                                  attribute.count() <= maxRangedComponents;
                         });
  }

  void addRecords(size_t field, ByteSpan records) {
    entry.fields[field].ranges.add(entry.fields[field].field.type, records);
  }
  void endBlock(size_t field, uint64_t checksum) {
    blockChecksums[field].push_back(checksum);
  }

  StepEntry finish() {
    for (size_t i = 0; i < entry.fields.size(); ++i) {
      entry.fields[i].shape = recordShape(entry.fields[i].field, entry.records);
      entry.fields[i].checksum =
          checksum(std::as_bytes(std::span(blockChecksums[i])));
    }
    std::ranges::sort(entry.fields, {},
                      [](const FieldEntry &each) { return each.field.name; });
    return std::move(entry);
  }

private:
  StepEntry entry;
  std::vector<std::vector<uint64_t>> blockChecksums;
};

Status readBlock(const InputFile &file, const RecordRange &block,
                 EntryBuilder &builder) {
  Part piece{.fields = file.fields, .count = 1};
  uint64_t perPiece =
      std::clamp<uint64_t>(readPieceBytes / piece.sizeBytes(), 1, block.count);
  Expected<std::vector<std::byte *>> columns = allocateColumns(piece, perPiece);
  if (!columns)
    return columns.error();
  std::vector<RunningChecksum> checksums(file.fields.size());
  for (uint64_t done = 0; done < block.count; done += piece.count) {
    piece.count = std::min(perPiece, block.count - done);
    if (Status read =
            file.read({block.rank, block.first + done, piece.count}, *columns);
        !read)
      return read;
    for (size_t i = 0; i < checksums.size(); ++i) {
      ByteSpan records(piece.columns[i], piece.columnBytes(i));
      checksums[i].add(records);
      builder.addRecords(i, records);
    }
  }
  for (size_t i = 0; i < checksums.size(); ++i)
    builder.endBlock(i, checksums[i].value());
  return {};
}

} // namespace

Status addToIndex(const OutputFolder &output, const ServiceStep &step,
                  const std::vector<Field> &fields) {
  const std::string &service = step.service->key.name;
  EntryBuilder builder({service, step.step,
                        stampOf(output.stepFile(service, step.step)),
                        step.missingRanks.empty(), step.summary().kept},
                       fields, step.attributes());
  for (const BlockRef &block : step.blocks) {
    const Part &part = *block->outputOf(*step.service);
    for (size_t column = 0; column < part.fields.size() && part.count > 0;
         ++column) {
      size_t field =
          std::ranges::find(fields, part.fields[column]) - fields.begin();
      builder.addRecords(field,
                         {part.columns[column], part.columnBytes(column)});
      builder.endBlock(field, part.checksums[column]);
    }
  }
  return LogWriter(output.index()).append(builder.finish(), /*sync=*/false);
}

Expected<StepEntry> describeStepFile(const std::string &service,
                                     const InputFile &file) {
  StepEntry entry{service, file.step.value_or(0), stampOf(file.path),
                  file.complete};
  for (const RecordRange &block : file.blocks)
    entry.records += block.count;
  EntryBuilder builder(std::move(entry), file.fields, file.attributes);
  for (const RecordRange &block : file.blocks)
    if (block.count > 0 && !file.fields.empty())
      if (Status read = readBlock(file, block, builder); !read)
        return read.error();
  return builder.finish();
}

Expected<std::vector<StepFileName>> findStepFiles(const OutputFolder &output) {
  std::vector<StepFileName> names;
  for (const Path &folder : listFolder(output.root))
    for (int64_t step : output.steps(folder.filename()))
      names.push_back({folder.filename(), step});
  if (std::error_code ignored;
      names.empty() && !std::filesystem::is_directory(output.state(), ignored))
    return Error{
        quote(output.root.native()) +
        " is not an output folder: it has no SERVICE/step-*.h5 and no .ds"};
  std::ranges::sort(names);
  return names;
}

std::map<StepFileName, StepEntry> readIndex(const OutputFolder &output) {
  std::map<StepFileName, StepEntry> entries;
  if (Expected<LogContents> index = scanLog(output.index()))
    for (note::Note &each : index->notes)
      if (auto *entry = std::get_if<StepEntry>(&each)) {
        StepFileName name{entry->service, entry->step};
        entries[name] = std::move(*entry);
      }
  return entries;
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
    if (auto known = indexed.find(name);
        known != indexed.end() && known->second.stamp == stampOf(path)) {
      catalog.steps.push_back(std::move(known->second));
      continue;
    }
    Expected<InputFile> file = InputFile::open(path);
    Expected<StepEntry> entry =
        file ? describeStepFile(name.service, *file) : file.error();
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
  return catalog;
}

} // namespace ds
