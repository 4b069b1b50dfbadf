#include "Series.h"

#include "Iterations.h"
#include "Refusal.h"

#include <algorithm>

namespace ds::adios {

bool Series::isPast(const std::string &name) const {
  return iterationIn(name).value_or(INT64_MAX) <= lastWritten;
}

void Series::add(Outlet &outlet, const Options &options, Contents step) {
  bool hasData = !step.variables.empty();
  for (auto &[number, contents] : splitIntoIterations(
           std::move(step), lastWritten + 1, outlet.rank == 0)) {
    if (number > lastWritten && !ended.contains(number))
      ended.try_emplace(number, outlet, options, std::move(contents));
    else if (hasData)
      throw Refusal("iteration " + std::to_string(number) +
                    " comes to the stream '" + options.stream +
                    "' after iteration " +
                    std::to_string(std::max(number, lastWritten)) +
                    "; write each iteration once and in rising order, and give "
                    "each series its own parameter Stream");
  }
}

void Series::writeReady() {
  while (!ended.empty() &&
         (expected.empty() || ended.begin()->first <= *expected.begin())) {
    auto next = ended.extract(ended.begin());
    lastWritten = next.key();
    next.mapped().write(lastWritten);
  }
  // The application may now reuse its arrays.
  for (auto &[number, waiting] : ended)
    waiting.performPuts();
}

} // namespace ds::adios
