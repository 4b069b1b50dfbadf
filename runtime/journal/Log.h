// The append-only log of blocks and notes; docs/formats.md gives its bytes.
#pragma once

#include "runtime/journal/Notes.h"
#include "runtime/model/Block.h"
#include "runtime/support/Lease.h"

#include <mutex>

namespace ds {

inline constexpr uint32_t logFormatVersion = 1;

/// A log that did not fit in its output folder has such a name, and the folder
/// has a link to it.
inline constexpr std::string_view rescuedLogPrefix = "ds-rescued-";

/// Which block is where in a log.
struct BlockEntry {
  uint64_t offset = 0;
  std::string stream;
  int64_t step = 0;
  uint64_t ordinal = 0;
  int32_t rank = 0, ranks = 1;
  uint64_t writer = 0;
  DS_WIRE(offset, stream, step, ordinal, rank, ranks, writer)

  static BlockEntry of(const Block &block, uint64_t offset);
  std::string describe() const;
};

/// A log's footer. It holds nothing that the records before it do not.
struct LogIndex {
  std::vector<BlockEntry> blocks;
  std::vector<note::Note> notes;
  DS_WIRE(blocks, notes)

  uint64_t damagedBytes = 0; ///< These two are known only after a scan.
  bool isCutShort = false;
};

/// Appends to one log, from any thread. The file is made by the first append,
/// and is locked until the writer goes, so that recovery leaves it alone. A log
/// of blocks has a lease too.
class LogWriter {
public:
  explicit LogWriter(Path path, std::chrono::seconds leaseTerm = usualLeaseTerm)
      : filePath(std::move(path)), leaseTerm(leaseTerm) {}

  /// Returns the block's offset. A failed append leaves the log as it was.
  Expected<uint64_t> append(const Block &block, bool sync);
  Status append(const note::Note &entry, bool sync);
  Status sync();
  /// Ends a log of blocks with its index. Without one it is only slower to
  /// list.
  void writeFooter();

  Status moveTo(const Path &folder);
  /// The log is to be in `folder` from now on. If it is not there already, as
  /// when it has been deleted, it is written there anew.
  Status restoreIn(const Path &folder);

  Path path() const;

private:
  Status openFile();
  Expected<uint64_t> appendRecord(uint32_t kind, ByteSpan head,
                                  const Block *block, bool sync);
  Status syncLocked();

  void setPath(Path path);

  Path filePath;
  std::chrono::seconds leaseTerm;
  /// Both are held to change the path, so that path() waits for no write.
  mutable std::mutex mutex, pathMutex;
  FileDescriptor file;
  std::optional<Lease> lease;
  uint64_t endOffset = 0;
  bool nameIsDurable = false;
  /// Absent if the file had records before, is a journal, or has so many
  /// blocks that their list would weigh on a rank.
  std::optional<LogIndex> index = LogIndex();
};

/// A block's description and its place in a log.
struct LoggedBlock {
  Block block;
  uint64_t offset = 0;
};

struct LogContents {
  /// Their records are unread, and may be damaged or cut short.
  std::vector<LoggedBlock> blocks;
  std::vector<note::Note> notes;
  /// Bytes that belong to no record, short of a last record that was cut off.
  uint64_t damagedBytes = 0;
  /// It ends before the description of its last record does.
  bool isCutShort = false;
};

/// An outline is a block without its attributes and parts, whose descriptions
/// can take megabytes.
enum class Detail : uint8_t { Whole, Outline };
void reduceToOutline(Block &block);

/// Lists a log's records, passing over damage.
Expected<LogContents> scanLog(const Path &path, Detail detail = Detail::Whole);

/// Follows a log of notes while its writer adds to it: the notes from `offset`
/// on, which then moves past the last of them. A log that cannot be read has
/// none yet.
std::vector<note::Note> readNewNotes(const Path &path, uint64_t &offset);
/// Absent unless the log begins with one.
std::optional<note::Note> readFirstNote(const Path &path);
/// The footer; absent if it is missing or damaged.
std::optional<LogIndex> readFooter(const Path &path);
/// The footer, or else what a scan finds.
Expected<LogIndex> indexLog(const Path &path);
/// Whether the file begins as a log does, or is named as one.
bool isLog(const Path &path);

/// Gives an outline the rest of the description of the block at `offset`.
Status completeOutline(Block &outline, const Path &path, uint64_t offset);
/// Maps the block at `offset` and checks its records.
Expected<Block> readLoggedBlock(const Path &path, uint64_t offset);

void deleteLog(const Path &path);

} // namespace ds
