// The memory that a GPU's code and its driver share. All pointers here are the
// GPU's. Any change needs a new imageVersion. A GPU's compiler reads this too,
// with no C++ library.
//
// A sweep has these kernels, each of (abi::Frame *, Sweep *, first, end):
//   SYMBOL_tallyN   marks the records that reach the N-th `ds.tally`;
//   SYMBOL_main     marks those that are kept, and does all else but write
//   them; SYMBOL_spread   sums deviations, once the means of the bins are
//   known; SYMBOL_gatherN  writes the kept records from `first` to `end` of
//   sink N.
// A block of the first three takes Sweep::blockRecords of the records.
#pragma once

#include "runtime/reduce/Sums.h"

namespace ds::abi::device {

inline constexpr int64_t blockThreads = 256;
inline constexpr int64_t mostDims = 8;

/// As CellReader::Line.
struct Line {
  int64_t first, step, count, limit, pitchBytes;
};

/// A patch's cells, in the order that they are read.
struct Walk {
  int64_t firstCell; ///< Those of the patches before it.
  const char *origin;
  int64_t componentBytes;
  int64_t lineCount;
  Line lines[mostDims]; ///< Fastest first.
};

/// A field. Records have no walks, and lie evenly.
struct Cells {
  const Walk *walks;
  int64_t walkCount;
  const char *first;
  int64_t strideBytes;
};

/// So many records share one count of the marks before them.
inline constexpr int64_t groupRecords = 1024;

/// A bit for each record.
struct Marks {
  uint64_t *bits;
  int64_t *before;
  int64_t groups;
  int64_t *total;
};

/// Zero stands for no record, and a greater number for an earlier one.
constexpr int64_t earlinessOf(int64_t record) { return INT64_MAX - record; }

struct Fault {
  int64_t earliness, site, value;
};

struct SinkReport {
  int64_t kept;
  int64_t faultEarliness;
  int64_t rows;
  int64_t lacksRows; ///< Its hashed bins have filled up.
};

/// The high halves of the bits of the terms in one column of a table.
struct Magnitudes {
  uint32_t leastComplement, greatest;
};
/// Any more columns share these.
inline constexpr int64_t notedColumns = 64;

/// Sums in bins are exact, so that the order of their terms does not matter.
/// Each is a long integer, in 64-bit limbs that stand for 32 bits each, so that
/// no term carries. Limb `i` is kept at `i % Sweep::limbs`.
inline constexpr int limbBits = 32, limbsPerTerm = 3;
inline constexpr int64_t mostTerms = INT32_MAX - 2;
/// The lowest limb of a term.
constexpr int limbOf(uint32_t magnitude) {
  uint32_t exponent = magnitude >> 20;
  return int(exponent > 0 ? exponent - 1 : 0) / limbBits;
}

/// What a word of a row is made from. These are followed by its limbs.
enum SlotWord : uint8_t { Specials, Rank, FirstLimb };

/// The role of a word of a row. That of an origin is instead how many words
/// before it the weight is.
enum Role : int8_t { Ranked = -1, Summed = 0 };

struct Bins {
  uint64_t *keys; ///< For each row; 0 until it is used.
  uint64_t *slots;
  /// If `isHashed`, a power of two, with one more row for the key `noKey`.
  /// Otherwise a key is the number of its row.
  int64_t capacity;
  int64_t isHashed;
  int64_t rowWords;
  const int8_t *roles;
  int64_t firstColumn; ///< Among the Magnitudes.
  uint64_t *results;   ///< A key and then its row, in any order.
};
inline constexpr uint64_t noKey = 0xA5C3'96E1'5A3C'691E;

struct Sweep {
  const Cells *fields;
  const Marks *marks; ///< For each sink, and then for each tally.
  const Bins *bins;   ///< For each sink.
  SinkReport *reports;
  Magnitudes *magnitudes;
  Fault *faults; ///< For each block, one for each sink.
  int64_t sinks;
  int64_t blockRecords;
  int64_t limbs; ///< A power of two.
};

/// A grid's cells as the numbers that they mean; see Encoding.
struct Values {
  Cells cells;
  int64_t firstCell; ///< The one that `cells` begins with.
  int64_t scalarBytes, isFloat, isUnsigned;
  int64_t missingCount;
  uint64_t missing[4]; ///< Each begins with a scalar.
  int64_t isPacked;
  double scale, offset;
};

/// Each can show more mistakes in a sum than the one before.
enum ValueKind : uint8_t { Missing, Zero, NotZero };
constexpr ValueKind kindOf(double value) {
  return value != value ? Missing : value == 0 ? Zero : NotZero;
}

/// A box's cells are summed in order, in pieces of so many.
inline constexpr int64_t pieceCells = 512;

/// Some of the boxes of one patch.
struct Boxes {
  Values values, weights;
  int64_t isWeighted, components, sums;
  int64_t dims;
  /// The cells of the patch, of a whole box, and of the first box that are not
  /// in the patch.
  int64_t cells[mostDims], boxCells[mostDims], lead[mostDims];
  int64_t firstCell; ///< Of the patch.
  int64_t firstBox, boxes, pieces;
  uint64_t *rows; ///< For each piece, a row for each box.
  /// Of the weights, and of the values.
  Magnitudes *magnitudes;
};

} // namespace ds::abi::device
