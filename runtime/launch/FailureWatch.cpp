#include "runtime/launch/FailureWatch.h"

#include "runtime/journal/Log.h"
#include "runtime/support/Text.h"

#include <fstream>
#include <nlohmann/json.hpp>

namespace ds {

Status FailureWatch::check() {
  for (const note::Note &entry :
       readNewNotes(folder.output.journal(folder.run), journalOffset))
    if (const auto *step = std::get_if<note::Published>(&entry);
        step && !step->complete && !step->unfinished)
      return Error{"step " + std::to_string(step->step) + " of " +
                   quote(step->service.name) + " could not be stored whole"};
  return checkStages();
}

Status FailureWatch::checkStages() const {
  auto status = nlohmann::json::parse(std::ifstream(folder.status()), nullptr,
                                      /*allow_exceptions=*/false);
  if (status.contains("stages"))
    for (const nlohmann::json &stage : status["stages"])
      if (!stage.value("last_failure", "").empty())
        return Error{"the stage " + quote(stage.value("name", "")) +
                     " has failed on a step"};
  return {};
}

} // namespace ds
