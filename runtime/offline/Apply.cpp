#include "runtime/offline/Apply.h"

#include "runtime/exec/RunStep.h"
#include "runtime/exec/StepSink.h"
#include "runtime/offline/ReferenceSteps.h"
#include "runtime/plan/Services.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/read/StepReader.h"
#include "runtime/store/write/Draft.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <deque>

namespace ds {
namespace {

Expected<ServiceRef> loadService(ServiceConfig wanted, const Path &folder,
                                 CompileWorker &compiler) {
  if (wanted.name.empty()) {
    auto operators = loadOperators(wanted.operators, {});
    if (!operators)
      return operators.error();
    wanted.name =
        operators->empty() ? wanted.reduction.name() : operators->back().name;
  }
  if (Status named = checkName("service", wanted.name); !named)
    return named.error();
  Expected<note::RunBegan> checked =
      checkServices({.folder = folder, .services = {wanted}}, compiler);
  if (!checked)
    return checked.error();
  return {std::make_shared<Service>(std::move(checked->services.front()))};
}

/// Step files hold a hash of this, so a later version that resumes the work
/// must encode it alike, whatever Service has gained.
struct Method {
  const Service &service;

  struct Facts {
    std::vector<std::string> inputs;
    bool hasFeatures = false;
    DS_WIRE(inputs, hasFeatures)
  };
  std::vector<Facts> facts;

  struct OwnParam {
    const Param *p = nullptr;
    auto members() const {
      return std::tie(p->op, p->name, p->type, p->shape, p->value, p->isBool,
                      p->recalls);
    }
  };
  std::vector<OwnParam> params = transformed(
      service.params, [](const Param &each) { return OwnParam{&each}; });

  struct Program {
    const ServiceProgram &p;
    auto members() const {
      return std::tie(p.name, p.operators, p.bindings, p.keep, p.keepOrigin,
                      p.slice, p.sliceOrigin);
    }
  };
  Program program{service.program};

  auto members() const {
    const Service &s = service;
    return std::tie(s.key, s.input, program, s.assignments, params,
                    s.specializes, s.place, s.lag, s.sync, s.compression,
                    s.keepLast, s.reach, s.alsoVtkHdf, s.splitAfter, s.overhead,
                    s.selection, facts);
  }
};

/// All that shapes a service's files, and not where its text was read from.
uint64_t fingerprintOf(Service service) {
  for (OperatorSource &source : service.program.operators) {
    source.file.path = source.directory = "";
    for (SourceFile &included : source.includes)
      included.path = "";
  }
  service.assignments.clear();
  Method method{service};
  for (const OperatorFacts &each : service.facts)
    method.facts.push_back({each.inputs, each.hasFeatures});
  Bytes encoded = encode(method);
  std::ranges::copy(
      asBytes(service.program.group + service.program.reduction.spelling()),
      std::back_inserter(encoded));
  if (service.hasLagZero)
    encoded.push_back(std::byte{0});
  if (!service.codecs.empty())
    appendAll(encoded, encode(service.codecs));
  return checksum(encoded);
}

/// That of the rank with the most data, which has the most to say.
Expected<Layout> layoutOf(const InputStep &input, const std::string &group) {
  if (const auto *file = std::get_if<InputFile>(&input.source)) {
    Expected<StepReader> reader = StepReader::open(*file);
    if (!reader)
      return reader.error();
    return reader->page(file->blocks.empty() ? 0 : file->blocks[0].rank)
        .layout();
  }
  Block fullest{.parts = {Part()}};
  for (const auto &[rank, copy] : std::get<LoggedParts>(input.source).byRank)
    if (std::pair(copy.block.parts[0].hasGroup(group), copy.block.sizeBytes()) >
        std::pair(fullest.parts[0].hasGroup(group), fullest.sizeBytes()))
      fullest = copy.block;
  Part &part = fullest.parts[0];
  part.columns.resize(part.fields.size());
  return BlockInput(part, fullest.attributes).layout();
}

/// A stream's raw input, or one service's output, as logs hold it.
class LoggedSource final : public StepSource {
public:
  LoggedSource(const LoggedParts &logged, std::function<void(uint64_t)> onRead)
      : logged(logged), onRead(std::move(onRead)) {}

  std::vector<int32_t> ranks() const override { return countTo(logged.ranks); }

  Expected<std::optional<Input>> open(int32_t rank, uint32_t) override {
    if (!logged.byRank.contains(rank))
      return std::optional<Input>();
    const auto &[log, offset, described] = logged.byRank.at(rank);
    onRead(described.sizeBytes());
    Expected<Block> read = readLoggedBlock(log, offset);
    if (!read)
      return read.error();
    whole = std::move(*read);
    return std::optional(Input{
        described,
        BlockInput(*std::ranges::find(whole.parts, described.parts[0].service,
                                      &Part::service),
                   whole.attributes)});
  }

private:
  const LoggedParts &logged;
  const std::function<void(uint64_t)> onRead;
  Block whole;
};

class Application {
public:
  Application(const ApplyRequest &request, const Communicator &comm)
      : request(request), comm(comm), output{request.output} {}

  Expected<ApplyResult> run() {
    if (Status ready = comm.agree(prepare()); !ready)
      return ready.error();
    Expected<FileDescriptor> lock = agreed(
        comm, comm.isLead() ? lockOutputFolder(output) : FileDescriptor());
    if (!lock)
      return lock.error();
    // Each of a window's files depends on several inputs.
    if (hasWindow()) {
      std::string stamp =
          "apply-" +
          std::to_string(checksum(encode(transformed(tasks, &Task::stamp))));
      for (Task &task : tasks)
        task.stamp = stamp;
      if (comm.isLead())
        WindowStore(output, versions[0].service->key.name).forgetOthers(stamp);
    }
    if (Status free = comm.agree(findWhatIsLeft()); !free)
      return free.error();
    if (comm.size() > 1)
      for (Version &version : versions)
        version.sink.deferIndexing();

    for (size_t i = 0; i < tasks.size(); ++i)
      if (comm.owns(i))
        perform(i);
    ApplyResult total;
    for (const ApplyResult &share : comm.share(result)) {
      appendAll(total.written, share.written);
      total.alreadyDone += share.alreadyDone;
    }
    std::ranges::sort(total.written, {}, &note::Published::step);
    for (Version &version : versions)
      version.sink.finishIndexing(comm);
    if (comm.isLead() && hasWindow())
      closeWindows(total);
    // An attempt that was cut short may have left files out of the index.
    if (comm.isLead() && total.alreadyDone > 0)
      (void)readCatalog(output, UpdateIndex::Yes);
    return total;
  }

private:
  /// A runner knows a service by its key, which those of two runs may share.
  struct Version {
    Version(ServiceRef service, CompileWorker &compiler,
            const OutputFolder &output)
        : service(std::move(service)),
          fingerprint(fingerprintOf(*this->service)),
          runner(compiler, output.state()), sink(runner, output, "") {}

    const ServiceRef service;
    const uint64_t fingerprint;
    ServiceRunner runner;
    StepSink sink;
  };

  struct Task {
    InputStep input;
    Version *version = nullptr;
    const ReferenceStep *reference = nullptr;
    /// Its file's `run`, which tells whether that came from this very task.
    std::string stamp;
    std::optional<InputFile> done;
  };

  bool hasWindow() const {
    return versions[0].service->program.reduction.window.has_value();
  }

  void closeWindows(ApplyResult &total) {
    Version &version = versions[0];
    for (const note::Published &file :
         version.sink.closeWindows(version.service->key.name)) {
      if (!file.complete || total.written.empty())
        total.written.push_back(file);
      else
        addCounts(total.written.back(), {.kept = file.kept});
      total.written.back().storedBytes += file.storedBytes;
    }
    version.sink.finishIndexing({});
    // Unlike a job, it is never continued.
    if (std::ranges::all_of(total.written, &note::Published::complete))
      WindowStore(output, version.service->key.name).forgetOthers("");
  }

  Status prepare() {
    std::vector<std::string> warnings;
    Status listed =
        request.like.empty() ? listTasks(warnings) : listTasksLike(warnings);
    if (comm.isLead())
      std::ranges::for_each(warnings, warn);
    return listed ? checkBindings() : listed;
  }

  Status listTasks(std::vector<std::string> &warnings) {
    Expected<ServiceRef> service =
        loadService(request.service, request.folder, compiler);
    auto inputs =
        service ? findInputs(request.input, warnings) : service.error();
    if (!inputs)
      return inputs.error();
    // In a plain HDF5 file, the group is where all the fields are.
    if (const auto *file = std::get_if<InputFile>(&inputs->front().source);
        !request.input.options.group.empty() &&
        (!file || !file->run.empty() || file->isImported)) {
      Expected<std::string> group = parseGroup(request.input.options.group);
      if (!group)
        return group.error();
      Service grouped = **service;
      grouped.program.group = *group;
      service = ServiceRef(std::make_shared<Service>(std::move(grouped)));
    }
    Version &version = versions.emplace_back(*service, compiler, output);
    uint64_t before = version.fingerprint;
    // No event will come to start it.
    Selection selection = version.service->selection;
    selection.pausedFrom = Selection::never;
    for (uint64_t ordinal = 0; InputStep &input : *inputs) {
      if (selection.dutyFor(ordinal++, input.step, 0) != Duty::Owed)
        continue;
      uint64_t stamp = addTask({std::move(input), &version}, before);
      // Such a service's params depend on every step so far.
      if (version.service->specializes)
        before = stamp;
    }
    if (tasks.empty())
      return Error{"the service " + quote(version.service->key.name) +
                   " takes none of the inputs' steps, because of its 'steps' "
                   "or 'every'"};
    return {};
  }

  Status listTasksLike(std::vector<std::string> &warnings) {
    Expected<ReferenceSteps> read =
        readReferenceSteps(request.like, request.service, compiler);
    auto inputs =
        read ? findInputsLike(request.like, *read, request.input, warnings)
             : read.error();
    if (!inputs)
      return inputs.error();
    references = std::move(*read);
    for (InputStep &input : *inputs) {
      const ReferenceStep &reference = references.at(input.step);
      auto known =
          std::ranges::find(versions, reference.service, &Version::service);
      Version &version =
          known != versions.end()
              ? *known
              : versions.emplace_back(reference.service, compiler, output);
      addTask({std::move(input), &version, &reference},
              checksum(encode(
                  std::vector{version.fingerprint, reference.fingerprint()})));
    }
    return {};
  }

  /// `method` stands for all that shapes its file but its input. Returns the
  /// same with the input.
  uint64_t addTask(Task task, uint64_t method) {
    uint64_t stamp =
        checksum(encode(std::vector{method, task.input.fingerprint()}));
    task.stamp =
        request.run.empty() ? "apply-" + std::to_string(stamp) : request.run;
    tasks.push_back(std::move(task));
    return stamp;
  }

  Status checkBindings() {
    for (size_t i = 0; i < tasks.size(); ++i) {
      const InputStep &input = tasks[i].input;
      Version &version = *tasks[i].version;
      Expected<Layout> layout =
          comm.owns(i) ? layoutOf(input, version.service->program.group)
                       : Layout();
      if (!layout)
        return layout.error();
      // One of our own steps has no fields if no rank put any.
      const auto *file = std::get_if<InputFile>(&input.source);
      if (!comm.owns(i) || (layout->empty() && (!file || !file->run.empty())))
        continue;
      Status fits = version.runner.check(version.service, *layout);
      if (fits)
        continue;
      std::string text = fits.error().render("ds");
      text += (text.ends_with('\n') ? "" : "\n") +
              ("ds: note: the input is " + quote(input.path().native()));
      if (file && !file->skipped.empty())
        text += ", in which " + file->skipped.front();
      return Error{text, /*located=*/true};
    }
    return {};
  }

  Status findWhatIsLeft() {
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (!comm.owns(i))
        continue;
      Task &task = tasks[i];
      Path path =
          output.stepFile(task.version->service->key.name, task.input.step);
      if (Expected<InputFile> file = InputFile::open(path);
          file && file->complete && file->run == task.stamp)
        task.done =
            hasWindow() ? std::nullopt : std::optional(std::move(*file));
      else if (Status free = checkReplaceable(path); !free)
        return free;
      else
        totalBytes += task.input.sizeBytes();
    }
    return {};
  }

  void perform(size_t number) {
    const Task &task = tasks[number];
    const ServiceRef &service = task.version->service;
    // What `specialize` made of the last `lag` steps, oldest first.
    auto relay = service->specializes && number > 0
                     ? comm.takeOver<std::vector<ParamSet>>()
                     : std::vector(std::max(service->lag, 1U), service->params);
    ServiceRun run{{service, task.input.step,
                    task.reference ? task.reference->params : relay.front()}};
    ServiceStep &step = run.step;
    run.latest = step.nextParams =
        service->specializes ? std::optional(relay.back()) : std::nullopt;
    ColumnSpill spill(output.state());
    if (!task.done)
      filter(task, run, spill);
    else if (Status read = run.latest
                               ? task.done->readNextParams(*step.nextParams)
                               : Status();
             !read)
      report(read.error());
    if (step.nextParams && number + 1 < tasks.size()) {
      relay.erase(relay.begin());
      relay.push_back(*step.nextParams);
      comm.passOn(relay);
    }
    if (task.done) {
      ++result.alreadyDone;
    } else {
      std::optional<StoredStep> stored =
          task.version->sink.publish(step, task.stamp);
      result.written.push_back(
          stored ? stored->summary : note::Published{service->key, step.step});
    }
  }

  void filter(const Task &task, ServiceRun &run, ColumnSpill &spill) {
    uint64_t endBytes = doneBytes + task.input.sizeBytes();
    auto onRead = [&](uint64_t sizeBytes) {
      doneBytes = std::min(doneBytes + sizeBytes, endBytes);
      if (request.onProgress)
        request.onProgress(doneBytes, totalBytes);
    };
    std::unique_ptr<StepSource> source;
    if (const auto *file = std::get_if<InputFile>(&task.input.source))
      source = std::make_unique<FileSource>(*file, file->path, run.step.step,
                                            onRead);
    else
      source = std::make_unique<LoggedSource>(
          std::get<LoggedParts>(task.input.source), onRead);
    run.takes = [&](int32_t rank) {
      return task.reference
                 ? std::ranges::binary_search(task.reference->ranks, rank)
                 : run.step.service->selection.ranks.contains(rank);
    };
    // A block that could not be read leaves its step incomplete.
    (void)runStep(*source, task.version->runner, {&run, 1}, &spill);
    if (task.reference)
      compareWithReference(task, run.step);
    std::ranges::sort(run.step.missingRanks);
    run.printSignals();
    onRead(endBytes - doneBytes);
  }

  /// A step lacks the ranks that its reference did, and any that its input
  /// does.
  void compareWithReference(const Task &task, ServiceStep &step) const {
    const ReferenceStep &reference = *task.reference;
    std::string subject = "step " + std::to_string(step.step) + " of " +
                          quote(request.like.native());
    std::vector<int64_t> absent;
    for (int32_t rank : reference.ranks)
      if (!std::ranges::binary_search(step.blocks, rank, {}, &Block::rank) &&
          std::ranges::count(step.missingRanks, rank) == 0)
        absent.push_back(rank);
    uint64_t seen = step.summary().seen;
    if (!absent.empty())
      task.version->runner.complain(step.service->key.name,
                                    {subject + " has ranks that " +
                                     quote(task.input.path().native()) +
                                     " lacks: " + listNumbers(absent)});
    else if (step.missingRanks.empty() && seen != reference.seen)
      warn(subject + " was made from " + plural(reference.seen, "record") +
           ", but its ranks have " + std::to_string(seen) + " in " +
           quote(task.input.path().native()));
    appendAll(step.missingRanks, {absent.begin(), absent.end()});
    appendAll(step.missingRanks, reference.missingRanks);
  }

  const ApplyRequest &request;
  const Communicator &comm;
  const OutputFolder output;
  CompileWorker compiler;
  ReferenceSteps references;
  std::deque<Version> versions;
  std::vector<Task> tasks;
  uint64_t doneBytes = 0, totalBytes = 0;
  ApplyResult result;
};

} // namespace

Expected<ApplyResult> applyService(const ApplyRequest &request,
                                   const Communicator &comm) {
  return Application(request, comm).run();
}

} // namespace ds
