#include "runtime/store/FileSystem.h"

#include <algorithm>
#include <linux/magic.h>
#include <map>
#include <mutex>
#include <sys/vfs.h>

namespace ds {
namespace {

constexpr uint32_t zfs = 0x2fc12fc1, lustre = 0x0bd00bd0, gpfs = 0x47504653;

/// Local ones, whose writers share a page cache, and parallel ones that lock
/// the ranges that are written.
constexpr uint32_t coherent[] = {EXT4_SUPER_MAGIC,
                                 XFS_SUPER_MAGIC,
                                 BTRFS_SUPER_MAGIC,
                                 F2FS_SUPER_MAGIC,
                                 TMPFS_MAGIC,
                                 OVERLAYFS_SUPER_MAGIC,
                                 zfs,
                                 lustre,
                                 gpfs};

bool isCoherent(const Path &folder) {
  struct statfs status{};
  if (statfs(folder.c_str(), &status) == 0)
    return std::ranges::count(coherent, uint32_t(status.f_type)) > 0;
  return errno == ENOENT && folder.has_relative_path() &&
         isCoherent(folder.parent_path());
}

} // namespace

bool allowsSharedWrites(const Path &folder) {
  // On a cluster, asking takes a round trip to the servers.
  static std::mutex mutex;
  static std::map<Path, bool> known;
  std::lock_guard lock(mutex);
  auto [answer, isNew] = known.try_emplace(folder);
  if (isNew)
    answer->second = isCoherent(absolutePath(folder));
  return answer->second;
}

} // namespace ds
