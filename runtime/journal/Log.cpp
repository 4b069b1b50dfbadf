#include "runtime/journal/Log.h"

#include "runtime/journal/LogRecord.h"
#include "runtime/journal/NoteValidation.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

using namespace framing;

/// The header at the start of `rest`, which lies at `offset` in its log.
std::optional<Header> headerIn(ByteSpan rest, uint64_t offset) {
  Header header;
  if (rest.size() < sizeof(header))
    return std::nullopt;
  std::memcpy(&header, rest.data(), sizeof(header));
  constexpr uint64_t absurdBytes = uint64_t{1} << 60;
  if (header.magic != logMagic || header.offset != offset ||
      header.ownChecksum != header.expectedChecksum() ||
      header.headBytes > absurdBytes || header.dataBytes > absurdBytes)
    return std::nullopt;
  return header;
}

template <class T>
Expected<T> headIn(ByteSpan rest, const Header &header) {
  if (header.dataStart() > rest.size())
    return Error{"it is cut short"};
  ByteSpan head = rest.subspan(sizeof(Header), header.headBytes);
  if (checksum(head) != header.headChecksum)
    return Error{"its description does not match its checksum"};
  return decode<T>(head, "log record");
}

Expected<Block> blockIn(ByteSpan rest, const Header &header) {
  Expected<Block> block = headIn<Block>(rest, header);
  if (block &&
      (!block->validate() || paddedDataBytes(*block) != header.dataBytes))
    return Error{"malformed block"};
  return block;
}

/// The copy of the footer's header that ends a finished log.
std::optional<Header> footerOf(ByteSpan log) {
  Header copy;
  if (log.size() < sizeof(copy))
    return std::nullopt;
  std::memcpy(&copy, log.last(sizeof(copy)).data(), sizeof(copy));
  if (!headerIn(log.last(sizeof(copy)), copy.offset) ||
      copy.kind != footerKind || copy.version > logFormatVersion ||
      copy.offset > log.size() ||
      copy.recordBytes() != log.size() - copy.offset)
    return std::nullopt;
  return copy;
}

struct MappedLog {
  Mapping memory;
  ByteSpan bytes;
};

/// A rescued log lies in a folder where, once it is gone, anyone can put
/// another of its name.
bool isImpostor(const Path &path, int file) {
  std::error_code isNoLink;
  struct stat link{}, target{};
  return std::filesystem::read_symlink(path, isNoLink)
             .filename()
             .native()
             .starts_with(rescuedLogPrefix) &&
         lstat(path.c_str(), &link) == 0 && fstat(file, &target) == 0 &&
         link.st_uid != target.st_uid;
}

Expected<MappedLog> mapLog(const Path &path, uint64_t offset) {
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file)
    return systemError("read", path);
  if (isImpostor(path, file.get()))
    return Error{quote(path.native()) + " leads to another user's file"};
  Expected<uint64_t> sizeBytes = fileSize(file.get());
  if (!sizeBytes)
    return sizeBytes.error();
  uint64_t restBytes = *sizeBytes - std::min(offset, *sizeBytes);
  Expected<Mapping> memory = mapFile(file.get(), offset, restBytes, false);
  if (!memory)
    return memory.error();
  return MappedLog{*memory, {memory->get(), restBytes}};
}

/// Adds a record to `contents`; false if it cannot be understood.
bool collect(ByteSpan rest, const Header &header, LogContents &contents,
             Detail detail = Detail::Whole) {
  if (header.kind == footerKind)
    return true;
  if (header.kind == blockKind) {
    Expected<Block> block = blockIn(rest, header);
    if (block && detail == Detail::Outline)
      reduceToOutline(*block);
    if (block)
      contents.blocks.push_back({std::move(*block), header.offset});
    return bool(block);
  }
  Expected<note::Note> entry = headIn<note::Note>(rest, header);
  if (!entry || header.kind != noteKind || !isValid(*entry))
    return false;
  contents.notes.push_back(std::move(*entry));
  return true;
}

} // namespace

BlockEntry BlockEntry::of(const Block &block, uint64_t offset) {
  return {offset,     block.stream, block.step,  block.ordinal,
          block.rank, block.ranks,  block.writer};
}

std::string BlockEntry::describe() const {
  return Block{.stream = stream, .step = step, .rank = rank}.describe();
}

std::vector<note::Note> readNewNotes(const Path &path, uint64_t &offset) {
  // Read and not mapped, since a failed append makes the file shorter.
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  Expected<uint64_t> end = file ? fileSize(file.get()) : Error{};
  if (!end || *end <= offset)
    return {};
  Bytes added(*end - offset);
  ssize_t got = pread(file.get(), added.data(), added.size(), off_t(offset));
  added.resize(std::max<ssize_t>(got, 0));
  LogContents contents;
  const uint64_t start = offset;
  for (uint64_t at = 0; at + sizeof(Header) <= added.size();) {
    ByteSpan rest = ByteSpan(added).subspan(at);
    std::optional<Header> header = headerIn(rest, start + at);
    bool understood = header && collect(rest, *header, contents);
    at += understood ? header->recordBytes() : recordAlignment;
    if (understood)
      offset = start + at;
  }
  return std::move(contents.notes);
}

std::optional<note::Note> readFirstNote(const Path &path) {
  Expected<MappedLog> log = mapLog(path, 0);
  std::optional<Header> header = log ? headerIn(log->bytes, 0) : std::nullopt;
  LogContents contents;
  if (!header || !collect(log->bytes, *header, contents) ||
      contents.notes.empty())
    return std::nullopt;
  return std::move(contents.notes[0]);
}

void reduceToOutline(Block &block) {
  block.attributes = Attributes();
  block.parts = std::vector<Part>();
}

Expected<LogContents> scanLog(const Path &path, Detail detail) {
  Expected<MappedLog> log = mapLog(path, 0);
  if (!log)
    return log.error();
  LogContents contents;
  std::optional<Header> footer = footerOf(log->bytes);
  uint64_t end = footer ? footer->offset : log->bytes.size();
  PageSweeper sweeper(log->bytes);
  uint64_t offset = 0;
  // The damage so far, when a head was met that the log ends in.
  std::optional<uint64_t> damagedBeforeCut;
  while (offset + sizeof(Header) <= end) {
    ByteSpan rest = log->bytes.subspan(offset);
    std::optional<Header> header = headerIn(rest, offset);
    if (header && header->version > logFormatVersion)
      return Error{quote(path.native()) + " has log format " +
                   std::to_string(header->version) +
                   ", which needs a newer Data Services"};
    bool understood = header && collect(rest, *header, contents, detail);
    if (understood)
      damagedBeforeCut.reset();
    else if (header && !damagedBeforeCut && header->dataStart() > rest.size())
      damagedBeforeCut = contents.damagedBytes;
    if (!understood)
      contents.damagedBytes += recordAlignment;
    // The length of a record with a bad head is not trusted: if its writer was
    // killed, the next one has appended inside it.
    uint64_t passedBytes = understood ? header->recordBytes() : recordAlignment;
    offset += passedBytes;
    sweeper.noteRead(passedBytes);
  }
  contents.isCutShort = offset < end || damagedBeforeCut;
  contents.damagedBytes = damagedBeforeCut.value_or(contents.damagedBytes);
  return contents;
}

std::optional<LogIndex> readFooter(const Path &path) {
  Expected<MappedLog> log = mapLog(path, 0);
  std::optional<Header> footer = log ? footerOf(log->bytes) : std::nullopt;
  if (!footer)
    return std::nullopt;
  Expected<LogIndex> index =
      headIn<LogIndex>(log->bytes.subspan(footer->offset), *footer);
  auto isValidEntry = [](const auto &entry) { return isValid(entry); };
  if (!index || !std::ranges::all_of(index->blocks, isValidEntry) ||
      !std::ranges::all_of(index->notes, isValidEntry))
    return std::nullopt;
  return std::move(*index);
}

Expected<LogIndex> indexLog(const Path &path) {
  if (std::optional<LogIndex> footer = readFooter(path))
    return std::move(*footer);
  Expected<LogContents> contents = scanLog(path, Detail::Outline);
  if (!contents)
    return contents.error();
  LogIndex index{.notes = std::move(contents->notes),
                 .damagedBytes = contents->damagedBytes,
                 .isCutShort = contents->isCutShort};
  for (const auto &[block, offset] : contents->blocks)
    index.blocks.push_back(BlockEntry::of(block, offset));
  return index;
}

bool isLog(const Path &path) {
  std::array<char, logMagic.size()> start{};
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return path.extension() == ".log" ||
         (file && read(file.get(), start.data(), start.size()) > 0 &&
          start == logMagic);
}

Status completeOutline(Block &outline, const Path &path, uint64_t offset) {
  Expected<MappedLog> log = mapLog(path, offset);
  if (!log)
    return log.error();
  std::optional<Header> header = headerIn(log->bytes, offset);
  Expected<Block> whole = header ? blockIn(log->bytes, *header) : Error{};
  if (!whole)
    return Error{outline.describe() + ", is damaged in " +
                 quote(path.native())};
  outline.attributes = std::move(whole->attributes);
  outline.parts = std::move(whole->parts);
  return {};
}

Expected<Block> readLoggedBlock(const Path &path, uint64_t offset) {
  auto damaged = [&](const std::string &why) {
    return Error{"the block at byte " + std::to_string(offset) + " of " +
                 quote(path.native()) + " is damaged: " + why};
  };
  Expected<MappedLog> log = mapLog(path, offset);
  if (!log)
    return log.error();
  std::optional<Header> header = headerIn(log->bytes, offset);
  if (!header || header->kind != blockKind)
    return damaged("it has no header");
  Expected<Block> block = blockIn(log->bytes, *header);
  if (!block)
    return damaged(block.error().message);
  if (header->recordBytes() > log->bytes.size())
    return damaged(block->describe() + ", is cut short");

  const std::byte *next = log->bytes.data() + header->dataStart();
  for (Part &part : block->parts) {
    part.memory = log->memory;
    part.isMapped = true;
    for (size_t i = 0; i < part.fields.size(); ++i) {
      part.columns.push_back(next);
      next += alignUp(part.columnBytes(i), recordAlignment);
    }
  }
  if (Status intact = block->verify(); !intact)
    return damaged(intact.error().message);
  return block;
}

void deleteLog(const Path &path) {
  removeLease(path);
  std::error_code isNoLink;
  if (Path target = std::filesystem::read_symlink(path, isNoLink);
      target.filename().native().starts_with(rescuedLogPrefix))
    unlink(target.c_str());
  unlink(path.c_str());
}

} // namespace ds
