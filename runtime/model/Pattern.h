// How the records that a service keeps lie among the rest. It changes which
// code is fastest, and never a result.
#pragma once

#include "runtime/support/Wire.h"

#include <optional>

namespace ds {

enum class Pattern : uint8_t {
  Sparse,    ///< A few here and there. Assumed until a block has been seen.
  Dense,     ///< Many, mixed with the others.
  Clustered, ///< In long runs: most tiles keep nothing, or everything.
  Last = Clustered
};

/// Some fields of a loop, by their places in its layout, in rising order.
using FieldSet = std::vector<uint32_t>;
/// The fields whose conditions a loop should test first, the best first. The
/// rest of it then runs only where a record has passed them all.
using Sieve = std::vector<FieldSet>;

/// What a kernel is remade for, of what one service has shown.
struct Tuning {
  Pattern pattern = Pattern::Sparse;
  Sieve sieve;
  DS_WIRE(pattern, sieve)

  bool operator==(const Tuning &) const = default;
  bool operator<(const Tuning &other) const {
    return members() < other.members();
  }
};

/// Tells the pattern from the number that each tile keeps.
class PatternMeter {
public:
  static constexpr uint64_t leastRecords = 1 << 15;

  void add(uint64_t seen, uint64_t kept) {
    totalSeen += seen;
    totalKept += kept;
    seenSquared += seen * seen;
    keptSquared += kept * kept;
    products += seen * kept;
  }

  void add(const PatternMeter &other) {
    totalSeen += other.totalSeen;
    totalKept += other.totalKept;
    seenSquared += other.seenSquared;
    keptSquared += other.keptSquared;
    products += other.products;
  }

  /// Absent for a block too small to tell, or to be worth a compile.
  std::optional<Pattern> pattern() const {
    if (totalSeen < leastRecords)
      return std::nullopt;
    // Against that of coin tosses, the variance is about the length of a run.
    double share = double(totalKept) / double(totalSeen);
    double variance = double(keptSquared) - 2 * share * double(products) +
                      share * share * double(seenSquared);
    if (variance >= leastRun * double(totalSeen) * share * (1 - share))
      return Pattern::Clustered;
    return share >= denseShare ? Pattern::Dense : Pattern::Sparse;
  }

private:
  static constexpr double leastRun = 16;
  static constexpr double denseShare = 0.125;

  uint64_t totalSeen = 0, totalKept = 0;
  uint64_t seenSquared = 0, keptSquared = 0, products = 0;
};

} // namespace ds
