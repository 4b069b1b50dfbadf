#include "runtime/journal/Log.h"

#include "runtime/journal/FolderAnchor.h"
#include "runtime/journal/LogRecord.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/FileLock.h"
#include "runtime/support/ForkGuard.h"
#include "runtime/support/Persist.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

using namespace framing;

/// Joins small writes, so that a block of many short columns costs few calls.
class RecordSink {
public:
  RecordSink(int file, uint64_t offset, const Path &path)
      : file(file), offset(offset), path(path) {}

  Status add(ByteSpan bytes) {
    if (pending.size() + bytes.size() > joinBytes)
      if (Status flushed = flush(); !flushed)
        return flushed;
    if (bytes.size() > joinBytes)
      return write(bytes);
    pending.insert(pending.end(), bytes.begin(), bytes.end());
    return {};
  }
  void pad() {
    pending.resize(alignUp(offset + pending.size(), recordAlignment) - offset);
  }
  Status flush() { return write(std::exchange(pending, {})); }

private:
  Status write(ByteSpan bytes) {
    return writeAt(file, std::exchange(offset, offset + bytes.size()), bytes,
                   path);
  }

  static constexpr size_t joinBytes = 128 << 10;
  int file;
  uint64_t offset;
  const Path &path;
  Bytes pending;
};

Status writeRecord(RecordSink sink, const Header &header, ByteSpan head,
                   const Block *block) {
  for (ByteSpan piece : {ByteSpan(std::as_bytes(std::span(&header, 1))), head})
    if (Status added = sink.add(piece); !added)
      return added;
  sink.pad();
  for (size_t p = 0; block && p < block->parts.size(); ++p)
    for (size_t i = 0; i < block->parts[p].fields.size(); ++i) {
      if (Status added = block->parts[p].forEachPiece(
              i, [&](ByteSpan piece) { return sink.add(piece); });
          !added)
        return added;
      sink.pad();
    }
  // So that a reader can find the footer from the log's end.
  if (header.kind == footerKind)
    if (Status added = sink.add(std::as_bytes(std::span(&header, 1))); !added)
      return added;
  return sink.flush();
}

Status copyContents(int from, int to, const Path &path) {
  constexpr size_t pieceBytes = 1 << 20;
  Bytes piece(pieceBytes);
  for (off_t offset = 0;;) {
    ssize_t got = persist(
        [&] { return pread(from, piece.data(), piece.size(), offset); });
    if (got <= 0)
      return got == 0 ? Status() : systemError("read", path);
    if (Status written = writeAt(to, offset, ByteSpan(piece).first(got), path);
        !written)
      return written;
    offset += got;
  }
}

/// After a failed sync the system counts the pages as written, so they must be
/// written anew, and checked in case it has dropped some.
bool rewrite(int file, const Path &path) {
  if (!copyContents(file, file, path) ||
      uninterrupted([&] { return fdatasync(file); }) != 0)
    return false;
  Expected<LogContents> contents = scanLog(path, Detail::Outline);
  return contents && contents->damagedBytes == 0 &&
         std::ranges::all_of(contents->blocks, [&](const LoggedBlock &each) {
           return bool(readLoggedBlock(path, each.offset));
         });
}

} // namespace

Status LogWriter::openFile() {
  if (Status made = makeFolders(filePath.parent_path()); !made)
    return made;
  // Recovery would delete a new log that it found before it was locked.
  bool isNew =
      filePath.extension() == ".log" && access(filePath.c_str(), F_OK) != 0;
  Path name = isNew ? Path(filePath).replace_extension("new") : filePath;
  FileDescriptor opened(persist([&] {
    return closedOnFork(
        [&] { return open(name.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666); });
  }));
  if (!opened)
    return systemError("write", filePath);
  tryToLock(opened.get(), LockKind::Shared);
  if (isNew || filePath.filename().native().starts_with(rescuedLogPrefix))
    lease.emplace(filePath, leaseTerm);
  if (isNew &&
      persist([&] { return rename(name.c_str(), filePath.c_str()); }) != 0) {
    Error failure = systemError("write", filePath);
    unlink(name.c_str());
    return failure;
  }
  Expected<uint64_t> sizeBytes = fileSize(opened.get());
  if (!sizeBytes)
    return sizeBytes.error();
  endOffset = alignUp(*sizeBytes, recordAlignment);
  if (endOffset > 0)
    index.reset();
  file = std::move(opened);
  return {};
}

Expected<uint64_t> LogWriter::appendRecord(uint32_t kind, ByteSpan head,
                                           const Block *block, bool sync) {
  if (!file)
    if (Status opened = openFile(); !opened)
      return opened.error();
  Header header{.kind = kind,
                .offset = endOffset,
                .headBytes = head.size(),
                .dataBytes = block ? paddedDataBytes(*block) : 0,
                .headChecksum = checksum(head)};
  if (kind == footerKind)
    header.dataBytes = sizeof(Header);
  header.ownChecksum = header.expectedChecksum();

  Status written =
      writeRecord({file.get(), endOffset, filePath}, header, head, block);
  if (written && sync)
    written = syncLocked();
  if (!written) {
    // If this fails too, the next record overwrites the remains.
    [[maybe_unused]] int cut =
        ftruncate(file.get(), static_cast<off_t>(endOffset));
    return written.error();
  }
  return std::exchange(endOffset, endOffset + header.recordBytes());
}

Expected<uint64_t> LogWriter::append(const Block &block, bool sync) {
  constexpr size_t maxIndexedBlocks = 1 << 15;
  Block described = block;
  for (Part &part : described.parts)
    if (part.ranges.empty())
      part.characterize(block.attributes);
  Bytes head = encode(described);
  std::lock_guard lock(mutex);
  Expected<uint64_t> offset = appendRecord(blockKind, head, &block, sync);
  if (index && index->blocks.size() == maxIndexedBlocks)
    index.reset();
  if (offset && index)
    index->blocks.push_back(BlockEntry::of(block, *offset));
  return offset;
}

Status LogWriter::append(const note::Note &entry, bool sync) {
  constexpr size_t maxIndexedNotes = 16;
  std::lock_guard lock(mutex);
  Expected<uint64_t> offset =
      appendRecord(noteKind, encode(entry), nullptr, sync);
  if (index && index->notes.size() == maxIndexedNotes)
    index.reset();
  if (offset && index)
    index->notes.push_back(entry);
  return offset ? Status() : offset.error();
}

Status LogWriter::moveTo(const Path &folder) {
  std::lock_guard lock(mutex);
  Path moved = folder / filePath.filename();
  if (file && rename(filePath.c_str(), moved.c_str()) != 0)
    return systemError("move", filePath);
  if (lease)
    lease.emplace(moved, leaseTerm);
  setPath(moved);
  return {};
}

Status LogWriter::restoreIn(const Path &folder) {
  std::lock_guard lock(mutex);
  if (folder != filePath.parent_path())
    setPath(folder / filePath.filename());
  if (!file || !isDisplaced(file.get(), filePath))
    return {};
  FileDescriptor old = std::exchange(file, {});
  uint64_t oldEnd = endOffset;
  nameIsDurable = false;
  unlink(filePath.c_str());
  Status restored = openFile();
  if (restored)
    restored = copyContents(old.get(), file.get(), filePath);
  if (restored)
    restored = syncLocked();
  if (!restored)
    file = std::move(old);
  endOffset = oldEnd;
  return restored;
}

void LogWriter::setPath(Path path) {
  std::lock_guard lock(pathMutex);
  filePath = std::move(path);
  nameIsDurable = false;
}

Path LogWriter::path() const {
  std::lock_guard lock(pathMutex);
  return filePath;
}

void LogWriter::writeFooter() {
  std::lock_guard lock(mutex);
  if (index && !index->blocks.empty())
    (void)appendRecord(footerKind, encode(*index), nullptr, /*sync=*/false);
}

Status LogWriter::sync() {
  std::lock_guard lock(mutex);
  return file ? syncLocked() : Status();
}

Status LogWriter::syncLocked() {
  if (uninterrupted([&] { return fdatasync(file.get()); }) != 0)
    if (Error failure = systemError("sync", filePath);
        !rewrite(file.get(), filePath))
      return failure;
  if (!nameIsDurable)
    for (const Path &folder :
         {filePath.parent_path(), filePath.parent_path().parent_path()})
      if (Status synced = syncPath(folder); !synced)
        return synced;
  nameIsDurable = true;
  return {};
}

} // namespace ds
