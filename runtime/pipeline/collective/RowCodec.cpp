#include "runtime/pipeline/collective/RowCodec.h"

#include "runtime/model/Marshal.h"
#include "runtime/pipeline/collective/Rows.h"

#include <set>

namespace ds {
namespace {

/// Maps a scalar's bits one to one onto unsigned numbers in its order.
template <class Bits>
class BitOrder {
public:
  BitOrder(ScalarType type, bool descending)
      : flip((isUnsigned(type) ? 0 : sign) ^ (descending ? ones : 0)),
        magnitudeFlip(isFloat(type) ? ones ^ sign : 0),
        negativeNans(isFloat(type) ? ones ^ sign ^ infinity : 0) {}

  /// Negative NaNs wrap around to the end.
  Bits rankOf(Bits bits) const {
    return Bits(mirror(bits) ^ flip) - negativeNans;
  }
  Bits bitsOf(Bits rank) const {
    return mirror(Bits(rank + negativeNans) ^ flip);
  }
  Bits lossyRankOf(Bits bits) const {
    Bits magnitude = bits & ~sign;
    return magnitude > infinity ? ones : mirror(magnitude ? bits : 0) ^ flip;
  }

private:
  static constexpr Bits ones = ~Bits(), sign = ones ^ (ones >> 1);
  static constexpr Bits infinity = Bits(sizeof(Bits) == 8   ? 0x7ffULL << 52
                                        : sizeof(Bits) == 4 ? 0xffULL << 23
                                                            : 0x1fULL << 10);

  Bits mirror(Bits bits) const {
    return bits & sign ? bits ^ magnitudeFlip : bits;
  }

  Bits flip, magnitudeFlip, negativeNans;
};

template <class Visit>
void withOrder(ScalarType type, bool descending, Visit visit) {
  switch (sizeOf(type)) {
  case 1:
    return visit(BitOrder<uint8_t>(type, descending));
  case 2:
    return visit(BitOrder<uint16_t>(type, descending));
  case 4:
    return visit(BitOrder<uint32_t>(type, descending));
  default:
    return visit(BitOrder<uint64_t>(type, descending));
  }
}

/// Copies `count` scalars, `fromStride` and `toStride` bytes apart.
template <class Bits, class Convert>
void transcribe(const std::byte *from, size_t fromStride, std::byte *to,
                size_t toStride, size_t count, Convert convert) {
  for (size_t i = 0; i < count; ++i) {
    Bits converted = convert(load<Bits>(from + i * fromStride, 0));
    std::memcpy(to + i * toStride, &converted, sizeof(Bits));
  }
}

} // namespace

RowCodec::RowCodec(const RecordReader &reader, const std::vector<Key> &keys,
                   bool descending, size_t labelBytes)
    : recordFields(reader.fields()) {
  size_t offset = labelBytes;
  std::set<Key> kept;
  auto add = [&](Key key, Holds holds, bool isKey) {
    ScalarType type =
        holds < Holds::Meaning ? reader.fieldOf(key).type : ScalarType::F64;
    if (holds != Holds::Bits || kept.insert(key).second)
      slots.push_back({key, type, std::exchange(offset, offset + sizeOf(type)),
                       isKey && descending, holds});
  };
  for (Key key : keys) {
    ScalarType type = reader.fieldOf(key).type;
    if (reader.isPlain(key)) {
      add(key, isFloat(type) ? Holds::Float : Holds::Bits, true);
      continue;
    }
    add(key, Holds::Meaning, true);
    if (!reader.isPacked(key) && !widens(type, ScalarType::F64))
      add(key, Holds::Remainder, true);
  }
  for (size_t field = 0; field < recordFields.size(); ++field)
    for (uint32_t each = 0; each < recordFields[field].components; ++each)
      add({field, each}, Holds::Bits, false);
  paddedBytes = alignUp(std::max<size_t>(offset, 1), wordBytes);
}

Bytes RowCodec::firstNanRow() const {
  if (slots.empty() || slots[0].holds == Holds::Bits)
    return {};
  Bytes row(sizeOf(slots[0].type), std::byte{0xff});
  row.resize(paddedBytes);
  return row;
}

std::vector<double> RowCodec::meaningFor(const Slot &slot, RecordReader &reader,
                                         Stretch records) {
  std::vector<double> values;
  reader.readValues(slot.key, records, values);
  if (slot.holds == Holds::Remainder) {
    std::vector<long double> exact;
    reader.readValues(slot.key, records, exact);
    std::ranges::transform(exact, values, values.begin(), std::minus());
  }
  return values;
}

void RowCodec::encode(RecordReader &reader, Stretch records,
                      std::byte *rows) const {
  for (size_t i = 1; i <= records.size(); ++i)
    std::memset(rows + i * paddedBytes - wordBytes, 0, wordBytes);
  for (const Slot &slot : slots) {
    std::vector<double> meant;
    const std::byte *from = nullptr;
    size_t strideBytes = sizeof(double);
    if (slot.holds >= Holds::Meaning) {
      meant = meaningFor(slot, reader, records);
      from = reinterpret_cast<const std::byte *>(meant.data());
    } else {
      from = &reader.read(slot.key.field,
                          records)[slot.key.component * sizeOf(slot.type)];
      strideBytes = recordFields[slot.key.field].recordBytes();
    }
    withOrder(slot.type, slot.descending,
              [&]<class Bits>(BitOrder<Bits> order) {
                transcribe<Bits>(
                    from, strideBytes, rows + slot.offset, paddedBytes,
                    records.size(),
                    [order, isLossy = slot.holds != Holds::Bits](Bits bits) {
                      return bigEndian(isLossy ? order.lossyRankOf(bits)
                                               : order.rankOf(bits));
                    });
              });
  }
}

void RowCodec::decode(ByteSpan rows, size_t index, Bytes &column) const {
  const Field &field = recordFields[index];
  size_t count = rows.size() / paddedBytes;
  column.resize(count * field.recordBytes());
  for (const Slot &slot : slots)
    if (slot.key.field == index && slot.holds == Holds::Bits)
      withOrder(
          field.type, slot.descending, [&]<class Bits>(BitOrder<Bits> order) {
            transcribe<Bits>(&rows[slot.offset], paddedBytes,
                             &column[slot.key.component * sizeof(Bits)],
                             field.recordBytes(), count, [order](Bits rank) {
                               return order.bitsOf(bigEndian(rank));
                             });
          });
}

} // namespace ds
