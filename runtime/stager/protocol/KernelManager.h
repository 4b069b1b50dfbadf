// Keeps every tap supplied with two kernels for each of its requests: a general
// one, which takes any params, and one with the newest params folded in. Both
// are remade for what that tap's records have shown. Kernels are known by a
// hash of all that shapes them, so taps that are alike share a compile. No I/O
// of its own.
#pragma once

#include "runtime/stager/protocol/StagerEffects.h"
#include "runtime/support/Clock.h"

namespace ds {

class KernelManager {
public:
  struct Job {
    std::vector<ServiceRef> services;
    Layout layout;
    Target target;
    std::vector<ParamSet> folded; ///< Empty for a general kernel.
    std::vector<Tuning> tunings;  ///< Empty if all are as first assumed.
    uint64_t hash = 0;
    Instant started;

    bool isRemake() const { return !folded.empty() || !tunings.empty(); }
  };

  /// Beside those in use, in case a param or a tuning comes back.
  static constexpr size_t spareKernels = 16;

  using Sender = std::function<void(PeerId, const message::KernelReady &)>;

  explicit KernelManager(Sender sender) : sender(std::move(sender)) {}

  /// Makes a service known, with the params that are to be folded in.
  void want(const ServiceRef &service, ParamSet params);
  void subscribe(PeerId tap, const Target &target,
                 const message::WantKernel &request);
  void unsubscribe(PeerId tap);
  /// Notes what a block that `tap` has offered shows of the kernel that made
  /// it. After the first, it takes two in a row to cause a change.
  void observe(PeerId tap, const Block &block);

  /// Sends the kernels that taps lack, if they are cached. Returns the next to
  /// compile, if one is due and none is under way.
  std::optional<Job> nextJob(Instant now);
  void compiled(const Job &job, FusedKernel kernel, Instant now);

  uint64_t generalKernels() const { return generalCount; }
  uint64_t specializedKernels() const { return specializedCount; }
  size_t cachedKernels() const { return cache.size(); }

private:
  using Tunings = std::map<ServiceKey, Tuning>;

  struct Subscriber {
    uint64_t id = 0;
    /// Whether it has had a first kernel, which holds `services`.
    bool isAnswered = false;
    std::vector<ServiceKey> services;
    uint64_t generalHash = 0, foldedHash = 0;
    uint64_t lastServed = 0;
    /// What its kernels are made for, and what its last block showed.
    Tunings tunings;
    std::optional<Tunings> shown;
  };

  struct Variant {
    std::string stream;
    Layout layout;
    Target target;
    std::vector<message::TapShare> shares;
    std::map<PeerId, Subscriber> subscribers;
  };

  struct Cached {
    FusedKernel kernel;
    uint64_t lastUsed = 0;
  };

  struct Jobs {
    Job first, general, folded;
  };

  Job describeJob(const Variant &variant, const std::vector<ServiceKey> *only,
                  const Tunings &seen, bool folds) const;
  /// Returns the job that `subscriber` must wait for, if any.
  const Job *supply(const Variant &variant, PeerId tap, Subscriber &subscriber,
                    std::map<Tunings, Jobs> &described);
  const FusedKernel *find(const Job &job);
  void freeUnused();

  Sender sender;
  std::map<ServiceKey, OwedService> known;
  std::vector<Variant> variants;
  std::map<uint64_t, Cached> cache;
  std::optional<Job> waiting;
  bool hasChanged = false, compiling = false;
  Instant nextRemake;
  uint64_t uses = 0, generalCount = 0, specializedCount = 0;
};

} // namespace ds
