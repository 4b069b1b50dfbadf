// Which of a service's codecs each field gets.
#pragma once

#include "runtime/model/Service.h"
#include "runtime/store/write/StepFile.h"

namespace ds {

struct ChosenCodec : FieldCodec {
  Bytes missing; ///< Values that must stay as they are.
  /// In a stager's part, the cells of others are never read, and need no NaN.
  bool hidesHoles = false;
};

/// That of the longest name that stands for the field. It is lossy only for
/// floats and doubles, and never for ghosts.
ChosenCodec codecFor(const ServiceStep &step, const StoredField &field);

/// Adds each lossy field's error to its attribute `compression_error`.
Attributes withCompressionErrors(const Attributes &attributes,
                                 const ServiceStep &step,
                                 const std::vector<AssembledField> &fields);

/// The names in the service's `compression` that stand for none of `fields`.
std::vector<std::string>
unusedCodecs(const Service &service, const std::vector<AssembledField> &fields);

} // namespace ds
