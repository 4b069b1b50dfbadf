#include "runtime/stager/server/LiveReaders.h"

#include "runtime/net/Sockets.h"

namespace ds {

void LiveReaders::hold(ServiceStep own,
                       StagerEffects::Then<std::optional<ServiceStep>> then) {
  copying.run(
      [this, own = std::move(own)]() mutable {
        return memory->copy(std::move(own));
      },
      [this, then = std::move(then)](std::optional<ServiceStep> copy) {
        if (copy)
          services[copy->service->key.name].blocks[copy->step] =
              std::make_shared<std::vector<BlockRef>>(copy->blocks);
        then(std::move(copy));
      });
}

void LiveReaders::letGo(const ServiceStep &held, bool mustKeep) {
  services[held.service->key.name].blocks.erase(held.step);
  if (mustKeep)
    writing.post([&storage = storage, held] { storage.keepInLog(held); });
}

void LiveReaders::show(const OutputId &id, ServiceStep shares,
                       std::vector<Outline> outlines,
                       StagerEffects::Then<bool> then) {
  uint32_t wanted = shares.service->readers;
  writing.run(
      [&storage = storage, memory = memory, id, shares = std::move(shares),
       outlines = std::move(outlines)]() mutable -> std::optional<Shown> {
        auto step = storage.describe(shares, std::move(outlines));
        auto share = step ? memory->reserve(step->sizeBytes) : nullptr;
        if (!share || !storage.noteHeld(*shares.service, step->summary))
          return std::nullopt;
        return Shown{id, std::move(*step), std::move(share)};
      },
      [this, wanted, then = std::move(then)](std::optional<Shown> made) {
        if (made) {
          LiveService &service = services[made->id.service.name];
          int64_t step = made->step.summary.step;
          service.shown[step] = std::move(*made);
          service.followers.add(step, wanted);
          wake(service);
        }
        then(made.has_value());
      });
}

void LiveReaders::notePublished(const note::Published &step) {
  auto service = services.find(step.service.name);
  if (service == services.end() || step.storedBytes == 0)
    return;
  ++service->second.filed;
  service->second.shown.erase(step.step);
  service->second.followers.remove(step.step);
  wake(service->second);
}

void LiveReaders::answer(PeerId follower, const LiveService &service) {
  std::optional<int64_t> step = service.followers.nextFor(follower);
  peers.send(follower,
             message::Held{step ? std::vector{*step} : std::vector<int64_t>(),
                           isEnding, service.filed});
}

void LiveReaders::wake(LiveService &service, Instant due) {
  std::erase_if(service.waiting, [&](const auto &each) {
    if (each.second <= due)
      answer(each.first, service);
    return each.second <= due;
  });
}

void LiveReaders::hear(PeerId reader, const message::Follow &request) {
  Instant now = Clock::now();
  LiveService &service = services[readers[reader].service = request.service];
  if (service.followers.follow(reader, request, now) || request.waitMs == 0)
    answer(reader, service);
  else
    service.waiting[reader] = now + Milliseconds(request.waitMs);
}

void LiveReaders::hear(PeerId reader, const message::Unfollow &) {
  services[readers[reader].service].followers.leave(reader,
                                                    /*saidGoodbye=*/true);
}

void LiveReaders::hear(PeerId reader, const message::ListHeld &request) {
  message::Held all;
  for (const auto &[step, unused] : services[request.service].shown)
    all.steps.push_back(step);
  peers.send(reader, all);
}

void LiveReaders::hear(PeerId reader, const message::OpenHeld &request) {
  LiveService &service = services[readers[reader].service = request.service];
  if (!service.shown.contains(request.step))
    return peers.send(reader, message::Described{});
  service.followers.open(reader, request.step);
  peers.send(reader, service.shown.at(request.step).step.described);
}

void LiveReaders::hear(PeerId reader, const message::CloseHeld &request) {
  services[readers[reader].service].followers.close(reader, request.step);
}

void LiveReaders::hear(PeerId reader, const message::WantOutbox &request) {
  readers.try_emplace(reader);
  serving.run(
      [this, reader, request,
       address =
           localAddress(peers.find(reader)->channel.descriptor()).address] {
        return outboxes.open(reader, request, address);
      },
      [this, reader](const Outboxes::Opened &opened) {
        Peer *peer = peers.find(reader);
        if (!peer)
          return;
        readers[reader].attached = opened.toAttach;
        peer->channel.send(message::encodeMessage(opened.answer),
                           opened.toAttach ? opened.toAttach->descriptor()
                                           : -1);
      });
}

void LiveReaders::hear(PeerId reader, const message::WantCells &request) {
  const LiveService &service = services[request.service];
  Blocks blocks = std::make_shared<std::vector<BlockRef>>();
  if (auto lead = service.shown.find(request.step);
      lead != service.shown.end() && lead->second.step.results)
    blocks =
        std::make_shared<std::vector<BlockRef>>(*lead->second.step.results);
  else if (service.blocks.contains(request.step))
    blocks = service.blocks.at(request.step);
  serving.run(
      [this, reader, blocks, request] {
        return outboxes.fill(reader, *blocks, request);
      },
      [this, reader](message::Cells cells) { peers.send(reader, cells); });
}

void LiveReaders::readerGone(PeerId reader) {
  auto gone = readers.extract(reader);
  if (!gone)
    return;
  LiveService &service = services[gone.mapped().service];
  service.followers.leave(reader, /*saidGoodbye=*/false);
  service.waiting.erase(reader);
  serving.post([this, reader] { outboxes.close(reader); });
}

std::vector<OutputId> LiveReaders::advance(Instant now) {
  std::vector<OutputId> finished;
  for (auto &[name, service] : services) {
    wake(service, now);
    if (hasEnded)
      continue;
    for (int64_t number : service.followers.takeFinished(now)) {
      Shown step = std::move(service.shown.extract(number).mapped());
      (void)storage.record(step.step.summary);
      finished.push_back(step.id);
    }
  }
  return finished;
}

bool LiveReaders::beginEnding(bool areStepsComing) {
  bool isNews = !std::exchange(isEnding, true), areBusy = false;
  for (auto &[name, service] : services) {
    if (isNews)
      wake(service);
    areBusy |= service.followers.areBusy(areStepsComing);
  }
  return areBusy;
}

} // namespace ds
