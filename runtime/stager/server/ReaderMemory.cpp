#include "runtime/stager/server/ReaderMemory.h"

#include "runtime/stager/server/HeldBlocks.h"
#include "runtime/support/Warnings.h"

#include <algorithm>

namespace ds {
namespace {

/// Smaller blocks are copied, since a process can map only so many.
constexpr uint64_t minBorrowedBytes = 4 << 20;

bool fitsOutbox(const Part &part) {
  return std::ranges::all_of(part.fields, [](const Field &field) {
    return field.recordBytes() <= message::outboxSlotBytes;
  });
}

BlockRef withOnly(const Part &part, Block block,
                  const std::shared_ptr<const void> &pin) {
  block.parts = {part};
  block.parts[0].memory =
      std::make_shared<std::pair<decltype(part.memory), decltype(part.memory)>>(
          part.memory, pin);
  return std::make_shared<Block>(std::move(block));
}

} // namespace

void ReaderMemory::hold(const OutputId &id, ServiceStep own,
                        StagerEffects::Then<std::optional<uint64_t>> then) {
  Loan &loan = loans[{id.stream, own.step}];
  loan.users.insert(id);
  unused.erase({id.stream, own.step});
  Share &share = shares[id];
  uint64_t sizeBytes = 0;
  bool fits = true;
  for (BlockRef &block : own.blocks) {
    const Part &part = *block->outputOf(*own.service);
    fits &= fitsOutbox(part);
    share.isMapped |= part.isMapped;
    share.cellBytes += paddedBytes(part);
    sizeBytes +=
        paddedBytes(part) + sizeof(Block) + sizeof(Part) + part.heapBytes();
    block = withOnly(part, *block, loan.pin);
  }
  byServiceAndStep[{id.service.name, own.step}] = id;
  share.own = std::make_shared<ServiceStep>(std::move(own));
  auto answer = [=, this, then = std::move(then)](bool isHeld) {
    if (!isHeld)
      forget(id, /*keepsLog=*/false);
    then(isHeld ? std::optional(sizeBytes) : std::nullopt);
  };
  // Its tap may have let it go for a log, which is deleted once it is shown.
  if (fits && share.isMapped)
    log(id, answer);
  else
    answer(fits);
}

void ReaderMemory::hear(const stager_group::Published &result) {
  const OutputId &id = result.id;
  Share &share = shares.at(id);
  if (result.isInMemory) {
    share.isShown = true;
    share.isRead = result.isRead;
    if (share.isRead)
      moving.post([this, id] { logs.forget(id); });
    return move(id);
  }
  // Its file could not be written, so recovery is to try again.
  bool keepsLog = result.mustKeep && share.isShown;
  if (keepsLog && (share.isRead || share.logging != Work::Done))
    log(id);
  forget(id, keepsLog);
}

void ReaderMemory::forget(const OutputId &id, bool keepsLog) {
  Share share = std::move(shares.extract(id).mapped());
  byServiceAndStep.erase({id.service.name, share.own->step});
  stopUsing({id.stream, share.own->step}, id);
  if (!keepsLog && share.logging != Work::NotBegun)
    moving.post([this, id] { logs.forget(id); });
}

std::shared_ptr<const ServiceStep>
ReaderMemory::find(const std::string &service, int64_t step) const {
  auto id = byServiceAndStep.find({service, step});
  return id == byServiceAndStep.end() ? nullptr : shares.at(id->second).own;
}

void ReaderMemory::release(FinishedBlock block) {
  auto found = loans.find({block.release.stream, block.step});
  if (found == loans.end())
    return peers.send(block.tap, block.release);
  Loan &loan = found->second;
  if (loan.hasFailed)
    return peers.disconnect(block.tap);
  loan.sizeBytes += block.sizeBytes;
  loan.blocks.push_back(std::move(block));
  if (loan.users.empty())
    return;
  recall(borrowings.add(loan.blocks.back()));
  for (const OutputId &id : std::set(loan.users))
    move(id);
}

void ReaderMemory::giveBack(PeerId tap) { recall(borrowings.takeAll(tap)); }

void ReaderMemory::logUnread(StagerEffects::Then<> then) {
  // Once one call has had to wait, no later one may overtake it.
  hasHadToWait |= !shares.empty();
  if (!hasHadToWait)
    return then();
  for (const auto &[id, share] : shares)
    if (share.isShown && !share.isRead && share.logging == Work::NotBegun)
      log(id);
  // The thread works in order.
  moving.run([] { return true; }, [then = std::move(then)](bool) { then(); });
}

void ReaderMemory::recall(const std::vector<StepId> &steps) {
  for (const StepId &step : steps)
    if (Loan &loan = loans.at(step); !std::exchange(loan.isDue, true))
      for (const OutputId &id : std::set(loan.users))
        move(id);
}

/// Starts whatever the share needs next on its way out of the taps.
void ReaderMemory::move(const OutputId &id) {
  auto found = shares.find(id);
  if (found == shares.end() || !found->second.isShown)
    return;
  Share &share = found->second;
  StepId step(id.stream, share.own->step);
  auto loan = loans.find(step);
  if (loan == loans.end() || !loan->second.users.contains(id))
    return;
  bool mustLeave = share.isRead || loan->second.isDue;
  if (mustLeave && !share.isRead && share.logging == Work::NotBegun)
    log(id);
  // A small part would keep all of a large block in memory.
  bool isWorthCopying =
      share.isMapped || 2 * share.cellBytes < loan->second.sizeBytes ||
      share.cellBytes < minBorrowedBytes * share.own->blocks.size();
  if ((mustLeave || isWorthCopying) && share.copying == Work::NotBegun)
    copy(id);
  if (share.copying == Work::Done &&
      (share.isRead || share.logging == Work::Done))
    stopUsing(step, id);
}

/// With the step's other unread shares, so that its last copy has them all.
void ReaderMemory::log(const OutputId &id,
                       const StagerEffects::Then<bool> &then) {
  std::map<OutputId, ServiceStep> outputs;
  std::vector<OutputId> ids;
  for (auto each = shares.lower_bound({id.stream, id.ordinal});
       each != shares.lower_bound({id.stream, id.ordinal + 1}); ++each)
    if (Share &share = each->second; each->first == id || !share.isRead) {
      share.logging = std::max(share.logging, Work::Begun);
      outputs.emplace(*ids.insert(ids.end(), each->first), *share.own);
    }
  moving.run(
      [this, outputs = std::move(outputs)] { return logs.append(outputs); },
      [this, ids, step = StepId(id.stream, shares.at(id).own->step),
       then](const Status &logged) {
        if (!logged)
          fail(step, logged.error());
        for (const OutputId &each : ids)
          if (logged && shares.contains(each)) {
            shares.at(each).logging = Work::Done;
            move(each);
          }
        then(bool(logged));
      });
}

void ReaderMemory::copy(const OutputId &id) {
  Share &share = shares.at(id);
  share.copying = Work::Begun;
  moving.run(
      [this, own = share.own] { return copyBlocks(own->blocks, buffers); },
      [this, id](Expected<std::vector<BlockRef>> copies) {
        if (!shares.contains(id))
          return;
        ServiceStep own = held(id);
        if (!copies)
          return fail({id.stream, own.step}, copies.error());
        own.blocks = std::move(*copies);
        shares.at(id).own = std::make_shared<ServiceStep>(std::move(own));
        shares.at(id).copying = Work::Done;
        move(id);
      });
}

/// Taps that are cut off log their blocks themselves, and take a new buffer.
void ReaderMemory::fail(const StepId &step, const Error &why) {
  report(why);
  auto loan = loans.find(step);
  if (loan == loans.end())
    return;
  loan->second.hasFailed = true;
  for (const FinishedBlock &block : loan->second.blocks)
    peers.disconnect(block.tap);
}

void ReaderMemory::stopUsing(const StepId &step, const OutputId &id) {
  if (auto loan = loans.find(step); loan != loans.end() &&
                                    loan->second.users.erase(id) > 0 &&
                                    loan->second.users.empty())
    unused.insert(step);
}

void ReaderMemory::advance() {
  std::erase_if(unused, [&](const StepId &step) {
    const Loan &loan = loans.at(step);
    if (loan.pin.use_count() > 1)
      return false;
    for (const FinishedBlock &block : loan.blocks) {
      borrowings.remove(block);
      peers.send(block.tap, block.release);
    }
    loans.erase(step);
    return true;
  });
}

} // namespace ds
