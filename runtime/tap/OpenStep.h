// What an application has put between ds_begin and ds_end.
#pragma once

#include "runtime/model/BlockInput.h"
#include <bitset>

namespace ds {

class OpenStep {
public:
  OpenStep(int64_t step, int32_t rank, size_t likelyFields)
      : step(step), rank(rank) {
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

  int64_t step;
  BlockInput input; ///< The fields, where they lie in the application's arrays.
  std::vector<Attribute> attributes;

private:
  std::optional<size_t> find(const std::string &name) const;
  Status checkNew(const std::string &name);
  void add(Field field, const Domain &set, const void *data,
           uint64_t strideBytes);

  int32_t rank;
  /// Marks the hashes of the fields' names, so that a new one needs no search.
  std::bitset<4096> mayBePut;
  std::optional<size_t> firstRecords;
  uint64_t gridBytes = 0;
};

} // namespace ds
