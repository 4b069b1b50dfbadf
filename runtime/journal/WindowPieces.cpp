// A piece is the size and checksum of its description, that description, and
// then the words of each table.
#include "runtime/journal/WindowPieces.h"

#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <charconv>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>

namespace ds {
namespace {

struct PieceDescription {
  struct Table {
    uint64_t rowWords = 0, rows = 0, checksum = 0;
    DS_WIRE(rowWords, rows, checksum)
  };

  WindowPiece piece; ///< With no tables.
  std::vector<Table> tables;
  DS_WIRE(piece, tables)
};

using PieceHeader = std::array<uint64_t, 2>;

} // namespace

Path windowFolder(const OutputFolder &output, const std::string &service,
                  const Window &window, int64_t number) {
  std::array<char, 32> time{};
  std::to_chars(time.begin(), time.end() - 1, window.time);
  return windowsFolder(output) / service /
         (std::to_string(number) +
          (window.steps > 0 ? "_steps-" + std::to_string(window.steps)
                            : "_time-" + std::string(time.data())));
}

std::optional<WindowPiece::Name> WindowPiece::Name::of(const Path &file) {
  std::string step = file.stem().extension(), kind = file.extension();
  if (step.empty() || kind.empty() || file.filename().native().starts_with('.'))
    return std::nullopt;
  Name name{file.stem().stem(), 0, kind.substr(1)};
  std::from_chars(step.data() + 1, step.data() + step.size(), name.step);
  return name.spelling() == file.filename() ? std::optional(name)
                                            : std::nullopt;
}

std::string WindowPiece::Name::spelling() const {
  return run + "." + std::to_string(step) + "." + kind;
}

Status WindowPiece::write(const Path &folder, const Name &name, bool sync) && {
  std::vector<RowTable> tables = std::exchange(sums.tables, {});
  PieceDescription description{std::move(*this)};
  std::vector<ByteSpan> parts(2);
  for (const RowTable &table : tables)
    description.tables.push_back(
        {table.rowWords(), table.size(),
         checksum(parts.emplace_back(std::as_bytes(table.words())))});
  Bytes encoded = encode(description);
  PieceHeader header = {encoded.size(), checksum(encoded)};
  parts[0] = std::as_bytes(std::span(header));
  parts[1] = encoded;

  bool isNew = access(folder.c_str(), F_OK) != 0;
  Status done = makeFolders(folder);
  if (done)
    done = writeWhole(folder / name.spelling(), parts, sync);
  // The window's folder, the service's, that of all windows, and .ds.
  Path above = folder;
  for (int level = 0; done && sync && level < (isNew ? 4 : 1); ++level)
    done = syncPath(std::exchange(above, above.parent_path()));
  return done;
}

Expected<WindowPiece> WindowPiece::read(const Path &path, bool withRows) {
  FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  Expected<uint64_t> size =
      file ? fileSize(file.get()) : systemError("read", path);
  if (!size)
    return size.error();
  const Error damaged{quote(path.native()) + " is damaged"};
  PieceHeader header{};
  if (*size < sizeof(header))
    return damaged;
  Expected<Mapping> mapped = mapFile(file.get(), 0, *size, /*writable=*/false);
  if (!mapped)
    return mapped.error();
  std::memcpy(header.data(), mapped->get(), sizeof(header));
  ByteSpan rest = ByteSpan(mapped->get(), *size).subspan(sizeof(header));
  auto take = [&](uint64_t sizeBytes, uint64_t sum) -> std::optional<ByteSpan> {
    if (sizeBytes > rest.size() || checksum(rest.first(sizeBytes)) != sum)
      return std::nullopt;
    return std::exchange(rest, rest.subspan(sizeBytes)).first(sizeBytes);
  };
  std::optional<ByteSpan> encoded = take(header[0], header[1]);
  Expected<PieceDescription> description =
      encoded ? decode<PieceDescription>(*encoded, "piece") : damaged;
  if (!description)
    return damaged;
  for (size_t i = 0; withRows && i < description->tables.size(); ++i) {
    auto [rowWords, rows, sum] = description->tables[i];
    std::optional<ByteSpan> bytes =
        take(rows * (rowWords + 1) * sizeof(Word), sum);
    if (!bytes)
      return damaged;
    std::vector<Word> words(bytes->size() / sizeof(Word));
    std::ranges::copy(*bytes, std::as_writable_bytes(std::span(words)).begin());
    description->piece.sums.tables.emplace_back(rowWords, std::move(words));
  }
  return std::move(description->piece);
}

} // namespace ds
