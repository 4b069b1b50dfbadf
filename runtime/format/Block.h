// One rank's part of one step, and what has been done to it.
#pragma once

#include "runtime/format/Features.h"
#include "runtime/format/Service.h"

namespace ds {

/// Where, and with what kind of kernel, a part was made.
enum class Maker : uint8_t { Tap, TapSpecialized, Elsewhere, Last = Elsewhere };

/// Columns of records: a service's output, or the input as it was put.
struct Part {
  ServiceKey service; ///< The name is empty for the raw input.
  std::vector<Field> fields;
  uint64_t count = 0;
  std::vector<uint64_t> checksums;
  ParamSet params;
  FeatureSet features;
  Maker maker = Maker::Tap;
  DS_WIRE(service, fields, count, checksums, params, features, maker)

  /// Where the records are, if this process has them.
  std::vector<const std::byte *> columns;
  /// Bytes between records, if they are still in the application's arrays.
  std::vector<uint64_t> strides;
  /// Keeps `columns` alive.
  std::shared_ptr<const void> memory;

  bool isRaw() const { return service.name.empty(); }
  uint64_t columnBytes(size_t i) const {
    return count * fields[i].recordBytes();
  }
  uint64_t sizeBytes() const;
  /// Calls `visit` with the packed bytes of a column, in order, until it fails.
  Status forEachPiece(size_t i,
                      const std::function<Status(ByteSpan)> &visit) const;
  void computeChecksums();
};

/// Whoever holds a block applies the services that it has no part for, to its
/// raw part. The raw part is left out once no service needs it.
struct Block {
  std::string stream;
  int64_t step = 0;
  uint64_t ordinal = 0;
  int32_t rank = 0;
  int32_t ranks = 1;
  /// Random, for each ds_init: tells a copy of a block from a rerun's.
  uint64_t writer = 0;
  uint64_t seen = 0;
  uint64_t inputBytes = 0;
  std::vector<Attribute> attributes;
  std::vector<Part> parts;
  DS_WIRE(stream, step, ordinal, rank, ranks, writer, seen, inputBytes,
          attributes, parts)

  const Part *raw() const;
  /// Null if the service has not been applied.
  const Part *outputOf(const Service &service) const;
  uint64_t sizeBytes() const;
  /// "rank 1's block of 'atoms', step 50"
  std::string describe() const;

  /// Checks the description alone; call it on any block that was decoded.
  Status validate() const;
  /// Checks the records against their checksums.
  Status verify() const;
};

using BlockRef = std::shared_ptr<const Block>;

inline constexpr int32_t maxRanks = 1 << 24;
inline constexpr uint64_t maxColumnBytes = uint64_t{1} << 46;

/// Gives `part` fresh memory for `capacity` records of each of its fields.
/// Returns the columns, to be filled.
Expected<std::vector<std::byte *>> allocateColumns(Part &part,
                                                   uint64_t capacity);

} // namespace ds
