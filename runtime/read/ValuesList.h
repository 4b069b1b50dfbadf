// Small arrays, as the C API lends them out.
#pragma once

#include "runtime/store/series/StepItems.h"

#include <deque>
#include <ds/read.h>

namespace ds::reading {

class ValuesList {
public:
  void add(std::string name, Item item) {
    Owned &kept =
        owned.emplace_back(Owned{std::move(name),
                                 {item.shape.begin(), item.shape.end()},
                                 std::move(item.value)});
    list.push_back({kept.name.c_str(), ds_type(item.type),
                    int(kept.shape.size()), kept.shape.data(),
                    kept.value.data()});
  }
  std::span<const ds_values> all() const { return list; }

private:
  struct Owned {
    std::string name;
    Shape shape;
    Bytes value;
  };

  std::deque<Owned> owned;
  std::vector<ds_values> list;
};

} // namespace ds::reading
