#include "tools/ds/terminal/Status.h"

#include "runtime/launch/RunSummary.h"
#include "runtime/net/Contact.h"
#include "runtime/net/Steering.h"
#include "runtime/pipeline/StageFolder.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/catalog/Catalog.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

constexpr Milliseconds patience(3000);
/// In the order of JobState.
constexpr const char *stateNames[] = {"running", "busy", "ended"};

Expected<Json> askLead(const OutputFolder &output) {
  Expected<StagerConnection> stager = connectToStager(output, patience);
  if (!stager)
    return stager.error();
  auto reply = askStager<message::StatusReply>(stager->channel,
                                               message::WantStatus{}, patience);
  if (!reply)
    return Error{"the stager did not answer: " + reply.error().message};
  return Json::parse(reply->json);
}

/// The journal also has what recovery stored, and runs that had no stager.
void addJournal(Json &services, const OutputFolder &output,
                const std::string &run) {
  Expected<RunHistory> history = RunHistory::read(output, run);
  if (!history)
    return;
  for (const auto &[name, sum] : summarize(output, *history).services) {
    // As the metrics have it, if it is not UTF-8.
    Json spelled = Json::parse(toLine(name));
    auto known = std::find_if(services.begin(), services.end(),
                              [&](const Json &service) {
                                return lookUp(service, "/name") == spelled;
                              });
    Json &service = known != services.end()
                        ? *known
                        : services.emplace_back(Json{{"name", spelled},
                                                     {"version", sum.version}});
    service.update(sum.describe(/*queuedSteps=*/0));
  }
}

Json readLastRun(const OutputFolder &output, bool hasEnded) {
  std::vector<std::string> runs = output.runNames();
  std::string run = runs.empty() ? "" : runs.back();
  Json figures = beginMetrics("status");
  figures.update({{"state", nullptr},
                  {"run", run.empty() ? Json() : Json(run)},
                  {"services", Json::array()},
                  {"streams", Json::array()}});
  if (run.empty())
    return figures;
  if (Json last = readLastMetrics(metricsPath(output, run), "status");
      lookUp(last, "/services").is_array())
    figures.update(last);
  if (hasEnded)
    addJournal(figures["services"], output, run);
  return figures;
}

void addPipeline(Json &figures, const StageFolder &folder, bool hasEnded) {
  Expected<std::string> text = readFile(folder.status(), uint64_t{1} << 30);
  Json pipeline =
      text ? Json::parse(*text, nullptr, /*allow_exceptions=*/false) : Json();
  if (!lookUp(pipeline, "/stages").is_array())
    return;
  if (hasEnded) {
    pipeline["pid"] = nullptr;
    for (Json &stage : pipeline["stages"])
      if (stage.is_object())
        stage["processes"] = Json::array();
  }
  figures["pipeline"] = std::move(pipeline);
}

} // namespace

const Json &lookUp(const Json &root, const std::string &pointer) {
  static const Json nothing;
  Json::json_pointer place(pointer);
  return root.contains(place) ? root.at(place) : nothing;
}

const Json &listAt(const Json &root, const std::string &pointer) {
  static const Json empty = Json::array();
  const Json &found = lookUp(root, pointer);
  return found.is_array() ? found : empty;
}

Expected<JobStatus> readStatus(const OutputFolder &output) {
  if (std::error_code ignored;
      !std::filesystem::is_directory(output.state(), ignored))
    if (auto files = findStepFiles(output); !files)
      return files.error();

  std::string folder = quote(output.root.native());
  bool isHeld = isFolderLocked(output);
  Expected<Contact> contact = readContact(output);
  Expected<Json> answer = contact ? askLead(output) : contact.error();
  JobStatus status;
  if (answer)
    status = {JobState::Running, "", std::move(*answer)};
  else if (isHeld)
    status = {JobState::Busy,
              folder + " is being written, but " + answer.error().message,
              readLastRun(output, /*hasEnded=*/false)};
  else
    status = {JobState::Ended, "no job is running in " + folder,
              readLastRun(output, /*hasEnded=*/true)};

  Json &figures = status.figures;
  figures["state"] = stateNames[size_t(status.state)];
  Json stagers = Json::array();
  if (contact && status.state != JobState::Ended)
    for (const StagerAddress &address : contact->stagers) {
      const Json &told =
          lookUp(figures, "/stagers/" + std::to_string(stagers.size()));
      Json &stager = stagers.emplace_back(Json{{"pid", address.pid}});
      if (told.is_object())
        stager.update(told);
    }
  figures["stagers"] = std::move(stagers);
  if (const Json &run = lookUp(figures, "/run"); run.is_string()) {
    StageFolder folder{output, run.get<std::string>()};
    figures["metrics"] = metricsPath(output, folder.run).native();
    addPipeline(figures, folder, status.state == JobState::Ended);
  }
  return status;
}

} // namespace ds
