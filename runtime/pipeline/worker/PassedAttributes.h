// Which of a step's attributes still hold once a plugin or a Python stage has
// made a new step of it.
#pragma once

#include "runtime/model/StepSchema.h"
#include "runtime/store/read/InputFile.h"

namespace ds {

/// A program that puts this attribute gets those of its input, as a plugin
/// does. It is not stored.
inline constexpr std::string_view inheritsAttribute = "ds_inherits";

/// The stage has `put` some fields and its `own` attributes, and `kept` other
/// fields untouched. Fails if one may or may not still be packed.
Expected<Attributes> passAttributesOn(const InputFile &input,
                                      const StepSchema &put,
                                      const std::vector<Field> &kept,
                                      const Attributes &own);

} // namespace ds
