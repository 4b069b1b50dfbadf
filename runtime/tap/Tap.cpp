#include "runtime/tap/Tap.h"

#include "runtime/format/Marshal.h"
#include "runtime/format/Report.h"
#include "runtime/format/Text.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>

namespace ds {
namespace {

void addColumns(BufferPool::Need &need, const std::vector<Field> &fields,
                uint64_t count) {
  for (const Field &field : fields)
    need.columnBytes.push_back(count * field.recordBytes());
}

/// The same on all ranks of a launch, and as different from any other's as its
/// launcher allows.
std::string launchName() {
  std::string name = program_invocation_short_name;
  for (const char *variable :
       {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PMIX_NAMESPACE"})
    if (const char *value = std::getenv(variable))
      name += std::string(" ") + value;
  return name;
}

/// One call faults pages in for about half of what the faults cost one by one.
/// Kernels before Linux 5.14 refuse, and take the faults.
void prefault(std::byte *column, uint64_t sizeBytes) {
  uintptr_t skipBytes =
      reinterpret_cast<uintptr_t>(column) % sysconf(_SC_PAGESIZE);
  madvise(column - skipBytes, sizeBytes + skipBytes, MADV_POPULATE_WRITE);
}

/// Packs the step's arrays into the last columns of the lease.
Part packRaw(const OpenStep &step, const BufferPool::Lease &lease) {
  Part part = step.rawPart();
  part.strides.clear();
  part.memory = lease.slab.memory;
  std::span columns = std::span(lease.columns).last(part.fields.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    if (lease.fresh)
      prefault(columns[i], part.columnBytes(i));
    part.checksums.push_back(
        packColumn(step.layout[i], step.fields[i], step.count, columns[i]));
    part.columns[i] = columns[i];
  }
  return part;
}

} // namespace

Tap::Tap(Config config, int32_t rank, int32_t ranks)
    : config(std::move(config)), output{this->config.output}, rank(rank),
      ranks(ranks), writer(randomNumber()) {}

Status Tap::start() {
  if (config.tap.method == Method::Null)
    return {};
  if (Status made = makeFolders(output.state()); !made)
    return errorAt(config.outputOrigin, made.error().message);
  if (access(output.state().c_str(), W_OK) != 0)
    return errorAt(config.outputOrigin,
                   systemError("write to", output.root).message);

  // $DS_RUN says nothing of another output folder than that of `ds run`.
  if (std::string named = jobVariable("DS_RUN");
      checkName("run", named) &&
      access(output.journal(named).c_str(), F_OK) == 0)
    run = named;
  Expected<StagerConnection> connection = Error{};
  if (config.tap.method == Method::Staging)
    connection = connectToStager(output, config.tap.timeout);
  if (connection)
    run = connection->run;
  log.emplace(output.newLog(run, "rank-" + std::to_string(rank)));
  if (run.empty())
    if (Status noted = log->append(
            note::Configured{config.file, ranks, launchName()}, false);
        !noted)
      return noted;
  if (config.tap.method == Method::Log)
    return {};

  auto started =
      connection
          ? StagerLink::start(std::move(*connection), config,
                              {.rank = rank, .ranks = ranks, .writer = writer},
                              *log)
          : connection.error();
  if (started)
    link = std::move(*started);
  // With no stager at all, every rank would say the same.
  else if (rank == 0 || access(output.contact().c_str(), F_OK) == 0)
    warn("rank " + std::to_string(rank) +
         " writes to a log, for `ds recover` to finish: " +
         started.error().message);
  return {};
}

Expected<StreamPosition> Tap::open(const std::string &stream) {
  if (Status named = checkStreamName(config, stream); !named)
    return named.error();
  std::optional<message::Opened> answer =
      link ? link->open(stream) : std::nullopt;
  if (!answer)
    return StreamPosition{stream};
  if (!answer->refusal.empty())
    return Error{answer->refusal};
  return StreamPosition{stream, answer->nextOrdinal, answer->lastStep};
}

Status Tap::write(StreamPosition &stream, const OpenStep &step) {
  stream.lastStep = step.step;
  if (config.tap.method == Method::Null)
    return {};
  ++blocks;
  Block block{.stream = stream.name,
              .step = step.step,
              .ordinal = stream.nextOrdinal++,
              .rank = rank,
              .ranks = ranks,
              .writer = writer,
              .seen = step.count,
              .attributes = step.attributes};
  for (const StridedField &each : step.layout)
    block.inputBytes += step.count * each.field.recordBytes();
  if (!link)
    return writeToLog(std::move(block), step);

  if (TapWork work = link->claim(stream.name, step.layout); work.kernel)
    if (std::optional<Status> offered = offerFiltered(block, step, work))
      return *offered;
  if (std::optional<Status> offered = offerRaw(block, step))
    return *offered;
  return writeToLog(std::move(block), step);
}

std::optional<Status> Tap::offerFiltered(Block block, const OpenStep &step,
                                         const TapWork &work) {
  const Kernel &kernel = *work.kernel;
  BufferPool::Need need{.stream = block.stream};
  for (size_t s = 0; s < work.services.size(); ++s)
    addColumns(need, kernel.outputFields(s), kernel.maxKept(s, step.count));
  if (work.needsRaw)
    addColumns(need, step.rawPart().fields, step.count);
  std::optional<BufferPool::Lease> lease =
      link->acquire(need, config.tap.whenFull == WhenFull::Wait);
  if (!lease)
    return std::nullopt;

  std::vector<ServiceCall> calls;
  auto column = lease->columns.begin();
  for (size_t s = 0; s < work.services.size(); ++s) {
    auto first =
        std::exchange(column, column + std::ssize(kernel.outputFields(s)));
    calls.push_back({&work.services[s].params, {first, column}});
  }
  std::vector<ServiceResult> results = kernel.run(
      {step.fields, step.count, step.attributes, step.step, rank}, calls);

  for (size_t s = 0; s < results.size(); ++s) {
    // The raw block's next holder meets the same fault, and reports it.
    if (results[s].fault) {
      link->giveBack(*lease);
      return std::nullopt;
    }
    block.parts.push_back(
        {.service = work.services[s].key,
         .fields = kernel.outputFields(s),
         .count = results[s].kept,
         .checksums = std::move(results[s].checksums),
         .params = work.services[s].params,
         .features = std::move(results[s].features),
         .maker = work.specialized ? Maker::TapSpecialized : Maker::Tap,
         .columns = {calls[s].columns.begin(), calls[s].columns.end()},
         .memory = lease->slab.memory});
  }
  if (work.needsRaw)
    block.parts.push_back(packRaw(step, *lease));
  return link->offer(std::move(block), *lease);
}

std::optional<Status> Tap::offerRaw(Block block, const OpenStep &step) {
  BufferPool::Need need{.stream = block.stream, .raw = true};
  addColumns(need, step.rawPart().fields, step.count);
  std::optional<BufferPool::Lease> lease =
      link->acquire(need, config.tap.whenFull == WhenFull::Wait);
  if (lease) {
    block.parts.push_back(packRaw(step, *lease));
    return link->offer(std::move(block), *lease);
  }
  if (config.tap.whenFull != WhenFull::Drop || !link->couldEverHold(need))
    return std::nullopt;
  drop(std::move(block));
  return Status();
}

void Tap::drop(Block block) {
  ++dropped;
  block.parts.clear();
  if (link)
    link->announce(std::move(block), message::Dropped{});
}

Status Tap::writeToLog(Block block, const OpenStep &step) {
  block.parts.push_back(step.rawPart());
  block.parts.back().computeChecksums();
  // A stager on another host sees only what has reached the file server.
  Expected<uint64_t> offset =
      log->append(block, link && link->attached() && !link->sameHost());
  if (!offset) {
    drop(std::move(block));
    return offset.error();
  }
  ++logged;
  if (link)
    link->announce(std::move(block),
                   message::InLog{log->path().filename(), *offset});
  return {};
}

bool Tap::syncs() const {
  return config.sync ||
         std::ranges::any_of(config.services, &ServiceConfig::sync);
}

Status Tap::flush() {
  if (link)
    if (Status stored = link->flush(); !stored)
      return stored;
  return log && syncs() ? log->sync() : Status();
}

Status Tap::finish() {
  Status flushed = flush();
  note::TapReport summary{.rank = rank,
                          .blocks = blocks,
                          .logged = logged + (link ? link->blocksLogged() : 0),
                          .dropped = dropped,
                          .blockedNs = blockedNs,
                          .writer = writer,
                          .finalized = true};
  bool told = link && link->sayGoodbye(summary);
  // If this fails, `ds run` only warns that blocks may be missing.
  if (!told && log)
    (void)log->append(summary, false);
  return flushed;
}

} // namespace ds
