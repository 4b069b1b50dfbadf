// File descriptors, mappings and whole-file operations, with errors that name
// the path and the cause.
#pragma once

#include "runtime/support/Wire.h"

#include <filesystem>
#include <memory>

namespace ds {

using Path = std::filesystem::path;

/// "cannot `action`: " and the meaning of errno.
Error systemError(std::string_view action);
Error systemError(std::string_view action, const Path &path);

class FileDescriptor {
public:
  FileDescriptor() = default;
  explicit FileDescriptor(int number) : number(number) {}
  FileDescriptor(FileDescriptor &&other) noexcept
      : number(std::exchange(other.number, -1)) {}
  FileDescriptor &operator=(FileDescriptor other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~FileDescriptor();

  explicit operator bool() const { return number >= 0; }
  int get() const { return number; }

private:
  int number = -1;
};

/// Page-aligned memory that is unmapped when the last owner lets go.
using Mapping = std::shared_ptr<std::byte>;

/// Zeroed memory, resident only where it is touched.
Expected<Mapping> mapAnonymous(uint64_t sizeBytes);
/// The result points at `offset`, which need not be page-aligned.
Expected<Mapping> mapFile(int descriptor, uint64_t offset, uint64_t sizeBytes,
                          bool writable);
/// Lets go of the pages of a mapped file as they are read, so that a file of
/// any size costs a process little memory. The system still caches them.
class PageSweeper {
public:
  /// Does nothing if `mapped` is empty.
  explicit PageSweeper(ByteSpan mapped) : mapped(mapped) {}
  PageSweeper(const PageSweeper &) = delete;
  PageSweeper &operator=(const PageSweeper &) = delete;
  ~PageSweeper() { sweep(); }

  void noteRead(uint64_t sizeBytes);
  void sweep();

private:
  ByteSpan mapped;
  uint64_t unsweptBytes = 0;
};

Expected<uint64_t> fileSize(int descriptor);
/// Fails if the process may not grow a file that far. Trying would raise
/// SIGXFSZ, which kills an application that does not expect it.
Status checkFileSizeLimit(uint64_t sizeBytes);

Expected<std::string> readFile(const Path &path, uint64_t maxBytes);
Status writeAt(int descriptor, uint64_t offset, ByteSpan bytes,
               const Path &path);
/// Replaces `path` atomically with a file that only its owner can read.
Status writePrivateFile(const Path &path, std::string_view text);
/// Makes a file's contents, or a folder's entries, durable.
Status syncPath(const Path &path);
/// The file appears whole or not at all. Its folder is not synced.
Status writeWhole(const Path &path, std::span<const ByteSpan> parts, bool sync);
Status makeFolders(const Path &path);
/// makeFolders() calls `check` before and after its work.
void setFolderGuard(void (*check)());
/// The entries of a folder, sorted; none if it does not exist.
std::vector<Path> listFolder(const Path &folder);
/// `path` made absolute, without resolving links.
Path absolutePath(const Path &path);

} // namespace ds
