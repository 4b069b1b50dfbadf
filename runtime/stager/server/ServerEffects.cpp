// Carries out what StagerProtocol asks for, mostly on the other threads.
#include "runtime/stager/server/ServerImpl.h"

#include "runtime/plan/Lineage.h"
#include "runtime/store/write/StepShare.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

namespace ds {
namespace {

/// It follows the cause. The text has no step in it, so it is printed once.
Error adviceOnFailure(const std::string &service, const std::string &output) {
  return {"ds: error: THE SERVICE " + quote(service) +
              " IS FAILING, and its steps are not being stored\n"
              "  The job goes on, and keeps their blocks in logs, unfiltered.\n"
              "  To mend it now:       ds push " +
              output + " " + service +
              " OPERATOR... [--bind INPUT=FIELD]\n"
              "  For the missed steps: ds recover " +
              output +
              " -c ds.toml, after the job\n"
              "  To stop such a job:   ds run --strict",
          /*located=*/true};
}

} // namespace

void Server::send(PeerId id, const message::Message &outgoing) {
  peers.send(id, outgoing);
}

void Server::tell(uint32_t stager, stager_group::Message outgoing) {
  group.tell(stager, std::move(outgoing));
}

void Server::warn(const std::string &text) {
  runner.complain("", {"ds: warning: " + text, /*located=*/true});
}

void Server::disconnect(PeerId tap) { peers.disconnect(tap); }

Status Server::recordSwitch(note::Switched switched) {
  switched.unixMs = unixMilliseconds();
  for (const note::Change &change : switched.changes)
    if (change.wokenFrom == 0U && switched.plan &&
        switched.plan->earlierOutputs > 0)
      warn("the history of " + quote(change.planned.key.name) +
           " begins with this launch's first step; what was held before the "
           "restart is lost");
  return storage.record(switched, /*sync=*/!switched.changes.empty());
}

void Server::wantKernels(const ServiceRef &service, ParamSet params) {
  kernels.want(service, std::move(params));
}

void Server::measured(StepRecord record) {
  monitor.note(record);
  if (treeRank.isLead() && listener)
    mailbox.post(
        [this, record = std::move(record)] { control.observe(record); });
}

void Server::record(const note::Note &entry) { (void)storage.record(entry); }

void Server::retain(BlockRef block, bool inMemory,
                    Then<Expected<BlockRef>> then) {
  filtering.run([this, block = std::move(block),
                 inMemory] { return storage.retain(*block, inMemory); },
                std::move(then));
}

void Server::profile(BlockRef block, std::vector<OwedService> services,
                     Then<> then) {
  // Its outputs are held whole, and on top of `memory`.
  if (block->raw()->sizeBytes() > config.staging.memoryBytes / 4)
    services.clear();
  profiling.run([=, this] { return profileBlock(runner, *block, services); },
                [this, stream = block->stream, then](Profile taken) {
                  control.noteProfile(stream, std::move(taken));
                  then();
                });
}

void Server::pull(PeerId tap, const Block &block,
                  const message::Location &location, Allowed allowed,
                  Then<uint64_t> paused, Then<Expected<BlockRef>> then) {
  auto onLoop = [=, this](uint64_t landedBytes) {
    mailbox.post([=] { paused(landedBytes); });
  };
  fetcher.pull(tap, block, location, {allowed, onLoop}, std::move(then));
}

void Server::resume(PeerId tap, Allowed allowed) {
  fetcher.allow(tap, allowed);
}

bool Server::isDivisible(PeerId tap) const { return fetcher.usesFabric(tap); }

void Server::apply(BlockRef block, std::vector<OwedService> owed,
                   Then<Block> then) {
  filtering.run(
      [this, block = std::move(block), owed = std::move(owed)] {
        Block done = runner.apply(*block, owed);
        for (const OwedService &each : owed)
          if (const std::string &name = each.service->key.name;
              !done.outputOf(*each.service))
            runner.complain(name, adviceOnFailure(name, config.output));
        return done;
      },
      std::move(then));
}

void Server::log(BlockRef block, Then<Expected<BlockRef>> then) {
  writing.run([this, block = std::move(
                         block)] { return storage.log(*block, syncsLog); },
              std::move(then));
}

void Server::inherit(const std::string &stream, Replay::Output first,
                     Then<Inheritance> then) {
  specializing.run(
      [=, this] {
        chooseAncestors({config.output}, options.run, stream, first.step);
        return inheritanceOf({config.output}, options.run, began, stream,
                             first);
      },
      [then](Inheritance found) {
        std::ranges::for_each(found.diagnostics, printDiagnostic);
        then(std::move(found));
      });
}

void Server::outline(ServiceStep own, bool byRank,
                     Then<Expected<std::vector<Outline>>> then) {
  // Other stagers should not wait for this one's disk; nor a lone one's files
  // for another stream's operators.
  WorkerThread &thread = treeRank.isAlone() ? writing : filtering;
  thread.run(
      std::bind_front(&Storage::outline, &storage, std::move(own), byRank),
      std::move(then));
}

void Server::writeShare(ServiceStep own, WritePlan place,
                        Then<Expected<uint64_t>> then) {
  writing.run(std::bind_front(&Storage::writeShare, &storage, std::move(own),
                              std::move(place)),
              std::move(then));
}

void Server::specialize(const OutputId &id, ServiceStep shares, ParamSet latest,
                        Then<ParamSet> then) {
  int64_t step = shares.step;
  specializing.run(
      std::bind_front(&Storage::specialize, &storage, id, std::move(shares),
                      std::move(latest)),
      [this, id, step, then = std::move(then)](Specialization result) {
        for (const std::string &event : result.signals)
          events.fromService(event, id, step);
        then(std::move(result.params));
      });
}

void Server::layOut(const OutputId &id, ServiceStep shares,
                    std::vector<BlockRef> ownBlocks,
                    std::vector<Outline> outlines, bool byRank,
                    Then<Places> then) {
  writing.run(std::bind_front(&Storage::layOut, &storage, id, std::move(shares),
                              std::move(ownBlocks), std::move(outlines),
                              byRank),
              std::move(then));
}

void Server::conclude(const OutputId &id, int64_t step, Status written,
                      uint64_t ownFileBytes, Then<bool> then) {
  writing.run(
      [=, this] { return storage.conclude(id, step, written, ownFileBytes); },
      std::move(then));
}

void Server::closeLog(bool keep) {
  writing.post([this, keep] { storage.closeLog(keep); });
}

} // namespace ds
