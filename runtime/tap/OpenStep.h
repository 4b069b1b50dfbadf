// What an application has put between ds_begin and ds_end.
#pragma once

#include "runtime/model/BlockInput.h"
#include <bitset>

namespace ds {

class OpenStep {
public:
  OpenStep(int64_t step, int32_t rank, size_t likelyFields)
      : step(step), rank(rank) {
    puts.reserve(likelyFields);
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

  /// The fields, where they lie in the application's arrays.
  BlockInput takeInput();

  int64_t step;
  std::vector<Attribute> attributes;

private:
  struct Put {
    Field field;
    uint64_t strideBytes = 0; ///< 0 unless it is records.
    /// Shared with the field before it for as long as they are alike.
    std::shared_ptr<Domain> domain;
    std::vector<const std::byte *> patches;
    uint64_t cellsInMemory = 0;
  };

  Put *find(const std::string &name);
  Status checkNew(const std::string &name);
  void add(Field field, const void *data, Domain domain);

  int32_t rank;
  std::vector<Put> puts;
  /// Marks the hashes of their names, so that a new name needs no search.
  std::bitset<4096> mayBePut;
  std::optional<size_t> firstRecords;
  uint64_t count = 0;
};

} // namespace ds
