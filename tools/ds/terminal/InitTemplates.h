// The texts that `ds init` writes.
#pragma once

#include "runtime/model/StepEntry.h"

#include <optional>

namespace ds {

struct InitTemplate {
  std::string config;
  std::string source; ///< Of first.ds; empty if there is no stream to go by.
};

/// With no service, and every key as a comment.
InitTemplate plainTemplate();

/// An operator on the fields of `step`, which is one of `stream`. With
/// `renames`, its input has a name that cannot clash with one of the language.
Expected<InitTemplate> templateFor(const std::string &stream,
                                   const StepEntry &step, bool renames);

} // namespace ds
