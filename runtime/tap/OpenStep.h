// What an application has put between ds_begin and ds_end.
#pragma once

#include "runtime/format/Block.h"

namespace ds {

struct OpenStep {
  int64_t step = 0;
  Layout layout;
  std::vector<const std::byte *> fields;
  uint64_t count = 0;
  std::vector<Attribute> attributes;

  Status addField(const std::string &name, ScalarType type, const void *data,
                  uint64_t records, uint64_t components, uint64_t strideBytes);
  Status addAttribute(const std::string &name, ScalarType type,
                      const void *value, uint64_t values);

  /// The input as a part that still lies in the application's arrays, with no
  /// checksums.
  Part rawPart() const;
};

} // namespace ds
