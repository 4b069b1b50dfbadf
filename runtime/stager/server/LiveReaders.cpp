#include "runtime/stager/server/LiveReaders.h"

#include "runtime/net/Sockets.h"

namespace ds {

void LiveReaders::show(const OutputId &id, ServiceStep shares,
                       std::vector<Outline> outlines, uint64_t heldBytes,
                       StagerEffects::Then<bool> then) {
  ServiceRef version = shares.service;
  writing.run(
      std::bind_front(&Storage::describe, &storage, std::move(shares),
                      std::move(outlines)),
      [=, this, then = std::move(then)](std::optional<Storage::InMemory> step) {
        if (step)
          step->sizeBytes += heldBytes;
        if (step && !hasEnded && reserve(step->sizeBytes))
          announce(version, {id, std::move(*step), version->readers}, then);
        else
          then(false);
      });
}

void LiveReaders::announce(const ServiceRef &version, Shown made,
                           const StagerEffects::Then<bool> &then) {
  note::Published summary = made.step.summary;
  writing.run([&storage = storage, version,
               summary] { return storage.noteHeld(*version, summary); },
              [this, made = std::move(made), step = summary.step,
               then](const Status &noted) mutable {
                if (noted) {
                  LiveService &service = services[made.id.service.name];
                  service.followers.add(step, made.readers);
                  service.shown[step] = std::move(made);
                  wake(service);
                } else {
                  usedBytes -= made.step.sizeBytes;
                }
                then(bool(noted));
              });
}

bool LiveReaders::reserve(uint64_t sizeBytes) {
  uint64_t wantedBytes = usedBytes + sizeBytes;
  std::vector<const Shown *> going;
  for (auto each = kept.begin(); each != kept.end() && wantedBytes > limitBytes;
       ++each)
    if (const Shown &old = *each->second;
        services.at(old.id.service.name).followers.mayGo(old.number())) {
      going.push_back(&old);
      wantedBytes -= old.step.sizeBytes;
    }
  if (wantedBytes > limitBytes)
    return false;
  for (const Shown *old : going)
    drop(*old);
  usedBytes += sizeBytes;
  return true;
}

void LiveReaders::drop(const Shown &step) {
  news.push_back({step.id});
  remove(services.at(step.id.service.name), step.number());
}

void LiveReaders::remove(LiveService &service, int64_t step) {
  service.followers.remove(step);
  if (auto gone = service.shown.extract(step)) {
    usedBytes -= gone.mapped().step.sizeBytes;
    kept.erase(gone.mapped().turn);
  }
}

void LiveReaders::notePublished(const note::Published &step) {
  auto service = services.find(step.service.name);
  if (service == services.end() || step.storedBytes == 0)
    return;
  ++service->second.filed;
  remove(service->second, step.step);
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
  std::shared_ptr<const std::vector<BlockRef>> blocks;
  if (auto lead = service.shown.find(request.step);
      lead != service.shown.end() && lead->second.step.results)
    blocks =
        std::make_shared<std::vector<BlockRef>>(*lead->second.step.results);
  else if (auto own = memory.find(request.service, request.step))
    blocks = {own, &own->blocks};
  else
    blocks = std::make_shared<std::vector<BlockRef>>();
  serving.run(
      [this, reader, blocks, request] {
        return outboxes.fill(reader, *blocks, request);
      },
      [this, reader](message::Cells cells) { peers.send(reader, cells); });
}

void LiveReaders::takeOver(const RunHistory &history) {
  for (const auto &[name, count] : history.followers) {
    services[name].seatsNoted = count;
    services[name].followers.addVacantSeats(count);
  }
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

std::vector<stager_group::Published> LiveReaders::advance(Instant now) {
  memory.advance();
  for (auto &[name, service] : services) {
    wake(service, now);
    if (hasEnded)
      continue;
    if (size_t seats = service.followers.seatCount();
        std::exchange(service.seatsNoted, seats) != seats)
      (void)storage.record(note::Followed{name, uint16_t(seats)});
    for (int64_t number : service.followers.takeFinished(now)) {
      Shown &step = service.shown.at(number);
      (void)storage.record(step.step.summary);
      if (step.readers > 0) {
        drop(step);
      } else {
        kept[step.turn = ++turns] = &step;
        news.push_back({.id = step.id, .isInMemory = true, .isRead = true});
      }
    }
  }
  return std::exchange(news, {});
}

std::vector<stager_group::Published> LiveReaders::end() {
  hasEnded = true;
  for (auto [turn, step] : std::map(kept))
    if (services.at(step->id.service.name).followers.mayGo(step->number()))
      drop(*step);
  return std::exchange(news, {});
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
