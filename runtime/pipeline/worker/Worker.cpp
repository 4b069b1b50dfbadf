#include "runtime/pipeline/worker/Worker.h"

#include "runtime/journal/FolderAnchor.h"
#include "runtime/pipeline/StageFolder.h"
#include "runtime/pipeline/collective/Collectives.h"
#include "runtime/pipeline/collective/RecordGroups.h"
#include "runtime/pipeline/worker/Lifeline.h"
#include "runtime/pipeline/worker/StageExecutor.h"
#include "runtime/plan/GraphText.h"
#include "runtime/store/Restart.h"
#include "runtime/store/series/SeriesWriter.h"
#include "runtime/support/Overloaded.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

template <class Action>
class Collective final : public StageExecutor {
public:
  explicit Collective(Action action) : action(std::move(action)) {}

  Expected<WorkResult> perform(const Assignment &work) override {
    if (work.earlier)
      return reportOf({*work.earlier});
    Expected<InputFile> input = takeGroup(work.inputs[0], work.task.group);
    TaskResult files =
        input ? runCollective(work.task, *input, action) : input.error();
    if (!files)
      return files.error();
    return reportOf(std::move(*files));
  }

private:
  const Action action;
};

MadeExecutor makeExecutor(const WorkerSetup &setup, const Communicator &comm) {
  Overloaded make{
      [&](const action::Chain &) { return makeChain(setup); },
      [&](const Deposit &) { return makeChain(setup); },
      [&](const action::Join &) { return makeJoin(setup); },
      [&](const action::Plugin &) { return makePlugin(setup, comm); },
      [&](const action::Program &) { return makeProgram(setup); },
      [&](const action::Forward &) { return makeForward(setup); },
      []<class Action>(const Action &action) -> MadeExecutor {
        return {std::make_unique<Collective<Action>>(action)};
      }};
  return std::visit(make, setup.stage.action);
}

/// Only a chain's service chooses what it stores. The others get their blocks
/// as those are to be stored.
ServiceRef writerOf(const Stage &stage) {
  auto service = std::make_shared<Service>(stage.service);
  if (!std::holds_alternative<action::Chain>(stage.action))
    service->program.group.clear();
  return service;
}

class Worker {
public:
  Worker(const WorkerSetup &setup, const Communicator &comm,
         StageExecutor &executor)
      : stage(setup.stage), folder{{setup.output}, setup.run}, comm(comm),
        executor(executor), service(writerOf(stage)) {}

  Expected<WorkResult> perform(const WorkItem &order) const {
    // A worker that its manager has given up on may still be at this step.
    Expected<FileDescriptor> lock =
        comm.isLead() ? awaitLock(folder.stepLocks(stage.name()), order.step)
                      : FileDescriptor();
    if (Status locked = comm.agree(lock ? Status() : lock.error()); !locked)
      return locked.error();
    if (comm.fromLead(lacksItsPart(order.step))) {
      Status done =
          comm.agree(comm.isLead() ? passOver(folder.output, folder.run,
                                              stage.name(), order.step)
                                   : Status());
      return done ? Expected(WorkResult{.lacksInput = true}) : done.error();
    }

    Assignment work{.task = {comm, folder.output, folder.run, service,
                             order.step, stage.container.memoryBytes},
                    .carry = order.carry};
    work.task.group = stage.service.program.group;
    work.earlier = findPublished(work.task);
    if (!std::holds_alternative<action::Chain>(stage.action)) {
      std::string text = describeAction(stage);
      work.task.auxiliaries.push_back(
          {"stage", ScalarType::Char, copyBytes(text.data(), text.size())});
    }
    if (Status opened = comm.agree(openInputs(work)); !opened)
      return opened.error();
    Expected<WorkResult> result = executor.perform(work);
    if (result && service->storesSeries && comm.isLead())
      if (Status moved =
              SeriesWriter(folder.output, stage.name(), service->sync)
                  .gather({order.step});
          !moved)
        report(moved.error());
    return result;
  }

private:
  /// A partition has a file for a key only in the steps that have that key.
  bool lacksItsPart(int64_t step) const {
    return std::ranges::any_of(stage.inputs, [&](const StageInput &input) {
      if (input.folder == input.producer)
        return false;
      Path path = folder.output.stepFile(input.folder, step);
      if (access(path.c_str(), F_OK) != 0)
        return true;
      // An earlier run may have had the key. Runs' names sort by age.
      Expected<InputFile> file = InputFile::open(path);
      return file && file->run < folder.run;
    });
  }

  Status openInputs(Assignment &work) const {
    for (const StageInput &input : stage.inputs) {
      Path path = folder.output.stepFile(input.folder, work.task.step);
      Expected<InputFile> file = InputFile::open(path);
      if (!file)
        return file.error();
      if (file->run != folder.run || !file->complete)
        return Error{quote(path.native()) +
                     " is no longer the file that this run wrote"};
      work.inputs.push_back(std::move(*file));
    }
    return {};
  }

  const Stage &stage;
  const StageFolder folder;
  const Communicator &comm;
  StageExecutor &executor;
  const ServiceRef service;
};

/// The lead hears it, and tells the rest.
template <class Message>
Expected<Message> awaitMessage(Lifeline &lifeline, const Communicator &comm) {
  Bytes message = comm.isLead() ? lifeline.receive() : Bytes();
  comm.meetAsleep();
  return decode<Message>(comm.fromLead(message), "order");
}

/// What `ds run` tells the application's taps is not for those of a stage.
void forgetTheJob() {
  for (const std::string prefix : {"", "OMPI_"})
    for (const char *name : {"DS_CONFIG", "DS_OUTPUT", "DS_RUN"})
      unsetenv((prefix + name).c_str());
}

} // namespace

Expected<WorkResult> Assignment::store(std::vector<Block> blocks) const {
  Expected<StoredStep> file =
      earlier ? *earlier : publishTogether(task, std::move(blocks));
  if (!file)
    return file.error();
  return reportOf({std::move(*file)});
}

WorkResult reportOf(std::vector<StoredStep> files) {
  WorkResult report{.files = std::move(files)};
  for (const StoredStep &file : report.files) {
    report.summary.storedBytes += file.summary.storedBytes;
    // The last of several only lists the others.
    if (report.files.size() == 1 || &file != &report.files.back())
      report.summary.kept += file.summary.kept;
  }
  return report;
}

Expected<Bytes> loadField(const StepReader &reader, const InputField &field,
                          const Patch &box) {
  Bytes values(ownedCells(box) * field.field.recordBytes());
  if (Status read =
          values.empty() ? Status() : reader.read(field, box, values.data());
      !read)
    return read.error();
  return values;
}

Status work(uint32_t processes) {
  forgetTheJob();
  leaveIndexAlone();
  Lifeline lifeline;
  std::unique_ptr<Communicator> joined =
      processes > 1 ? std::make_unique<Communicator>(std::vector<std::string>())
                    : std::make_unique<Communicator>();
  const Communicator &comm = *joined;
  if (comm.size() != processes)
    return Error{"the launcher has started an MPI job of " +
                 std::to_string(comm.size()) + ", not " +
                 std::to_string(processes) + "; give it {workers}"};
  if (comm.isLead())
    lifeline.listen();
  auto answer = [&](const Expected<WorkResult> &report) {
    if (comm.isLead())
      lifeline.send(
          encode(report ? *report : WorkResult{report.error().message}));
  };

  Expected<WorkerSetup> setup = awaitMessage<WorkerSetup>(lifeline, comm);
  if (!setup)
    return setup.error();
  if (!setup->run.empty())
    guardFolder({setup->output}, setup->run);
  Status entered = comm.agree(chdir(setup->folder.c_str()) == 0
                                  ? Status()
                                  : systemError("enter", setup->folder));
  MadeExecutor executor =
      entered ? makeExecutor(*setup, comm) : entered.error();
  answer(executor ? Expected(WorkResult()) : executor.error());
  if (!executor)
    return {};
  Worker worker(*setup, comm, **executor);
  for (;;) {
    Expected<WorkItem> order = awaitMessage<WorkItem>(lifeline, comm);
    if (!order || order->step < 0)
      return order ? (*executor)->finish() : order.error();
    answer(worker.perform(*order));
  }
}

} // namespace ds
