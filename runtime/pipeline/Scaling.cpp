#include "runtime/pipeline/Scaling.h"

#include "runtime/support/Text.h"

namespace ds {
namespace {

using Shares = std::map<std::string, ledger::Share>;

std::string takeOffline(const Graph &graph, Shares &shares,
                        const std::string &name) {
  std::vector<std::string> names;
  for (const Stage &stage : graph.stages)
    if (stage.name() == name || graph.dependsOn(stage, name)) {
      shares[stage.name()] = {};
      names.push_back(quote(stage.name()));
    }
  return join(names) + (names.size() == 1 ? " goes" : " go") + " offline";
}

Expected<std::string> takeFromDonor(const Graph &graph, Shares &shares,
                                    const StageRequest &request,
                                    uint32_t spares, uint32_t lacking) {
  if (request.donor.empty())
    return Error{quote(request.stage) + " would need " +
                 std::to_string(spares + lacking) + " more, and the pool has " +
                 plural(spares, "spare worker") +
                 "; name a stage to take the rest from with --from"};
  const Stage *donor = graph.find(request.donor);
  if (!donor || request.donor == request.stage)
    return Error{"--from needs another stage, and " + quote(request.donor) +
                 " is none"};
  uint32_t &workers = shares[request.donor].workers;
  if (workers < lacking + donor->container.fewestWorkers)
    return Error{quote(request.donor) + " has " + plural(workers, "worker") +
                 " and must keep " +
                 std::to_string(donor->container.fewestWorkers) +
                 ", so it cannot give " + std::to_string(lacking)};
  workers -= lacking;
  return ", with " + std::to_string(lacking) + " from " + quote(request.donor);
}

/// The manager may have given away what a stage had before it went offline.
std::string takeFromManaged(const Graph &graph, Shares &shares,
                            uint32_t &lacking) {
  std::string donors;
  for (const Stage &stage : graph.stages) {
    ledger::Share &share = shares[stage.name()];
    uint32_t surplus =
        share.workers - std::min(share.workers, stage.container.fewestWorkers);
    if (uint32_t taken = share.isPinned ? 0 : std::min(surplus, lacking)) {
      share.workers -= taken;
      lacking -= taken;
      donors +=
          ", with " + std::to_string(taken) + " from " + quote(stage.name());
    }
  }
  return donors;
}

} // namespace

Expected<ledger::Traded> tradeByHand(const Graph &graph, Shares shares,
                                     const StageRequest &request) {
  const Stage &stage = *graph.find(request.stage);
  const Container &container = stage.container;
  std::string name = quote(stage.name());
  ledger::Share &share = shares[stage.name()];
  uint32_t wanted = request.workers;
  bool pins = request.kind == StageRequest::Kind::Scale;
  if (!pins)
    wanted = std::max(share.workers, container.fewestWorkers);
  if (wanted == 0) {
    std::string why = takeOffline(graph, shares, stage.name());
    return ledger::Traded{shares, why};
  }
  if (wanted < container.fewestWorkers)
    return Error{name + " needs at least " +
                 plural(container.fewestWorkers, "worker") +
                 "; 0 takes it offline"};
  if (wanted > container.mostWorkers)
    return Error{name + " can have at most " +
                 plural(container.mostWorkers, "worker")};
  uint32_t spares = graph.pool.workers;
  for (const auto &[other, each] : shares) {
    spares -= std::min(spares, each.workers);
    if (each.workers == 0 && graph.dependsOn(stage, other))
      return Error{name + " depends on " + quote(other) +
                   ", which is offline; scale that first"};
  }
  uint32_t lacking = wanted - std::min(wanted, share.workers + spares);
  Expected<std::string> source = !pins && request.donor.empty()
                                     ? takeFromManaged(graph, shares, lacking)
                                     : "";
  if (lacking > 0)
    source = takeFromDonor(graph, shares, request, spares, lacking);
  if (!source)
    return source.error();
  share = {wanted, pins};
  return ledger::Traded{shares, name + " has " + plural(wanted, "worker") +
                                    *source +
                                    (pins ? "" : ", and is managed again")};
}

} // namespace ds
