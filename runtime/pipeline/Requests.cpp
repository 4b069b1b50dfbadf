#include "runtime/pipeline/Requests.h"

#include "runtime/net/Channel.h"
#include "runtime/pipeline/WorkItems.h"
#include "runtime/store/FolderLock.h"
#include "runtime/support/Warnings.h"

#include <unistd.h>

namespace ds {
namespace {

constexpr uint64_t maxRequestBytes = 1 << 20;
constexpr std::chrono::seconds patience(30);
constexpr Milliseconds answerPollInterval(5);
constexpr char granted = '+', refused = '-';

} // namespace

std::optional<LiveStages> LiveStages::find(const OutputFolder &output) {
  std::vector<std::string> runs = output.runNames();
  if (runs.empty() || !isFolderLocked(output))
    return std::nullopt;
  StageFolder folder{output, runs.back()};
  Expected<Graph> graph = folder.readGraph();
  return graph ? std::optional(LiveStages{folder, std::move(*graph)})
               : std::nullopt;
}

Expected<std::string> LiveStages::ask(const StageRequest &request) const {
  Path question = folder.requests() / (uniqueName() + ".request");
  Path answer = Path(question).replace_extension("answer");
  if (Status sent = writePrivateFile(question, toHex(encode(request))); !sent)
    return sent.error();
  for (Instant deadline = Clock::now() + patience;;
       pollUntil({}, Clock::now() + answerPollInterval)) {
    bool isOver = Clock::now() >= deadline || !isFolderLocked(folder.output);
    if (Expected<std::string> text = readFile(answer, maxRequestBytes);
        text && !text->empty()) {
      unlink(answer.c_str());
      if (text->front() == granted)
        return text->substr(1);
      return Error{text->substr(1)};
    }
    if (isOver) {
      unlink(question.c_str());
      return Error{"it is not known whether the change holds, since the "
                   "pipeline's manager did not answer; `ds status " +
                   folder.output.root.native() + "` shows it"};
    }
  }
}

void answerRequests(
    const StageFolder &folder,
    const std::function<Expected<std::string>(const StageRequest &)> &handle) {
  for (const Path &question : listFolder(folder.requests())) {
    if (question.extension() != ".request")
      continue;
    Expected<std::string> text = readFile(question, maxRequestBytes);
    Expected<StageRequest> request =
        text ? decode<StageRequest>(fromHex(*text), "request") : text.error();
    Expected<std::string> done = request ? handle(*request) : request.error();
    if (Status sent = writePrivateFile(
            Path(question).replace_extension("answer"),
            done ? granted + *done : refused + done.error().message);
        !sent)
      report(sent.error());
    unlink(question.c_str());
  }
}

} // namespace ds
