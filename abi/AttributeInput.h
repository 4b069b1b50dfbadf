// What an operator's `attr` declaration reads.
#pragma once

#include "runtime/model/Attributes.h"

namespace ds {

/// As findAttribute(). But `cell_lo` and its kin can be read from any step that
/// has a periodic cell, however that was put.
Expected<Attribute> readAttributeInput(const Field &wanted,
                                       const Attributes &attributes,
                                       std::string_view group);

} // namespace ds
