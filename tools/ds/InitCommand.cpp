#include "runtime/exec/CompileWorker.h"
#include "runtime/journal/RunHistory.h"
#include "runtime/model/Paths.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/import/Import.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"
#include "tools/ds/Commands.h"
#include "tools/ds/terminal/InitTemplates.h"

#include <algorithm>
#include <fstream>
#include <iostream>

namespace ds {
namespace {

const Path configFile = "ds.toml", operatorFile = "first.ds";

using StepsByStream = std::map<std::string, StepEntry>;

/// The last step that has data, of each stream that was stored whole.
Expected<StepsByStream> readFolder(const OutputFolder &output) {
  Expected<Catalog> catalog = readCatalog(output, UpdateIndex::No);
  if (!catalog)
    return catalog.error();
  catalog->addLoggedSteps(output);
  // No value for a service whose fields may not be its stream's.
  std::map<std::string, std::optional<std::string>> streamOf;
  for (const std::string &run : output.runNames())
    if (auto history = RunHistory::read(output, run)) {
      for (const Service &service : history->began.services)
        streamOf[service.key.name] =
            service.storesWhole() ? std::optional(service.input) : std::nullopt;
      for (const StepEntry &step : catalog->steps)
        if (history->lastWord(step.service, step.step))
          streamOf.try_emplace(step.service, step.service);
    }
  StepsByStream steps;
  for (const StepEntry &step : catalog->steps) {
    if (step.isInLogs)
      streamOf.try_emplace(step.service, step.service);
    if (auto found = streamOf.find(step.service);
        found != streamOf.end() && found->second &&
        std::ranges::any_of(step.fields, &FieldEntry::count))
      steps[*found->second] = step;
  }
  if (steps.empty())
    return Error{quote(output.root.native()) +
                 " has no stream that was stored whole; name one of its step "
                 "files, and --stream"};
  return steps;
}

Expected<StepsByStream> readOneFile(const Path &path, std::string stream) {
  Expected<InputFile> file = importSample(path);
  if (!file)
    return file.error();
  if (stream.empty()) {
    stream = file->run.empty() ? path.stem()
                               : absolutePath(path).parent_path().filename();
    if (!checkName("stream", stream) || stream.find('%') != std::string::npos)
      stream = "data";
  }
  file->step = file->step.value_or(0);
  Expected<StepEntry> step = describeStepFile(stream, *file);
  if (!step)
    return step.error();
  return StepsByStream{{stream, *step}};
}

Expected<InitTemplate> chooseTemplate(const Path &data,
                                      const std::string &wanted) {
  std::error_code ignored;
  Expected<StepsByStream> steps =
      std::filesystem::is_directory(data, ignored) &&
              findForeignFiles(data).empty()
          ? readFolder({data})
          : readOneFile(data, wanted);
  if (!steps)
    return steps.error();
  std::vector<std::string> names = keysOf(*steps);
  if (wanted.empty() ? names.size() > 1 : !steps->contains(wanted))
    return Error{"choose a stream with --stream; there are " + join(names)};
  const std::string &stream = wanted.empty() ? names[0] : wanted;
  Expected<InitTemplate> starter =
      templateFor(stream, steps->at(stream), false);
  if (!starter)
    return starter;
  // Only the compiler knows every name that a field may not have.
  Expected<CheckedProgram> checked = CompileWorker().check(
      {"first", {{"first", {operatorFile, starter->source}}}});
  return checked && checked->facts[0].inputs.size() == 1 &&
                 std::ranges::any_of(
                     steps->at(stream).fields,
                     [&](const FieldEntry &each) {
                       const std::string &input = checked->facts[0].inputs[0];
                       return each.field.name ==
                              childOf(groupOf(each.field.name), input);
                     })
             ? starter
             : templateFor(stream, steps->at(stream), /*renames=*/true);
}

bool mayWrite(const Path &path, const std::string &text) {
  Expected<std::string> old = readFile(path, 1 << 20);
  std::error_code ignored;
  return old ? *old == text || *old == plainTemplate().config
             : !exists(std::filesystem::symlink_status(path, ignored));
}

struct InitCommand {
  std::string data, stream;

  void addOptions(CLI::App &app) {
    app.add_option("DATA", data,
                   "An output folder, if not ./out, or a file of data");
    addOption(app, "--stream NAME", stream,
              "The stream to write an operator for");
  }

  int run() const {
    std::error_code ignored;
    bool hasData = !data.empty() || !stream.empty() ||
                   std::filesystem::is_directory("out/.ds", ignored);
    Expected<InitTemplate> starter =
        hasData ? chooseTemplate(data.empty() ? "out" : data, stream)
                : plainTemplate();
    if (!starter)
      return fail(starter.error());
    std::vector files = {std::pair(configFile, starter->config)};
    if (hasData)
      files.emplace_back(operatorFile, starter->source);
    for (const auto &[path, text] : files)
      if (!mayWrite(path, text))
        return fail(
            {quote(path.native()) +
             " is already here; move it, or run this in another folder"});
    for (const auto &[path, text] : files)
      if (!(std::ofstream(path) << text << std::flush))
        return fail(systemError("write", path));
    std::cout << (hasData
                      ? "Wrote ds.toml and first.ds. Next: ds run -- COMMAND\n"
                      : "Wrote ds.toml. For an operator on your own fields, "
                        "store a few steps with `ds run -- COMMAND`, and run "
                        "`ds init` again.\n");
    return 0;
  }
};

} // namespace

void addInitCommand(Commands &commands) {
  commands.add(InitCommand(), "init",
               "Write a ds.toml and a first operator, here",
               {"ds init", "ds init old/out --stream atoms",
                "ds init frame.h5 --stream atoms"});
}

} // namespace ds
