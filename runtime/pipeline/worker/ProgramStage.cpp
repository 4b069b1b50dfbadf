// Runs a program on each step, in an output folder of its own that has only
// that step. What its taps log there becomes the stage's file.
#include "runtime/journal/Log.h"
#include "runtime/mpi/Launcher.h"
#include "runtime/pipeline/StageFolder.h"
#include "runtime/pipeline/worker/PassedAttributes.h"
#include "runtime/pipeline/worker/ResidentProgram.h"
#include "runtime/pipeline/worker/StageExecutor.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/write/Draft.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <unistd.h>

namespace ds {
namespace {

constexpr std::string_view sandboxConfig =
    "sync = false\n[tap]\nmethod = \"log\"\n";

Expected<std::vector<Block>> readBlocks(const OutputFolder &sandbox,
                                        int64_t step) {
  std::map<int32_t, Block> byRank;
  for (const Path &log : sandbox.allLogs()) {
    Expected<LogIndex> index = indexLog(log);
    if (!index)
      return index.error();
    for (const BlockEntry &entry : index->blocks) {
      if (entry.step != step)
        return Error{"it wrote step " + std::to_string(entry.step) +
                     ", and must write the step that it was given"};
      Expected<Block> block = readLoggedBlock(log, entry.offset);
      if (!block)
        return block.error();
      if (!byRank.empty() && byRank.begin()->second.stream != entry.stream)
        return Error{"it wrote both " + quote(entry.stream) + " and " +
                     quote(byRank.begin()->second.stream) +
                     ", and a stage has one output"};
      if (!byRank.emplace(entry.rank, std::move(*block)).second)
        return Error{"two of its processes were rank " +
                     std::to_string(entry.rank)};
    }
  }
  std::vector<Block> blocks;
  for (auto &[rank, block] : byRank) {
    if (std::ssize(byRank) != block.ranks)
      return Error{"only " + std::to_string(byRank.size()) + " of its " +
                   plural(block.ranks, "rank") + " wrote the step"};
    blocks.push_back(std::move(block));
  }
  return blocks;
}

class ProgramStage final : public StageExecutor {
public:
  explicit ProgramStage(const WorkerSetup &setup)
      : setup(setup),
        words(std::get<action::Program>(setup.stage.action).words),
        sandboxes(StageFolder{{setup.output}, setup.run}.sandboxes()),
        program(sandboxes, offerToStay()) {}

  Expected<WorkResult> perform(const Assignment &work) override {
    if (work.earlier)
      return work.store({});
    OutputFolder sandbox{sandboxes / uniqueName()};
    Expected<WorkResult> report = runIn(sandbox, work);
    for (const Path &log : sandbox.allLogs())
      deleteLog(log);
    std::error_code ignored;
    std::filesystem::remove_all(sandbox.root, ignored);
    return report;
  }

  Status finish() override {
    if (int status = program.end(); status != 0)
      return Error{"after the last step of " + quote(setup.stage.name()) +
                   ", " + quote(words[0]) + " " + describeExit(status)};
    return {};
  }

private:
  /// A command that names its step is good for no other.
  std::string offerToStay() const {
    if (fillIn(words, {{"{folder}", ""}, {"{step}", ""}, {"{file}", ""}}) !=
        words)
      return "";
    return setup.launcher.empty() ? "alone" : "launched";
  }

  Status furnish(const OutputFolder &sandbox, const InputFile &input,
                 int64_t step) const {
    Path link = sandbox.stepFile(setup.stage.inputs[0].folder, step);
    if (Status made = makeFolders(link.parent_path()); !made)
      return made;
    if (symlink(input.path.c_str(), link.c_str()) != 0 ||
        (!input.parts.empty() && symlink(partsFolder(input.path).c_str(),
                                         partsFolder(link).c_str()) != 0))
      return systemError("write", link);
    return writePrivateFile(sandbox.root / "ds.toml", sandboxConfig);
  }

  Expected<WorkResult> runIn(const OutputFolder &sandbox,
                             const Assignment &work) {
    int64_t step = work.task.step;
    if (Status ready = furnish(sandbox, work.inputs[0], step); !ready)
      return ready.error();
    // It may read the file with an HDF5 of its own, which checks no field.
    if (std::ranges::any_of(words, [](const std::string &word) {
          return word.find("{file}") != std::string::npos;
        }))
      if (Expected<StepEntry> read = describeStepFile("", work.inputs[0]);
          !read)
        return read.error();
    const std::string &input = setup.stage.inputs[0].folder;
    std::vector<std::string> command = setup.launcher;
    appendAll(command, fillIn(words, {{"{folder}", sandbox.root},
                                      {"{input}", input},
                                      {"{step}", std::to_string(step)},
                                      {"{file}", work.inputs[0].path}}));
    Expected<int> status = program.run(
        command, {"DS_INPUT=" + input, "DS_STEP=" + std::to_string(step),
                  "DS_OUTPUT=" + sandbox.root.native(),
                  "DS_CONFIG=" + (sandbox.root / "ds.toml").native()});
    if (!status)
      return status.error();
    if (*status != 0)
      return Error{quote(words[0]) + " " + describeExit(*status)};
    Expected<std::vector<Block>> blocks = readBlocks(sandbox, step);
    if (!blocks)
      return Error{quote(words[0]) + ": " + blocks.error().message};
    for (Block &block : *blocks) {
      if (!block.attributes.find(inheritsAttribute) || !block.raw())
        continue;
      Expected<Attributes> all =
          passAttributesOn(work.inputs[0], *block.raw(), {}, block.attributes);
      if (!all)
        return all.error();
      block.attributes = std::move(*all);
    }
    // It may be the end of the line, and draw a picture, say.
    return blocks->empty() ? WorkResult() : work.store(std::move(*blocks));
  }

  const WorkerSetup &setup;
  const std::vector<std::string> words;
  const Path sandboxes;
  ResidentProgram program;
};

} // namespace

MadeExecutor makeProgram(const WorkerSetup &setup) {
  // The program's MPI, if it has one, is not part of the worker's launch.
  forgetOwnLaunch();
  return {std::make_unique<ProgramStage>(setup)};
}

} // namespace ds
