// The wording of `dsc --explain`.
#pragma once

#include "abi/Image.h"
#include "compiler/frontend/Binder.h"

namespace ds {

/// What the passes left in a kernel.
struct KernelFacts {

  std::set<std::string> readFields;
  std::set<uint64_t> checkedSites;
  /// "file:line:column: ...", for work that is done one record at a time.
  std::set<std::string> slowSpots;
};

std::string explain(const BoundService &service, const KernelRequest &request,
                    const Image &image, const KernelFacts &facts);

} // namespace ds
