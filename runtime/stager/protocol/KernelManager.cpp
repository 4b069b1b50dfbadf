#include "runtime/stager/protocol/KernelManager.h"

#include "runtime/support/Checksum.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

/// Params that change every step must not keep a core compiling: after each
/// remade kernel, the compiler rests this many times as long as it worked.
constexpr int restFactor = 2;

/// A service's key stands for its source, which never changes.
struct Recipe {
  std::vector<message::TapShare> services;
  Layout layout;
  Target target;
  std::vector<ParamSet> folded;
  std::vector<Tuning> tunings;
  DS_WIRE(services, layout, target, folded, tunings)
};

} // namespace

void KernelManager::want(const ServiceRef &service, ParamSet params) {
  known[service->key] = {service, std::move(params)};
  hasChanged = true;
}

void KernelManager::subscribe(PeerId tap, const Target &target,
                              const message::WantKernel &request) {
  hasChanged = true;
  if (request.shares.empty()) {
    for (Variant &variant : variants)
      if (auto own = variant.subscribers.find(tap);
          own != variant.subscribers.end() &&
          variant.stream == request.stream && own->second.id == request.id)
        variant.subscribers.erase(own);
    return;
  }
  auto variant = std::ranges::find_if(variants, [&](const Variant &each) {
    return each.stream == request.stream && each.layout == request.layout &&
           each.target == target && each.shares == request.shares;
  });
  if (variant == variants.end())
    variant = variants.insert(
        variant, {request.stream, request.layout, target, request.shares});
  variant->subscribers[tap] = {request.id};
}

void KernelManager::unsubscribe(PeerId tap) {
  for (Variant &variant : variants)
    variant.subscribers.erase(tap);
  hasChanged = true;
}

void KernelManager::observe(PeerId tap, const Block &block) {
  // A raw block, or a small one, says nothing.
  if (std::ranges::none_of(block.parts, [](const Part &part) {
        return part.pattern.has_value();
      }))
    return;
  Tunings shown;
  std::vector<ServiceKey> services;
  for (const Part &part : block.parts) {
    if (!part.isRaw())
      services.push_back(part.service);
    if (Tuning own{part.pattern.value_or(Pattern::Sparse), part.sieve};
        own != Tuning())
      shown[part.service] = std::move(own);
  }
  for (Variant &variant : variants) {
    auto found = variant.subscribers.find(tap);
    if (variant.stream != block.stream || found == variant.subscribers.end() ||
        found->second.services != services)
      continue;
    Subscriber &subscriber = found->second;
    if (std::exchange(subscriber.shown, shown).value_or(shown) == shown)
      hasChanged |= std::exchange(subscriber.tunings, shown) != shown;
  }
}

KernelManager::Job
KernelManager::describeJob(const Variant &variant,
                           const std::vector<ServiceKey> *only,
                           const Tunings &seen, bool folds) const {
  Job job{.layout = variant.layout, .target = variant.target};
  std::vector<message::TapShare> keys;
  bool isTuned = false;
  // A GPU's driver would compile each new kernel while the application waits.
  folds &= gpuOf(variant.layout).empty();
  for (const message::TapShare &share : variant.shares) {
    const auto &[key, headOperators] = share;
    if (!known.contains(key) || (only && std::ranges::count(*only, key) == 0))
      continue;
    OwedService own = known.at(key);
    if (headOperators > 0) {
      if (headOperators >= own.service->facts.size() ||
          !hasOneRecordSet(variant.layout, own.service->program.group))
        continue;
      own = own.narrowedTo(own.service->head(headOperators));
    }
    keys.push_back(share);
    job.services.push_back(own.service);
    job.folded.push_back(folds ? own.params : ParamSet());
    job.tunings.push_back(seen.contains(key) ? seen.at(key) : Tuning());
    isTuned |= seen.contains(key);
  }
  if (std::ranges::all_of(job.folded, &ParamSet::empty))
    job.folded.clear();
  if (!isTuned)
    job.tunings.clear();
  job.hash = checksum(
      encode(Recipe{keys, job.layout, job.target, job.folded, job.tunings}));
  return job;
}

const FusedKernel *KernelManager::find(const Job &job) {
  auto found = cache.find(job.hash);
  if (found == cache.end())
    return nullptr;
  found->second.lastUsed = ++uses;
  return &found->second.kernel;
}

const KernelManager::Job *
KernelManager::supply(const Variant &variant, PeerId tap,
                      Subscriber &subscriber,
                      std::map<Tunings, Jobs> &described) {

  auto send = [&](const Job &job, const FusedKernel &kernel) {
    subscriber.lastServed = uses;
    // What the tap has will do, if a remake has failed.
    if (!job.isRemake() || kernel.failures.empty())
      sender(tap, {variant.stream, subscriber.id, !job.folded.empty(),
                   kernel.services, kernel.image, job.isRemake()});
  };
  const Tunings &seen = subscriber.tunings;
  Jobs &jobs = described[seen];
  if (jobs.first.hash == 0)
    jobs.first = describeJob(variant, nullptr, {}, /*folds=*/false);
  if (!subscriber.isAnswered) {
    const FusedKernel *kernel = find(jobs.first);
    if (!kernel)
      return &jobs.first;
    subscriber = {subscriber.id, true, kernel->services, jobs.first.hash};
    send(jobs.first, *kernel);
  }

  // A service that the first kernel could not take is not tried again.
  if (jobs.general.hash == 0) {
    jobs.general = describeJob(variant, &subscriber.services, seen, false);
    jobs.folded = describeJob(variant, &subscriber.services, seen, true);
    if (!jobs.general.isRemake())
      jobs.general = jobs.first;
  }
  auto isSupplied = [&](const Job &job, uint64_t &heldHash) {
    const FusedKernel *kernel = heldHash == job.hash ? nullptr : find(job);
    if (kernel) {
      send(job, *kernel);
      heldHash = job.hash;
    }
    return heldHash == job.hash;
  };
  if (!isSupplied(jobs.general, subscriber.generalHash))
    return &jobs.general;
  if (!jobs.folded.folded.empty() &&
      !isSupplied(jobs.folded, subscriber.foldedHash))
    return &jobs.folded;
  return nullptr;
}

std::optional<KernelManager::Job> KernelManager::nextJob(Instant now) {
  if (std::exchange(hasChanged, false)) {
    // A tap with no kernel comes first, then the one that has waited longest.
    std::pair<bool, uint64_t> best;
    waiting.reset();
    for (Variant &variant : variants) {
      std::map<Tunings, Jobs> described;
      for (auto &[tap, subscriber] : variant.subscribers) {
        const Job *job = supply(variant, tap, subscriber, described);
        if (!job)
          continue;
        std::pair place(job->isRemake(), subscriber.lastServed);
        if (!waiting || place < best) {
          waiting = *job;
          best = place;
        }
      }
    }
    freeUnused();
  }
  if (compiling || !waiting || (waiting->isRemake() && now < nextRemake))
    return std::nullopt;
  compiling = true;
  waiting->started = now;
  return std::exchange(waiting, std::nullopt);
}

void KernelManager::compiled(const Job &job, FusedKernel kernel, Instant now) {
  compiling = false;
  hasChanged = true;
  if (job.isRemake())
    nextRemake = now + restFactor * (now - job.started);
  (job.isRemake() ? specializedCount : generalCount) +=
      !kernel.services.empty();
  cache[job.hash] = {std::move(kernel), ++uses};
}

void KernelManager::freeUnused() {
  std::erase_if(variants, [](const Variant &variant) {
    return variant.subscribers.empty();
  });
  std::set<uint64_t> held;
  for (const Variant &variant : variants)
    for (const auto &[tap, subscriber] : variant.subscribers)
      held.insert({subscriber.generalHash, subscriber.foldedHash});
  std::map<uint64_t, uint64_t> spareByLastUse;
  for (const auto &[hash, cached] : cache)
    if (!held.contains(hash))
      spareByLastUse[cached.lastUsed] = hash;
  while (spareByLastUse.size() > spareKernels)
    cache.erase(spareByLastUse.extract(spareByLastUse.begin()).mapped());
}

} // namespace ds
