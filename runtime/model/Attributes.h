// Small values that describe a step, or one of its fields or groups: "T/units"
// belongs to "T".
#pragma once

#include "runtime/model/Schema.h"
#include "runtime/support/Shared.h"

#include <array>

namespace ds {

/// About what an HDF5 object header holds.
inline constexpr uint64_t maxAttributeBytes = 60'000;

struct Attribute {
  std::string name;
  ScalarType type = ScalarType::F64;
  Bytes value;
  DS_WIRE(name, type, value)

  static Attribute ofText(std::string name, std::string_view text);
  static Attribute ofNumbers(std::string name, std::span<const double> numbers);

  size_t count() const { return value.size() / sizeOf(type); }
  bool isText() const { return type == ScalarType::Char; }
  /// Without the nulls or blanks that pad it. Empty for numbers.
  std::string_view text() const;
  /// None for text.
  std::vector<double> numbers() const;
  /// Its value, for messages.
  std::string describeValue() const;
  bool operator==(const Attribute &) const = default;
};

/// Those that say how a field's values are stored; see Encoding.
inline constexpr std::array<std::string_view, 5> encodingAttributes = {
    "_FillValue", "missing_value", "scale_factor", "add_offset", "unitSI"};

/// Sorted by name, and indexed for what each step asks.
struct AttributeTable {
  AttributeTable() = default;
  /// Of two with one name, it takes the first.
  explicit AttributeTable(std::vector<Attribute> list);

  const Attribute *find(std::string_view name) const;
  bool operator==(const AttributeTable &other) const {
    return sorted.size() == other.sorted.size() && sum == other.sum;
  }

  std::vector<Attribute> sorted;
  uint64_t sum = 0; ///< A checksum of them all.
  uint64_t valueBytes = 0;
  /// The places of those that are an owner's `value`, `dimensions` or `static`.
  std::vector<size_t> values, dimensions, statics;
  bool hasEncodings = false;
  bool isSound = true;
};

/// A block's. Those that stay as they are from step to step have a table of
/// their own, which blocks share and which crosses a connection once.
class Attributes {
public:
  Attributes() = default;
  explicit Attributes(std::vector<Attribute> list);
  Attributes(std::initializer_list<Attribute> list)
      : Attributes(std::vector(list)) {}

  /// These give null if there is none.
  const Attribute *find(std::string_view name) const;
  const Attribute *find(std::string_view owner, std::string_view name) const;
  /// The field's own, or else that of the nearest group above it that has one.
  const Attribute *nearest(std::string_view field, std::string_view name) const;

  /// By name.
  std::vector<Attribute> all() const;
  /// Those that an index of the tables lists.
  std::vector<const Attribute *>
  listed(std::vector<size_t> AttributeTable::*index) const;
  bool hasEncodings() const {
    return changing->hasEncodings || lasting->hasEncodings;
  }
  bool operator==(const Attributes &) const = default;

  std::vector<Attribute> stored() const { return all(); }
  bool restore(std::vector<Attribute> list) {
    *this = Attributes(std::move(list));
    return true;
  }

  /// No name is in both.
  Shared<AttributeTable> changing, lasting;
};

} // namespace ds
