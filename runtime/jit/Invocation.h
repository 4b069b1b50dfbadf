// The state of one run of linked code: its frame, and all that it points to.
#pragma once

#include "runtime/jit/Accumulator.h"
#include "runtime/jit/LinkedCode.h"
#include "runtime/jit/Survey.h"

#include <cerrno>
#include <cfenv>

namespace ds {

/// Gives compiled code IEEE 754's default arithmetic with no traps, then puts
/// back the host's modes, exception flags and errno.
class HostStateGuard {
public:
  HostStateGuard() {
    std::fegetenv(&environment);
    std::fesetenv(FE_DFL_ENV);
  }
  HostStateGuard(const HostStateGuard &) = delete;
  HostStateGuard &operator=(const HostStateGuard &) = delete;
  ~HostStateGuard() {
    std::fesetenv(&environment);
    errno = errorNumber;
  }

private:
  std::fenv_t environment{};
  int errorNumber = errno;
};

class Invocation {
public:
  explicit Invocation(const LinkedCode &code);

  void setPlace(int32_t rank, int64_t step);
  /// Each of these fails the service if what it is given does not fit. The
  /// code then sees zeros, so that it can still run for the other services.
  void bindParams(size_t service, const ParamSet &params);
  void bindTable(size_t service, abi::Table &table,
                 std::span<const double> bins);
  void bindAttributes(const Attributes &attributes, bool required);
  void bindStatistics(const FeatureSet &merged);

  /// Makes the accumulators and sets their ranges. False if memory ran out.
  bool prepareFeatures();
  std::span<Accumulator> accumulatorsOf(size_t service) {
    return accumulators[service];
  }
  void foldFeatures(size_t service);
  FeatureSet finishFeatures(size_t service);

  /// Readies this to run the code beside `leader`, in another thread. False if
  /// memory ran out.
  bool follow(const Invocation &leader);
  /// Takes a follower's sums and fault. Followers' records must come in order.
  void takeSums(Invocation &follower, size_t service);
  void takeBins(const Invocation &follower, size_t service);

  /// Keeps the first failure of each service.
  void fail(size_t service, Error error);
  void failAll(const Sweep &sweep, const Error &error);
  /// Turns a fault that the code noted into the service's failure.
  void collectFault(size_t service, std::optional<int64_t> record);
  bool hasFaulted(size_t service) const {
    return failures[service] || states[service].faultRecord != abi::noFault;
  }
  bool haveAllFaulted(const Sweep &sweep) const;

  const LinkedCode &code;
  abi::Frame frame;
  std::string place; ///< "rank 0, step 5", for messages.
  std::vector<Bytes> arguments;
  std::vector<abi::ServiceState> states;
  std::vector<uint8_t> notices;
  std::vector<std::optional<Error>> failures;
  uint64_t roomBytes =
      UINT64_MAX; ///< What the sweeps have left of the input's.
  Survey survey;  ///< Of the sweep that is running.

private:
  HostStateGuard guard;
  Buffer scratch;
  std::vector<int64_t> tallies;
  std::vector<std::vector<Accumulator>> accumulators;
  std::vector<std::byte *> argumentTable;
  std::vector<std::byte *> featureTable;
  std::vector<abi::Table *> tables;
};

} // namespace ds
