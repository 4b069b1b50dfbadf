// Turns records into rows, whose order as bytes is the order wanted, and back.
//
//   | label | keys | the other components, by field name | zeros |
//
// Rows that are equal are the same record, so there is one sorted order however
// it is reached.
#pragma once

#include "runtime/pipeline/collective/RecordReader.h"

namespace ds {

class RowCodec {
public:
  /// The first `labelBytes` of each row are the caller's to fill.
  RowCodec(const RecordReader &reader, const std::vector<Key> &keys,
           bool descending, size_t labelBytes = 0);

  const std::vector<Field> &fields() const { return recordFields; }
  /// Whole words of 8 bytes.
  size_t rowBytes() const { return paddedBytes; }
  /// A row that comes after just those whose first key is not NaN; empty if it
  /// cannot be. There must be no label.
  Bytes firstNanRow() const;

  void encode(RecordReader &reader, Stretch records, std::byte *rows) const;
  /// The field with that index.
  void decode(ByteSpan rows, size_t index, Bytes &column) const;

private:
  enum class Holds : uint8_t {
    Bits,
    // In the rest, zeros tie and so do NaNs. Another slot keeps the bits.
    Float,
    Meaning,  ///< As a double.
    Remainder ///< What that has lost of a 64-bit integer.
  };
  struct Slot {
    Key key;
    ScalarType type = ScalarType::F64;
    size_t offset = 0;
    bool descending = false;
    Holds holds = Holds::Bits;
  };

  static std::vector<double> meaningFor(const Slot &slot, RecordReader &reader,
                                        Stretch records);

  std::vector<Field> recordFields;
  std::vector<Slot> slots;
  size_t paddedBytes = 0;
};

} // namespace ds
