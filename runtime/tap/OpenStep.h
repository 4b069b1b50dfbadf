// What an application has put between ds_begin and ds_end.
#pragma once

#include "runtime/model/BlockInput.h"

#include <bitset>
#include <map>
#include <set>

namespace ds {

class OpenStep {
public:
  /// `held` are the attributes that earlier steps have left.
  OpenStep(int64_t step, int32_t rank, size_t likelyFields,
           Attributes held = {})
      : step(step), rank(rank), held(std::move(held)) {
    input.fields.reserve(likelyFields);
    input.inputs.reserve(likelyFields);
  }

  Status addField(const std::string &name, ScalarType type, const void *data,
                  uint64_t records, uint64_t components, uint64_t strideBytes);
  /// `domain` has the one patch, which may be empty.
  Status addPatch(const std::string &name, ScalarType type, const void *data,
                  Domain domain);
  Status addArray(const std::string &name, ScalarType type, const void *data,
                  uint64_t count);
  Status addAttribute(const std::string &name, ScalarType type,
                      const void *value, uint64_t values);
  /// Adds a field of an earlier step, unless this one has taken its name.
  void addEarlier(const Field &field, Domain set, const std::byte *column);
  /// By name, and without those that are just as they were held.
  std::vector<Attribute> takeAttributes();

  int64_t step;
  BlockInput input; ///< The fields, where they lie in the application's arrays.
  bool usesDevice = false;

private:
  std::optional<size_t> find(std::string_view name) const;
  Status checkNew(const std::string &name) const;
  Status locate(const std::string &name, const void *data, uint64_t sizeBytes);
  /// The first field of the group's records; null if there is none yet.
  const Field *firstOf(const std::string &group) const;
  void add(Field field, const Domain &set, FieldInput place);

  int32_t rank;
  /// Marks the hashes of the fields' names, so that a new one needs no search.
  std::bitset<4096> mayBePut;
  std::set<std::string, std::less<>> groups; ///< At any depth.
  std::map<std::string, size_t, std::less<>> firstRecords;
  uint64_t gridBytes = 0;

  Attributes held;
  std::vector<bool> isRepeated; ///< For each that is held.
  std::map<std::string, Attribute> attributes;
  uint64_t addedAttributes = 0, addedBytes = 0;
};

} // namespace ds
