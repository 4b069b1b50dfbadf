// The commands that run services.

#include "runtime/launch/Job.h"
#include "runtime/launch/Launch.h"
#include "runtime/support/Text.h"
#include "tools/ds/terminal/ProgressBar.h"

#include "tools/ds/Commands.h"

#include <algorithm>
#include <charconv>
#include <iostream>
#include <sstream>

namespace ds {

Expected<ServiceConfig> ServiceOptions::parse() const {
  ServiceConfig service{.name = name, .input = input};
  for (const std::string &spelling : operators)
    service.operators.push_back({spelling});
  for (const std::string &text : params) {
    Expected<ParamAssignment> assignment = parseParamAssignment(text);
    if (!assignment)
      return assignment.error();
    service.params.push_back(std::move(*assignment));
  }
  for (const std::string &text : bindings) {
    size_t equals = text.find('=');
    if (equals == std::string::npos)
      return Error{quote(text) + " must have the form INPUT=FIELD"};
    std::vector<std::string> fields;
    std::istringstream list(text.substr(equals + 1));
    for (std::string field; std::getline(list, field, ',');)
      fields.push_back(field);
    service.bindings.push_back({text.substr(0, equals), fields});
  }
  if (!keep.empty())
    service.keep = keep;
  Expected<Slice> cut = slice.empty() ? Slice() : Slice::parse(slice);
  if (!cut)
    return cut.error();
  service.slice = std::move(*cut);
  return service;
}

int RunCommand::run() const {
  if (command.empty())
    return misuse({"`ds run` needs a command after --, as in `ds run -- "
                   "mpirun ./app`"});
  if (!strayWords.empty())
    return misuse({"`ds run` has no option " + quote(strayWords.front())});
  uint32_t count = onePerNode;
  const char *end = stagers.data() + stagers.size();
  if (!stagers.empty() && stagers != "per-node" &&
      (std::from_chars(stagers.data(), end, count).ptr != end || count < 1 ||
       count > maxStagers))
    return misuse({"--stagers takes a number from 1 to " +
                   std::to_string(maxStagers) + ", or per-node"});
  Expected<Config> loaded = loadConfig(config, output);
  if (loaded && !stagers.empty())
    loaded->staging.stagers = count;
  if (loaded && restart)
    loaded->restart = true;
  Expected<int> status =
      loaded ? runJob(*loaded, command, {isStrict, isVerbose}) : loaded.error();
  return status ? *status : fail(status.error());
}

int ApplyCommand::run(const std::vector<std::string> &commandLine) {
  for (const std::string &word : words)
    if (word.starts_with("std:") ||
        (word.ends_with(".ds") && !std::filesystem::is_directory(word)))
      service.operators.push_back(word);
    else
      input.paths.emplace_back(word);
  if (!like.empty() && !service.operators.empty())
    return misuse(
        {"--like runs the operators that were recorded, so leave out " +
         quote(service.operators.front())});
  if ((service.operators.empty() && like.empty()) || input.paths.empty())
    return misuse({"`ds apply` needs an operator (std:NAME or FILE.ds) and "
                   "an input file"});
  Expected<ServiceConfig> parsed = service.parse();
  if (!parsed)
    return fail(parsed.error());
  parsed->compression =
      Compression(std::ranges::find(compressionNames, compression) -
                  compressionNames.begin());
  Communicator comm(commandLine);
  ProgressBar bar;
  input.options.kept = service.keep;
  ApplyRequest request{*parsed, input, output, {}, like};
  if (comm.isLead())
    request.onProgress = [&](uint64_t doneBytes, uint64_t totalBytes) {
      bar.update(doneBytes * comm.size(), totalBytes * comm.size());
    };
  Expected<ApplyResult> result = applyService(request, comm);
  if (!comm.isLead())
    return 0;
  if (!result)
    return fail(result.error());
  RunSummary summary{.output = output};
  for (const note::Published &step : result->written)
    summary.services[step.service.name].add(step);
  if (!result->written.empty())
    std::cout << summary.render();
  if (result->alreadyDone > 0)
    std::cout << "ds: " << plural(result->alreadyDone, "step")
              << " had already been done\n";
  return summary.whole() ? 0 : exitFailure;
}

} // namespace ds
