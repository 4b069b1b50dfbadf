#include "runtime/tap/Tap.h"

#include "runtime/device/DeviceRun.h"
#include "runtime/jit/device/DeviceOutputs.h"
#include "runtime/jit/device/DevicePacking.h"
#include "runtime/journal/Launches.h"
#include "runtime/journal/StateFolder.h"
#include "runtime/model/Marshal.h"
#include "runtime/support/Cores.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr size_t maxUnheardSignals = 1024;
constexpr uint64_t smallBlockBytes = 32 << 20;
/// Of the buffer, for the records that a GPU keeps.
constexpr uint64_t leastRoomShare = 16;

/// A raw part comes last. Those of its fields that lie in a loan need no room.
BufferPool::Need needOf(const Block &block, const BlockInput &input,
                        const Loans &loans) {
  BufferPool::Need need{block.stream,
                        block.parts.front().isRaw(),
                        {},
                        loans.bytesOfBuffer(),
                        descriptionBytes(block)};
  need.columnBytes.reserve(input.fields.size());
  for (const Part &part : block.parts)
    for (size_t i = 0; i < part.fields.size(); ++i)
      need.columnBytes.push_back(
          part.isRaw() && loans.holderOf(input, i) ? 0 : part.columnBytes(i));
  return need;
}

/// The columns of kept records then share so much room, whatever their sizes.
void shareRoom(BufferPool::Need &need, const Block &block, const Kernel &kernel,
               uint64_t roomBytes) {
  std::vector<uint64_t *> sharers;
  need.reservedBytes = need.columnBytes;
  uint64_t *first = need.reservedBytes.data(), totalBytes = 0;
  for (size_t s = 0; s < block.parts.size();
       first += block.parts[s++].fields.size())
    if (!block.parts[s].isRaw() && keepsRecords(kernel.projection(s)))
      for (size_t i = 0; i < kernel.outputFields(s).size(); ++i)
        totalBytes += *sharers.emplace_back(first + i);
  for (uint64_t *reserved : sharers)
    if (totalBytes > roomBytes)
      *reserved =
          uint64_t(double(*reserved) / double(totalBytes) * double(roomBytes));
}

void placeIn(const BufferPool::Lease &lease, Block &block) {
  auto column = lease.columns.begin();
  for (Part &part : block.parts) {
    part.columns.assign(column, column + std::ssize(part.fields));
    part.memory = lease.slab.memory;
    column += std::ssize(part.fields);
  }
}

/// The same on all ranks of a launch, and as different from any other's as its
/// launcher allows.
std::string launchName() {
  std::string name = program_invocation_short_name;
  auto add = [&](const char *variable) {
    if (const char *value = std::getenv(variable))
      name += std::string(" ") + value;
  };
  std::ranges::for_each(batchJobVariables, add);
  add("PMIX_NAMESPACE");
  return name;
}

/// Only `ds run` sets these spellings, and it sets them together.
bool hasLostJobsFolder(const OutputFolder &output) {
  const char *folder = std::getenv("OMPI_DS_OUTPUT"),
             *run = std::getenv("OMPI_DS_RUN");
  return folder && run && output.root == folder &&
         !FolderAnchor(output, run).holds();
}

/// Packs the input into the last columns of the lease, which are `part`'s, but
/// for the fields that lie in loans.
void packRaw(const BlockInput &input, bool withGhosts,
             const BufferPool::Lease &lease, StreamPosition &stream,
             unsigned threads, Part &part) {
  Loans &loans = stream.loans;
  std::span columns = std::span(lease.columns).last(part.fields.size());
  part.checksums.resize(columns.size());
  std::vector<FieldToPack> copied;
  copied.reserve(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    if (loans.holderOf(input, i)) {
      part.columns[i] = input.inputs[i].patches[0];
      part.lacksChecksums = true;
      continue;
    }
    if (lease.fresh)
      prefault(columns[i], part.columnBytes(i));
    copied.push_back({i, {.withGhosts = withGhosts}, columns[i]});
  }
  std::optional<DeviceRun> run;
  if (stream.device)
    run.emplace(*stream.device);
  std::vector<uint64_t> checksums = packFields(
      {.block = &input, .threads = threads, .device = run ? &*run : nullptr},
      copied, lease.slab.memory);
  for (size_t i = 0; i < copied.size(); ++i)
    part.checksums[copied[i].field] = checksums[i];
}

} // namespace

Tap::Tap(Config config, int32_t rank, int32_t ranks)
    : config(std::move(config)), output{this->config.output}, rank(rank),
      ranks(ranks), writer(randomNumber()) {
  deviceBudget->limitBytes = this->config.tap.deviceMemoryBytes;
}

Status Tap::start() {
  if (config.tap.method == Method::Null)
    return {};
  if (hasLostJobsFolder(output))
    return Error{"the output folder " + quote(output.root.native()) +
                 " has been moved or removed since `ds run` began"};
  if (Status made = makeStateFolder(output); !made)
    return errorAt(config.outputOrigin, made.error().message);
  if (access(output.state().c_str(), W_OK) != 0)
    return errorAt(config.outputOrigin,
                   systemError("write to", output.root).message);

  configured = {config.file, ranks, launchName(), "", ownOrigin()};
  // $DS_RUN says nothing of another output folder than that of `ds run`.
  if (std::string named = jobVariable("DS_RUN");
      checkName("run", named) &&
      access(output.journal(named).c_str(), F_OK) == 0)
    configured.job = named;
  log.emplace(output, configured.job, rank, ranks, config.tap.rescue);
  if (config.tap.method == Method::Log)
    return log->append(configured, false);

  std::unique_lock lock(attachment);
  ContactWatch::Stamp tried;
  Expected<Link> started = joinRun(tried);
  if (started) {
    adopt(std::move(*started));
    return {};
  }
  if (Status noted = log->append(configured, false); !noted)
    return noted;
  // With no stager at all, every rank would say the same.
  if (rank == 0 || tried != ContactWatch::Stamp())
    warn("rank " + std::to_string(rank) +
         " writes to a log, for a stager or `ds recover` to finish: " +
         started.error().message +
         ". Until then NOTHING IS FILTERED, so the log takes as much room as "
         "all that is put");
  watch.begin(tried);
  return {};
}

Expected<StreamPosition> Tap::open(const std::string &stream) {
  if (Status named = checkStreamName(config, stream); !named)
    return named.error();
  std::shared_lock lock(attachment);
  std::optional<message::Opened> answer =
      link ? link->open(stream) : std::nullopt;
  if (answer && answer->mustLog)
    link->abandon(std::exchange(answer, std::nullopt)->refusal);
  if (answer && !answer->refusal.empty())
    return Error{answer->refusal};
  // Other threads may be opening streams too, and attach() is kept out.
  std::lock_guard opening(smallMutex);
  ResendQueue &resendQueue = resendQueues[stream] =
      answer ? ResendQueue(*answer) : ResendQueue();
  return StreamPosition{stream, &resendQueue, resendQueue.progress().lastStep,
                        std::make_unique<Devices>(deviceBudget)};
}

LastSteps Tap::lastStepsOf(const StreamPosition &stream) const {
  return stream.lastStep >= 0
             ? LastSteps{stream.lastStep, stream.lastStep}
             : findLastSteps(output, stream.name, config.restart);
}

std::shared_lock<std::shared_mutex> Tap::hold(StreamPosition &stream) {
  std::shared_lock lock(attachment);
  if (std::exchange(stream.lender, linksMade) != linksMade)
    stream.loans.disown();
  return lock;
}

Expected<std::byte *> Tap::lend(StreamPosition &stream, uint64_t sizeBytes) {
  std::shared_lock lock = hold(stream);
  return stream.loans.lend(link.get(), stream.name, sizeBytes,
                           config.tap.whenFull == WhenFull::Wait);
}

Status Tap::write(StreamPosition &stream, OpenStep &&step) {
  bool isUnread = step.usesDevice && config.tap.method == Method::Null;
  Expected<Device *> device = step.usesDevice && !isUnread
                                  ? stream.devices->beginStep(step.input)
                                  : nullptr;
  // Nothing has happened yet, so the step can be begun again.
  if (!device)
    return device.error();
  stream.device = config.tap.deviceMemoryBytes > 0 ? *device : nullptr;
  lastStep = stream.lastStep = step.step;
  Status kept =
      isUnread ? Status() : stream.lasting.exchange(step, *stream.devices);
  const BlockInput &input = step.input;
  stream.lastFields = input.fields.size();
  std::shared_lock lock = hold(stream);
  Block block{.stream = stream.name,
              .step = step.step,
              .ordinal = stream.resendQueue->extend(step.step),
              .rank = rank,
              .ranks = ranks,
              .writer = writer,
              .seen = input.records(),
              .inputBytes = input.ownedBytes(),
              .attributes = input.attributes};
  block.times.between =
      std::chrono::nanoseconds(stream.began -
                               stream.lastEnded.value_or(stream.began))
          .count();
  Status written = route(std::move(block), input, stream);
  stream.devices->endStep();
  stream.loans.takeBack(link.get());
  stream.lastEnded = Clock::now();
  Status stored = std::exchange(stream.windowsStored, {});
  return !written ? written : !stored ? stored : kept;
}

Status Tap::route(Block block, const BlockInput &input,
                  StreamPosition &stream) {
  if (config.tap.method == Method::Null)
    return {};
  ++blocks;
  if (!link) {
    bool withGhosts = mayReadGhosts(block.stream);
    storeWindows(block, stream);
    return writeToLog(std::move(block), input, withGhosts, stream);
  }
  Layout layout = input.layout();
  // A GPU that runs nothing has no say in the kernel, nor so in its rounding.
  for (size_t i = 0; !stream.device && i < layout.size(); ++i)
    layout[i].gpu.clear();
  // A small block costs less to copy whole than its kernel does to wait for. A
  // GPU's sums would then be rounded otherwise, depending on the timing.
  bool awaitsKernel = alwaysAwaitsKernel || stream.device ||
                      input.ownedBytes() >
                          std::min(smallBlockBytes, config.tap.bufferBytes / 8);
  TapWork work = link->claim(block.stream, layout, block.step, awaitsKernel);
  if (work.isIdle()) {
    storeWindows(block, stream);
    block.times.blocked = nanosecondsSince(stream.began);
    link->announce(std::move(block), message::Dropped{});
    return {};
  }
  // A cell's face may be a ghost of the staggered grid, even with no stencil.
  work.needsGhosts |= stream.loans.holdsAnyOf(input) ||
                      std::ranges::any_of(layout, [](const StridedField &each) {
                        return each.space.staggered != 0;
                      });
  for (const PlannedService &service : work.services)
    if (Status stored = windows.storeReplaced(service.key); !stored)
      stream.windowsStored = stored;
  if (work.kernel)
    if (std::optional<Status> offered = offer(block, input, work, stream))
      return *offered;
  storeWindows(block, stream);
  if (std::optional<Status> offered =
          offer(block, input, {.needsGhosts = work.needsGhosts}, stream))
    return *offered;
  return writeToLog(std::move(block), input, work.needsGhosts, stream);
}

void Tap::hint(Hint event) {
  if (std::shared_lock lock(attachment, std::try_to_lock);
      lock && link && link->reportsPhases())
    link->hint(event);
}

void Tap::signal(const std::string &event) {
  message::Signal signal{event, rank, ranks, lastStep};
  std::shared_lock lock(attachment);
  if (link && link->attached())
    return link->signal(std::move(signal));
  std::lock_guard keeping(smallMutex);
  if (unheardSignals.size() < maxUnheardSignals)
    unheardSignals.push_back(std::move(signal));
  if (config.tap.method == Method::Staging &&
      !std::exchange(hasLostASignal, true))
    warn("rank " + std::to_string(rank) + " has no stager to hear the event " +
         quote(event) + ", and keeps it for one");
}

std::optional<Expected<Plan>> Tap::settledPlan(const std::string &stream,
                                               const std::string &service) {
  std::shared_lock lock(attachment);
  if (!link)
    return std::nullopt;
  Expected<Plan> plan = link->settledPlan(stream, service);
  uint64_t asked = linksMade;
  if (plan || link->attached() || awaitedInVain == asked)
    return plan;
  if (relinked.wait_for(lock, config.tap.timeout,
                        [&] { return linksMade != asked; }))
    return link->settledPlan(stream, service);
  awaitedInVain = asked;
  return plan;
}

/// With no stager to say, any operator may.
bool Tap::mayReadGhosts(const std::string &stream) const {
  return config.tap.method != Method::Log || config.pipeline ||
         std::ranges::any_of(config.services, [&](const ServiceConfig &each) {
           return each.input == stream &&
                  (!each.operators.empty() || each.keepsGhosts);
         });
}

BufferPool::Need Tap::describeParts(Block &block, const BlockInput &input,
                                    const TapWork &work, const Loans &loans,
                                    uint64_t roomBytes) {
  uint64_t heldBytes = windows.sizeBytes() + tracks.sizeBytes();
  block.parts.clear();
  for (const PlannedService &service : work.services) {
    size_t place = block.parts.size();
    const Reduction &reduction = work.kernel->projection(place).reduction;
    Part part =
        describeOutput(*work.kernel, place, input, /*isHeld=*/false, roomBytes);
    part.service = service.key;
    if (reduction.isHeldInRank()) {
      heldBytes += windows.prepare(part);
      if (windows.willHold(service.key, *reduction.window, block))
        part = describeOutput(*work.kernel, place, input, /*isHeld=*/true,
                              roomBytes);
    }
    part.service = service.key;
    part.params = service.paramsInTap();
    part.headOperators = service.headOperators;
    part.maker = work.isRemade ? Maker::TapSpecialized : Maker::Tap;
    block.parts.push_back(std::move(part));
  }
  if (work.needsRaw)
    block.parts.push_back(input.describe(work.needsGhosts));
  BufferPool::Need need = needOf(block, input, loans);
  need.heldBytes = heldBytes;
  need.isInWindow = std::ranges::any_of(block.parts, &Part::isHeld);
  if (roomBytes != UINT64_MAX)
    shareRoom(need, block, *work.kernel, roomBytes);
  return need;
}

std::optional<Status> Tap::offer(Block block, const BlockInput &input,
                                 const TapWork &work, StreamPosition &stream) {
  Loans &loans = stream.loans;
  auto isHeld = [&](size_t i) {
    return work.kernel->projection(i).reduction.isHeldInRank();
  };
  bool waits = config.tap.whenFull == WhenFull::Wait;
  uint64_t roomBytes = UINT64_MAX;
  BufferPool::Need need = describeParts(block, input, work, loans, roomBytes);
  std::optional<BufferPool::Lease> lease = link->acquire(need, waits);
  // A GPU may hold far more than the buffer, and a log would take all of that.
  // So its kernel runs with what room there is.
  if (work.kernel && input.isOnGpu())
    for (uint64_t share = 2; !lease && share <= leastRoomShare; share *= 2) {
      roomBytes = config.tap.bufferBytes / share;
      need = describeParts(block, input, work, loans, roomBytes);
      lease = link->acquire(need, waits);
    }
  if (!lease) {
    if (work.kernel && stream.device && !link->couldEverHold(need))
      stream.device->warnOfCopies(
          rank, Device::Copied::Data,
          "its results need more room than the tap's 'buffer' has");
    if (work.kernel || !link->couldEverHold(need))
      return std::nullopt;
    // Slow readers are no reason to drop a block, as a slow stager is.
    bool mayBeReaders = link->recall([&](const std::string &name) {
      return std::ranges::any_of(config.services, [&](const auto &each) {
        return each.input == name && each.storesInMemory;
      });
    });
    if (mayBeReaders || config.tap.whenFull != WhenFull::Drop)
      return std::nullopt;
    drop(std::move(block));
    return Status();
  }

  placeIn(*lease, block);
  Instant start = Clock::now();
  PartialWriters writers;
  if (work.kernel &&
      (!filter(block, input, work, stream.device, roomBytes, writers) ||
       !stream.devices->readable())) {
    // The raw block's next holder meets the same fault, and reports it.
    link->giveBack(*lease);
    return std::nullopt;
  }
  block.times.kernel = work.kernel ? nanosecondsSince(start) : 0;
  start = Clock::now();
  std::vector<BufferPool::Lease> lent;
  if (Part &last = block.parts.back(); work.needsRaw) {
    packRaw(input, work.needsGhosts, *lease, stream, threads(), last);
    if (!stream.devices->readable()) {
      link->giveBack(*lease);
      return std::nullopt;
    }
    lent = loans.handOver(input);
    if (!lent.empty())
      last.memory = std::make_shared<std::pair<Mapping, decltype(lent)>>(
          lease->slab.memory, lent);
    // Nothing can damage a block on its way through shared memory.
    if (last.lacksChecksums && !link->sharesMemory())
      last.computeChecksums();
    block.times.raw = nanosecondsSince(start);
  }
  start = Clock::now();
  for (size_t i = 0; i < work.services.size(); ++i) {
    if (work.services[i].headOperators > 0)
      block.parts[i].params = work.services[i].params;
    if (Status held =
            isHeld(i) ? windows.exchange(work.kernel->projection(i).reduction,
                                         run, block, block.parts[i],
                                         writers[i]->directGrids())
                      : Status();
        !held)
      stream.windowsStored = held;
  }
  if (work.kernel) {
    storeWindows(block, stream);
    block.times.kernel += nanosecondsSince(start);
  }
  block.times.blocked = nanosecondsSince(stream.began);
  return link->offer(std::move(block), *lease, lent);
}

unsigned Tap::threads() const {
  return config.tap.threads ? config.tap.threads : ownThreads(ranks);
}

bool Tap::filter(Block &block, const BlockInput &input, const TapWork &work,
                 Device *device, uint64_t roomBytes,
                 PartialWriters &writers) const {
  KernelInput given{.step = block.step,
                    .rank = rank,
                    .block = &input,
                    .threads = threads(),
                    .tracks = &tracks,
                    // They go in the offer. The stager can select any number.
                    .mostArrivalBytes = Session::maxFrameBytes / 2,
                    .roomBytes = roomBytes};
  std::span parts = std::span(block.parts).first(work.services.size());
  std::vector<std::optional<Error>> faults =
      device ? writeOutputsOn(*device, *work.kernel, given, parts, writers)
             : writeOutputs(*work.kernel, given, parts, &writers);
  return std::ranges::none_of(faults, &std::optional<Error>::has_value);
}

/// A job that restarts from a checkpoint needs all that was summed before it.
void Tap::storeWindows(const Block &block, StreamPosition &stream) {
  if (Status stored = isCheckpoint(block.stream) ? windows.storeAll()
                                                 : windows.storeEnded(block);
      !stored)
    stream.windowsStored = stored;
}

void Tap::drop(Block block) {
  ++dropped;
  block.parts.clear();
  if (link)
    link->announce(std::move(block), message::Dropped{});
}

Status Tap::writeToLog(Block block, const BlockInput &input, bool withGhosts,
                       const StreamPosition &stream) {
  // Otherwise a kill could keep a checkpoint and lose what led up to it. A
  // failure shows at the next flush.
  if (link && (!link->attached() || isCheckpoint(block.stream)))
    (void)link->logHeldBlocks();
  Part &raw = block.parts.emplace_back(input.borrow(withGhosts));
  if (input.isOnGpu())
    raw.scattered = [&stream, read = raw.scattered](size_t field,
                                                    bool ownedOnly,
                                                    const PieceVisitor &visit) {
      return read(field, ownedOnly, [&](ByteSpan piece) {
        Status sound = stream.devices->readable();
        return sound ? visit(piece) : sound;
      });
    };
  raw.characterize(block.attributes);
  // A stager on another host sees only what has reached the file server.
  Expected<uint64_t> offset =
      log->append(block, link && link->attached() && !link->sameHost());
  if (!offset) {
    drop(std::move(block));
    return offset.error();
  }
  ++logged;
  block.parts.back().scattered = nullptr;
  block.times.blocked = nanosecondsSince(stream.began);
  if (link)
    link->announce(std::move(block),
                   message::InLog{log->path().filename(), *offset});
  return {};
}

bool Tap::isCheckpoint(const std::string &stream) const {
  return std::ranges::any_of(config.services, [&](const ServiceConfig &each) {
    return each.input == stream && each.keepLast > 0;
  });
}

bool Tap::syncs() const {
  return config.sync ||
         std::ranges::any_of(config.services, &ServiceConfig::sync);
}

Status Tap::flush() {
  std::shared_lock lock(attachment);
  Status held = windows.storeAll();
  if (link)
    if (Status stored = link->flush(); !stored)
      return stored;
  Status logged = log ? log->flush(syncs()) : Status();
  return logged ? held : logged;
}

Status Tap::finish() {
  watch.stop();
  Status flushed = flush();
  note::TapReport summary{.rank = rank,
                          .blocks = blocks,
                          .logged = logged + (link ? link->blocksLogged() : 0),
                          .dropped = dropped,
                          .blockedNs = blockedNs,
                          .writer = writer,
                          .finalized = true,
                          .launch = launchChecksum(configured),
                          .ranks = ranks,
                          .origin = configured.origin};
  bool told = link && link->sayGoodbye(summary);
  // If this fails, `ds run` only warns that blocks may be missing.
  if (!told && log)
    (void)log->append(summary, false);
  if (log)
    log->writeFooter();
  return flushed;
}

} // namespace ds
