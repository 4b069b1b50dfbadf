#include "runtime/exec/ServiceRunner.h"

#include "runtime/jit/Outputs.h"
#include "runtime/model/Paths.h"
#include "runtime/reduce/Bins.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <ctime>

namespace ds {
namespace {

constexpr size_t maxKernels = 256;
constexpr size_t maxMessagesPerService = 10;

struct KernelKey {
  std::vector<ServiceKey> services;
  Layout layout;
  std::vector<std::string> operators; ///< A head and a tail share their key.
  DS_WIRE(services, layout, operators)
};

double threadSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return double(now.tv_sec) + 1e-9 * double(now.tv_nsec);
}

bool hasDataIn(const BlockInput &input, const std::string &group) {
  for (size_t i = 0; i < input.fields.size(); ++i)
    if (!input.setOf(i).patches.empty() &&
        isWithin(parentOf(input.fields[i].name), group))
      return true;
  return false;
}

bool hasGroups(const BlockInput &input) {
  return std::ranges::any_of(input.fields, [](const Field &field) {
    return !groupOf(field.name).empty();
  });
}

Part newPart(const OwedService &owed, Part part = {}) {
  part.service = owed.service->key;
  part.params = owed.params;
  part.maker = Maker::Elsewhere;
  return part;
}

} // namespace

OwedService OwedService::narrowedTo(Service part) const {
  ParamSet own = part.params;
  overlay(own, params);
  return {std::make_shared<Service>(std::move(part)), std::move(own)};
}

BlockRef onlyFeatures(const Block &block, const Service &service) {
  const Part *output = block.outputOf(service);
  if (!output)
    return nullptr;
  return std::make_shared<Block>(
      Block{.rank = block.rank,
            .parts = {{.service = output->service,
                       .params = output->params,
                       .features = output->features}}});
}

void ServiceRunner::printOnce(const std::string &service,
                              const std::string &text) {
  std::lock_guard lock(mutex);
  std::set<std::string> &seen = printed[service];
  if (!printsNotes || seen.size() == maxMessagesPerService ||
      !seen.insert(text).second)
    return;
  printDiagnostic(text);
  if (seen.size() == maxMessagesPerService)
    printDiagnostic("ds: note: further messages " +
                    (service.empty() ? "of this kind"
                                     : "about the service " + quote(service)) +
                    " are not shown");
}

void ServiceRunner::complain(const std::string &service, const Error &error) {
  if (holdsComplaints) {
    complaint = complaint.value_or(error);
    return;
  }
  printOnce(service, error.located ? error.message
                                   : "ds: error: service " + quote(service) +
                                         ": " + error.message);
}

ServiceRunner::LoadedKernel
ServiceRunner::kernelFor(const std::vector<OwedService> &owed,
                         const Layout &layout) {
  KernelKey key{.layout = layout};
  std::vector<ServiceRef> services;
  for (const OwedService &each : owed) {
    key.services.push_back(each.service->key);
    services.push_back(each.service);
    for (const OperatorSource &source : each.service->program.operators)
      key.operators.push_back(source.name);
  }
  Bytes name = encode(key);
  if (std::lock_guard lock(mutex); kernels.contains(name))
    return kernels[name];

  FusedKernel fused = compiler.fuse(services, layout, hostTarget());
  LoadedKernel loaded{.failures = std::move(fused.failures)};
  if (!fused.services.empty()) {
    if (Expected<std::shared_ptr<const Kernel>> code =
            Kernel::load(fused.image)) {
      loaded.services = fused.services;
      loaded.code = *code;
    } else {
      for (const ServiceKey &service : fused.services)
        loaded.failures.emplace(service, code.error());
    }
  }
  std::lock_guard lock(mutex);
  if (kernels.size() == maxKernels)
    kernels.clear();
  return kernels[name] = loaded;
}

std::optional<ServiceRunner::Trial>
ServiceRunner::tryOut(const Block &block, const BlockInput &input,
                      const OwedService &owed) {
  LoadedKernel kernel = kernelFor({owed}, input.layout());
  if (!kernel.code)
    return std::nullopt;
  Trial trial{newPart(owed, describeOutput(*kernel.code, 0, input))};
  if (!allocateColumns(trial.output))
    return std::nullopt;
  // Only the second run finds its pages in memory, as a tap's kernel does.
  for (int run = 0; run < 2; ++run) {
    double start = threadSeconds();
    if (writeOutputs(*kernel.code,
                     {.step = block.step,
                      .rank = block.rank,
                      .block = &input,
                      .tracks = &tracks},
                     std::span(&trial.output, 1))[0])
      return std::nullopt;
    trial.processorSeconds = threadSeconds() - start;
  }
  return trial;
}

void ServiceRunner::finishChain(Block &block, const OwedService &owed) {
  const Part head = *block.headOf(*owed.service);
  OwedService tail = owed.narrowedTo(owed.service->tail(head.headOperators));
  std::optional<ColumnSpill> spill;
  if (head.isMapped)
    spill.emplace(scratch).sweepBehind(head);
  for (Part &part : makeParts(block, BlockInput(head, block.attributes), {tail},
                              spill ? &*spill : nullptr)) {
    part.params = head.params;
    part.features = head.features;
    FieldChanges changes = *part.changes;
    // What the head made has none of the input's attributes left to check.
    std::erase_if(changes.read, [&](const std::string &name) {
      return std::ranges::count(head.changes->made, name) > 0;
    });
    const FieldChanges later = changes;
    changes.add(*head.changes);
    for (const FieldChanges *half : {&later, &*head.changes})
      std::erase_if(changes.converted, [&](const std::string &name) {
        return std::ranges::count(half->made, name) >
               std::ranges::count(half->converted, name);
      });
    std::erase_if(changes.made,
                  [&](const std::string &name) { return !part.find(name); });
    part.changes = std::move(changes);
    part.recordsLeftOut = head.recordsLeftOut;
    block.parts.push_back(std::move(part));
  }
}

Block ServiceRunner::apply(Block block, const std::vector<OwedService> &all) {
  std::vector<OwedService> owed;
  for (const OwedService &each : all)
    if (block.headOf(*each.service))
      finishChain(block, each);
    else
      owed.push_back(each);
  if (!block.raw() || owed.empty()) {
    for (const OwedService &each : owed)
      complain(each.service->key.name,
               {block.describe() + ", was filtered for another version"});
    return block;
  }
  // What is made of a mapped block may be as large, and so is kept likewise.
  std::optional<ColumnSpill> spill;
  if (block.raw()->isMapped)
    spill.emplace(scratch).sweepBehind(*block.raw());
  for (Part &part : makeParts(block, BlockInput(*block.raw(), block.attributes),
                              owed, spill ? &*spill : nullptr))
    block.parts.push_back(std::move(part));
  return block;
}

std::vector<Part> ServiceRunner::makeParts(const Block &block,
                                           const BlockInput &input,
                                           const std::vector<OwedService> &owed,
                                           ColumnSpill *spill) {
  LoadedKernel kernel;
  if (!input.fields.empty() && !owed.empty())
    kernel = kernelFor(owed, input.layout());

  std::vector<Part> made, parts;
  for (const OwedService &each : owed) {
    const ServiceKey &key = each.service->key;
    if (std::ranges::count(kernel.services, key) == 0) {
      // A rank with no data need not put the fields that operators read.
      if (const std::string &group = each.service->program.group;
          !hasDataIn(input, group)) {
        Part &empty = made.emplace_back(newPart(each));
        empty.recordsLeftOut = input.records();
        if (input.ownedBytes() > 0 && !input.hasGroup(group))
          empty.lacksGroup = describeMissingGroup(group, input.fields);
      } else {
        complain(key.name, kernel.failures.at(key));
        printOnce(key.name,
                  "ds: note: the service " + quote(key.name) +
                      " cannot run on " + quote(block.stream) +
                      (block.ranks > 1 && hasGroups(input)
                           ? "; a rank that has no records of a group should "
                             "put its fields with a count of 0"
                           : ""));
      }
      continue;
    }
    Part part =
        newPart(each, describeOutput(*kernel.code, parts.size(), input));
    if (auto columns =
            spill ? spill->allocateColumns(part) : allocateColumns(part);
        !columns) {
      complain(key.name, columns.error());
      return made;
    }
    parts.push_back(std::move(part));
  }
  if (parts.empty())
    return made;

  std::vector<std::optional<Error>> errors =
      writeOutputs(*kernel.code,
                   {.step = block.step,
                    .rank = block.rank,
                    .block = &input,
                    .progress = spill ? spill->progress() : Progress(),
                    .tracks = &tracks},
                   parts);
  for (size_t s = 0; s < parts.size(); ++s) {
    if (Status sealed = spill && !errors[s] ? spill->seal(parts[s]) : Status();
        !sealed)
      errors[s] = sealed.error();
    if (errors[s])
      complain(parts[s].service.name, *errors[s]);
    else
      made.push_back(std::move(parts[s]));
  }
  return made;
}

void ServiceRunner::applyTo(Block &block, const BlockInput &input,
                            const std::vector<OwedService> &owed,
                            ColumnSpill *spill) {
  block.seen = input.records();
  block.inputBytes = input.ownedBytes();
  block.attributes = input.attributes;
  block.parts = makeParts(block, input, owed, spill);
  // The output of a service that stores it whole is looked for as the raw part.
  for (Part &part : block.parts)
    for (const OwedService &each : owed)
      if (each.service->key == part.service && each.service->storesWhole())
        part.service = {};
}

Status ServiceRunner::check(const ServiceRef &service, const Layout &layout) {
  LoadedKernel kernel = kernelFor({{service}}, layout);
  if (kernel.failures.empty())
    return {};
  // The compiler may only have timed out, and the caller ask again.
  std::lock_guard lock(mutex);
  std::erase_if(kernels, [](const auto &each) { return !each.second.code; });
  return kernel.failures.begin()->second;
}

Expected<std::shared_ptr<const Specializer>>
ServiceRunner::specializerFor(const Service &service) {
  if (std::lock_guard lock(mutex); specializers.contains(service.key))
    return specializers[service.key];
  Expected<Bytes> image = compiler.specializer(service.program);
  auto loaded = image ? Specializer::load(*image) : image.error();
  if (loaded) {
    std::lock_guard lock(mutex);
    specializers[service.key] = *loaded;
  }
  return loaded;
}

Status ServiceRunner::prepare(const Service &service) {
  if (service.program.operators.empty())
    return {};
  auto specializer = specializerFor(service);
  if (!specializer)
    return specializer.error();
  Expected<FeatureSet> features = (*specializer)->emptyFeatures(service.params);
  return features ? Status() : features.error();
}

Expected<FeatureSet> ServiceRunner::mergedFeatures(const ServiceStep &step) {
  Expected<FeatureSet> features = mergeAll(step);
  if (features && step.service->program.reduction.track)
    features->pop_back();
  return features;
}

Expected<FeatureSet> ServiceRunner::mergeAll(const ServiceStep &step) {
  const ServiceProgram &program = step.service->program;
  if (program.operators.empty() && !program.reduction.track)
    return FeatureSet();
  auto specializer = specializerFor(*step.service);
  if (!specializer)
    return specializer.error();
  Expected<FeatureSet> empty = (*specializer)->emptyFeatures(step.params);
  if (!empty)
    return empty;
  if (program.reduction.track)
    empty->push_back(arrivalsFeature());
  std::vector<const FeatureSet *> byRank;
  for (const BlockRef &block : step.blocks) {
    const Part &part = *block->outputOf(*step.service);
    byRank.resize(block->rank + 1);
    if (!part.features.empty())
      byRank.back() = &part.features;
  }
  return mergeFeatures(*empty, byRank);
}

Specialization ServiceRunner::specialize(const ServiceStep &step,
                                         const ParamSet &latest) {
  if (step.blocks.empty()) {
    Specialization same{latest};
    overlay(same.params, {TrackState{TrackState::in(latest).link}.asParam()});
    return same;
  }
  const Service &service = *step.service;
  Expected<FeatureSet> features = mergeAll(step);
  if (!service.program.reduction.track)
    return runSpecializers(step, latest, features);
  Arrivals arrivals;
  if (features) {
    arrivals = std::move(features->back().elements.at(0).arrivals);
    features->pop_back();
  }
  TrackState state = TrackState::in(latest);
  Specialization result = state.awaitsArrivals && features
                              ? Specialization{latest}
                              : runSpecializers(step, latest, features);
  state.awaitsArrivals = areProvisional(step.params);
  if (state.awaitsArrivals)
    arrivals = {};
  if (Expected<uint64_t> link =
          tracks.add(service.key.name, state.link, arrivals, service.sync))
    state.link = *link;
  else
    complain(service.key.name,
             {"the records that step " + std::to_string(step.step) +
              " has selected will not be tracked: " + link.error().message});
  overlay(result.params, {state.asParam()});
  return result;
}

Specialization
ServiceRunner::runSpecializers(const ServiceStep &step, const ParamSet &latest,
                               const Expected<FeatureSet> &features) {
  const Service &service = *step.service;
  Expected<Specialization> result =
      features
          ? (*specializerFor(service))->specialize(latest, *features, step.step)
          : features.error();
  if (!result) {
    complain(service.key.name, result.error());
    printOnce(service.key.name, "ds: note: the service " +
                                    quote(service.key.name) +
                                    " goes on with the params that it had");
    return {confirmed(latest)};
  }
  // A step that had no bins would yield no features to mend them from.
  const Reduction &reduction = service.program.reduction;
  if (Status bounded = checkBounds(reduction, result->params); !bounded) {
    for (std::string name : reduction.params()) {
      takeComponent(name);
      if (Expected<const Param *> old = findParam(latest, name))
        overlay(result->params, {**old});
    }
    result->warnings.push_back(
        "ds: warning: the service " + quote(service.key.name) +
        " keeps the bounds that its bins had, since `specialize` has given "
        "them a range that is empty or not finite");
  }
  for (const std::string &warning : result->warnings)
    printOnce(service.key.name, warning);
  result->params = confirmed(std::move(result->params));
  return std::move(*result);
}

} // namespace ds
