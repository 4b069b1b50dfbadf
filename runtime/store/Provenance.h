// What a step file records of the service that made it, so that the step can be
// made again. docs/formats.md gives the layout.
#pragma once

#include "runtime/model/Service.h"
#include "runtime/store/Hdf5.h"

namespace ds {

/// Writes /ds/service, in the group /ds.
void writeServiceRecord(hid_t group, const Service &service);

/// Writes an operator's text and includes, in its group.
void writeSources(hid_t group, const OperatorSource &source);

/// The service's name, input and program. It has not been checked, and so has
/// no params.
Expected<Service> readServiceRecord(const Path &stepFile);

} // namespace ds
