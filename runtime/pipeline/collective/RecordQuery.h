// Finds the records of a step file for which a condition holds.
#pragma once

#include "runtime/pipeline/collective/RecordReader.h"
#include "runtime/store/catalog/Query.h"

namespace ds {

struct QueryCost {
  uint64_t recordsRead = 0;
  bool hadToScan = false; ///< No bitmap could rule a record out.
};

using MatchVisitor = std::function<void(std::span<const uint64_t> records)>;

/// `condition` has been settled for the reader's step, and names only keys that
/// the reader has. Visits the matches in
/// order, a tile at a time.
Expected<QueryCost> findRecords(RecordReader &reader,
                                const query::Term &condition,
                                const MatchVisitor &visit);

} // namespace ds
