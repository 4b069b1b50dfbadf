// Puts an openPMD series' iterations in order. A program may have several open,
// in one file or in many, and close them in any order; a stream's steps rise.
#pragma once

#include "Step.h"

namespace ds::adios {

class Series {
public:
  /// A file that is named for that iteration is open, or is so no longer.
  void expect(int64_t iteration) { expected.insert(iteration); }
  void forget(int64_t iteration) { expected.erase(expected.find(iteration)); }

  /// Whether an attribute belongs to an iteration that has been written.
  bool isPast(const std::string &name) const;
  /// Takes the iterations of an ADIOS2 step.
  void add(Outlet &outlet, const Options &options, Contents step);
  /// Writes those that need not wait for an earlier one.
  void writeReady();

private:
  int64_t lastWritten = -1;
  std::multiset<int64_t> expected;
  std::map<int64_t, Step> ended;
};

} // namespace ds::adios
