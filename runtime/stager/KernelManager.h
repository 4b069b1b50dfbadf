// Keeps every tap supplied with kernels: a general one for each layout and
// edition, which takes any params, and then one with the newest params folded
// in. Taps with the same layout and processor share a compile. No I/O of its
// own.
#pragma once

#include "runtime/format/Clock.h"
#include "runtime/stager/StagerEffects.h"

namespace ds {

class KernelManager {
public:
  struct Job {
    size_t variant = 0;
    uint32_t edition = 0;
    std::vector<ServiceRef> services;
    Layout layout;
    Target target;
    std::vector<ParamSet> folded; ///< Empty for a general kernel.
    Instant started;
  };

  explicit KernelManager(StagerEffects &effects) : effects(effects) {}

  void want(const std::string &stream, TapServices services) {
    wanted[stream] = std::move(services);
  }
  void subscribe(PeerId tap, const Target &target,
                 const message::NewLayout &request);
  void unsubscribe(PeerId tap);

  /// The next kernel to compile, if one is due and none is under way.
  std::optional<Job> nextJob(Instant now);
  void compiled(const Job &job, FusedKernel kernel, Instant now);

  /// The layouts in which a stream's taps have put records.
  std::vector<Layout> layoutsOf(const std::string &stream) const;
  uint64_t generalKernels() const { return generalCount; }
  uint64_t specializedKernels() const { return specializedCount; }

private:
  struct Variant {
    std::string stream;
    Layout layout;
    Target target;
    std::map<PeerId, uint64_t> layoutIds; ///< By subscriber.
    std::optional<message::KernelReady> general, specialized;
    std::vector<ParamSet> folded;
    Instant lastSpecialized;
  };

  Job describeJob(size_t variant, bool specialized, Instant now) const;
  void deliver(PeerId tap, uint64_t layoutId,
               std::optional<message::KernelReady> kernel);

  StagerEffects &effects;
  std::map<std::string, TapServices> wanted;
  std::vector<Variant> variants;
  bool compiling = false;
  Instant nextSpecialization;
  uint64_t generalCount = 0, specializedCount = 0;
};

} // namespace ds
