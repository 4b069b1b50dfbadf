#include "runtime/support/Files.h"

#include "runtime/support/Persist.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

std::atomic<void (*)()> folderGuard = +[] {};

Expected<Mapping> map(uint64_t sizeBytes, int protection, int flags,
                      int descriptor, uint64_t offset) {
  uint64_t skipBytes = offset % sysconf(_SC_PAGESIZE);
  uint64_t length = std::max<uint64_t>(sizeBytes + skipBytes, 1);
  auto mapWith = [&](int sharing) {
    return mmap(nullptr, length, protection, sharing | MAP_NORESERVE,
                descriptor, static_cast<off_t>(offset - skipBytes));
  };
  void *base = mapWith(flags);
  // FUSE with direct I/O has only private mappings, which read the same.
  if (base == MAP_FAILED && errno == ENODEV && protection == PROT_READ)
    base = mapWith(MAP_PRIVATE);
  if (base == MAP_FAILED)
    return systemError("map " + formatBytes(sizeBytes) + " of memory");
  return Mapping(static_cast<std::byte *>(base) + skipBytes,
                 [=](std::byte *) { munmap(base, length); });
}

} // namespace

Error systemError(std::string_view action) {
  std::string cause = std::generic_category().message(errno);
  return {"cannot " + std::string(action) + ": " + cause};
}

Error systemError(std::string_view action, const Path &path) {
  return systemError(std::string(action) + " " + quote(path.native()));
}

FileDescriptor::~FileDescriptor() {
  if (number >= 0)
    close(number);
}

Expected<Mapping> mapAnonymous(uint64_t sizeBytes) {
  return map(sizeBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
             0);
}

Expected<Mapping> mapFile(int descriptor, uint64_t offset, uint64_t sizeBytes,
                          bool writable) {
  return map(sizeBytes, writable ? PROT_READ | PROT_WRITE : PROT_READ,
             MAP_SHARED, descriptor, offset);
}

void PageSweeper::noteRead(uint64_t sizeBytes) {
  constexpr uint64_t sweepBytes = 16 << 20;
  unsweptBytes += sizeBytes;
  if (unsweptBytes >= sweepBytes)
    sweep();
}

void PageSweeper::sweep() {
  if (std::exchange(unsweptBytes, 0) == 0 || mapped.empty())
    return;
  uintptr_t skipBytes =
      reinterpret_cast<uintptr_t>(mapped.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte *>(mapped.data()) - skipBytes,
          mapped.size() + skipBytes, MADV_DONTNEED);
}

Expected<uint64_t> fileSize(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0)
    return systemError("find a file's size");
  return static_cast<uint64_t>(status.st_size);
}

Status checkFileSizeLimit(uint64_t sizeBytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && sizeBytes > limit.rlim_cur)
    return Error{"files are limited to " + formatBytes(limit.rlim_cur) +
                 " (ulimit -f)"};
  return {};
}

Expected<std::string> readFile(const Path &path, uint64_t maxBytes) {
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file)
    return systemError("read", path);
  std::string text;
  std::array<char, 16384> piece{};
  while (ssize_t got = read(file.get(), piece.data(), piece.size())) {
    if (got < 0 && errno == EINTR)
      continue;
    if (got < 0)
      return systemError("read", path);
    text.append(piece.data(), got);
    if (text.size() > maxBytes)
      return Error{quote(path.native()) + " is larger than the limit of " +
                   plural(maxBytes, "byte")};
  }
  return text;
}

Status writeAt(int descriptor, uint64_t offset, ByteSpan bytes,
               const Path &path) {
  if (Status allowed = checkFileSizeLimit(offset + bytes.size()); !allowed)
    return Error{"cannot write " + quote(path.native()) + ": " +
                 allowed.error().message};
  while (!bytes.empty()) {
    ssize_t wrote = persist([&] {
      return pwrite(descriptor, bytes.data(), bytes.size(),
                    static_cast<off_t>(offset));
    });
    if (wrote < 0)
      return systemError("write", path);
    bytes = bytes.subspan(wrote);
    offset += wrote;
  }
  return {};
}

Status writePrivateFile(const Path &path, std::string_view text) {
  std::string draft = path.native() + ".XXXXXX";
  FileDescriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file)
    return systemError("write", path);
  Status written = writeAt(file.get(), 0, asBytes(text), path);
  // Closing first makes the text visible to other hosts on NFS.
  file = {};
  if (written &&
      persist([&] { return rename(draft.c_str(), path.c_str()); }) != 0)
    written = systemError("write", path);
  if (!written)
    unlink(draft.c_str());
  return written;
}

Status syncPath(const Path &path) {
  FileDescriptor file(
      persist([&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC); }));
  auto sync = [&] { return fsync(file.get()); };
  // A folder has no data that a failure could have dropped.
  struct stat status{};
  bool isFolder =
      file && fstat(file.get(), &status) == 0 && S_ISDIR(status.st_mode);
  // Some file systems cannot sync a folder, and say so with EINVAL.
  if (!file || ((isFolder ? persist(sync) : uninterrupted(sync)) != 0 &&
                errno != EINVAL))
    return systemError("sync", path);
  return {};
}

Status writeWhole(const Path &path, std::span<const ByteSpan> parts,
                  bool sync) {
  Path draft = path.parent_path() / ("." + path.filename().native());
  FileDescriptor file(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  Status done = file ? Status() : systemError("write", path);
  uint64_t offset = 0;
  for (ByteSpan part : parts) {
    if (done)
      done = checkFileSizeLimit(offset + part.size());
    if (done)
      done = writeAt(file.get(), offset, part, path);
    offset += part.size();
  }
  // A file server may have kept an error back until the file is closed.
  if (done && ((sync ? fsync(file.get()) : close(dup(file.get()))) != 0 ||
               rename(draft.c_str(), path.c_str()) != 0))
    done = systemError("write", path);
  if (!done)
    unlink(draft.c_str());
  return done;
}

Status makeFolders(const Path &path) {
  auto make = [&] {
    std::error_code failure;
    std::filesystem::create_directories(path, failure);
    errno = failure.value();
    return failure ? -1 : 0;
  };
  folderGuard.load()();
  Status made =
      persist(make) == 0 ? Status() : systemError("create the folder", path);
  // The output folder may have gone in between, and this have made it anew.
  folderGuard.load()();
  return made;
}

void setFolderGuard(void (*check)()) { folderGuard = check; }

std::vector<Path> listFolder(const Path &folder) {
  std::vector<Path> entries;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(folder, failure), end;
       !failure && entry != end; entry.increment(failure))
    entries.push_back(entry->path());
  std::ranges::sort(entries);
  return entries;
}

Path absolutePath(const Path &path) {
  std::error_code failure;
  Path whole = std::filesystem::absolute(path, failure);
  if (failure)
    return path;
  // Not lexically_normal: ".." after a link does not mean the link's folder.
  Path tidy;
  for (const Path &part : whole)
    if (part != "." && !part.empty())
      tidy /= part;
  return tidy;
}

} // namespace ds
