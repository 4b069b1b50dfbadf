#include "runtime/stager/KernelManager.h"

#include <algorithm>

namespace ds {
namespace {

/// Params that change every step must not keep a core compiling: after each
/// specialized kernel, the compiler rests this many times as long as it worked.
constexpr int restFactor = 2;

} // namespace

void KernelManager::deliver(PeerId tap, uint64_t layoutId,
                            std::optional<message::KernelReady> kernel) {
  if (!kernel)
    return;
  kernel->layoutId = layoutId;
  effects.send(tap, std::move(*kernel));
}

void KernelManager::subscribe(PeerId tap, const Target &target,
                              const message::NewLayout &request) {
  if (!wanted.contains(request.stream))
    return;
  auto variant = std::ranges::find_if(variants, [&](const Variant &each) {
    return each.stream == request.stream && each.layout == request.layout &&
           each.target == target;
  });
  if (variant == variants.end())
    variant =
        variants.insert(variant, {request.stream, request.layout, target});
  variant->layoutIds[tap] = request.layoutId;
  deliver(tap, request.layoutId, variant->general);
  deliver(tap, request.layoutId, variant->specialized);
}

void KernelManager::unsubscribe(PeerId tap) {
  for (Variant &variant : variants)
    variant.layoutIds.erase(tap);
}

std::vector<Layout> KernelManager::layoutsOf(const std::string &stream) const {
  std::vector<Layout> layouts;
  for (const Variant &variant : variants)
    if (variant.stream == stream &&
        std::ranges::count(layouts, variant.layout) == 0)
      layouts.push_back(variant.layout);
  return layouts;
}

KernelManager::Job KernelManager::describeJob(size_t index, bool specialized,
                                              Instant now) const {
  const Variant &variant = variants[index];
  const TapServices &all = wanted.at(variant.stream);
  Job job{index, all.edition, {}, variant.layout, variant.target, {}, now};
  for (size_t i = 0; i < all.services.size(); ++i) {
    // A service that the general kernel could not take is not tried again.
    if (specialized && std::ranges::count(variant.general->services,
                                          all.services[i]->key) == 0)
      continue;
    job.services.push_back(all.services[i]);
    if (specialized)
      job.folded.push_back(all.params[i]);
  }
  return job;
}

std::optional<KernelManager::Job> KernelManager::nextJob(Instant now) {
  if (compiling)
    return std::nullopt;
  std::optional<Job> chosen;
  for (size_t i = 0; i < variants.size(); ++i) {
    const Variant &variant = variants[i];
    if (variant.layoutIds.empty())
      continue;
    if (!variant.general ||
        variant.general->edition != wanted.at(variant.stream).edition) {
      chosen = describeJob(i, /*specialized=*/false, now);
      break;
    }
    if (now < nextSpecialization ||
        (chosen &&
         variants[chosen->variant].lastSpecialized <= variant.lastSpecialized))
      continue;
    Job job = describeJob(i, /*specialized=*/true, now);
    if (job.folded != variant.folded &&
        !std::ranges::all_of(job.folded, &ParamSet::empty))
      chosen = std::move(job);
  }
  compiling = chosen.has_value();
  return chosen;
}

void KernelManager::compiled(const Job &job, FusedKernel kernel, Instant now) {
  compiling = false;
  Variant &variant = variants[job.variant];
  bool specialized = !job.folded.empty();
  variant.folded = job.folded;
  variant.specialized.reset();
  if (specialized) {
    variant.lastSpecialized = now;
    nextSpecialization = now + restFactor * (now - job.started);
    if (!kernel.failures.empty())
      return;
  }
  (specialized ? specializedCount : generalCount) += !kernel.services.empty();
  std::optional<message::KernelReady> &slot =
      specialized ? variant.specialized : variant.general;
  slot = {variant.stream,
          0,
          job.edition,
          specialized,
          std::move(kernel.services),
          std::move(kernel.image)};
  for (auto [tap, layoutId] : variant.layoutIds)
    deliver(tap, layoutId, slot);
}

} // namespace ds
