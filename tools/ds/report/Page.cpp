#include "tools/ds/report/Page.h"

#include "runtime/store/FolderLock.h"
#include "runtime/support/Clock.h"
#include "tools/ds/report/PageParts.h"
#include "tools/ds/report/Runs.h"
#include "tools/ds/report/Services.h"

#include <fstream>
#include <nlohmann/json.hpp>

namespace ds {
namespace {

constexpr size_t runsInFull = 6, maxProblemsShown = 20;

Expected<Json> gather(const OutputFolder &output, size_t samples,
                      std::vector<Error> &problems) {
  Runs runs;
  for (const std::string &name : output.runNames())
    if (Expected<RunHistory> run = RunHistory::read(output, name))
      runs.emplace(name, std::move(*run));
    else
      problems.push_back(run.error());
  Expected<StoredSteps> stored = findStoredSteps(output, runs, problems);
  if (!stored)
    return stored.error();

  Json services = Json::array(), described = Json::array(),
       shown = Json::array();
  for (auto &[name, steps] : *stored)
    services.push_back(
        describeService(output, name, std::move(steps), samples, problems));
  for (const auto &[name, run] : runs)
    described.push_back(describeRun(
        output, name, run, described.size() + runsInFull >= runs.size()));
  for (size_t i = 0; i < std::min(problems.size(), maxProblemsShown); ++i)
    shown.push_back(problems[i].message);
  Path folder = (absolutePath(output.root) / "").lexically_normal();
  return Json{{"folder", folder.parent_path().filename().native()},
              {"time", unixMilliseconds()},
              {"isBeingWritten", isFolderLocked(output)},
              {"services", std::move(services)},
              {"runs", std::move(described)},
              {"problems", std::move(shown)},
              {"problemsInAll", problems.size()}};
}

/// With no '<', nothing in it can end its element or start another.
std::string embed(const Json &data) {
  std::string text;
  for (char c : toLine(data))
    text += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return text;
}

} // namespace

Expected<std::vector<Error>> writeReport(const OutputFolder &output,
                                         const Path &path, size_t samples) {
  std::vector<Error> problems;
  Expected<Json> data = gather(output, samples, problems);
  if (!data)
    return data.error();
  std::string html(page::html);
  auto fill = [&](std::string_view mark, std::string_view text) {
    html.replace(html.find(mark), mark.size(), text);
  };
  fill("{{style}}", page::style);
  fill("{{script}}", page::script);
  // Last, since users' text may look like a mark.
  fill("{{data}}", embed(*data));
  std::ofstream file(path);
  file << html;
  file.close();
  if (!file)
    return systemError("write", path);
  return problems;
}

} // namespace ds
