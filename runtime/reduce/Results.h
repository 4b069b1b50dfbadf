// Turns the merged tables of all ranks into the fields of a step file.
#pragma once

#include "runtime/reduce/Tables.h"

namespace ds {

struct Results {
  Part part; ///< With its columns.
  Attributes attributes;
};

/// The fields that the tables were made from.
std::vector<Field> sourcesOf(const Partial &partial);

/// `attributes` are those of the step, and of those fields.
Expected<Results> finish(const Reduction &reduction, Tables all,
                         const Attributes &attributes);

/// One step's results, as the sums of a window that has only them.
Expected<Tables> startWindow(const Window &window, const Results &results);

} // namespace ds
