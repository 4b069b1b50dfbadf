#include "runtime/stager/server/Discovery.h"

#include "runtime/journal/FolderAnchor.h"
#include "runtime/journal/Launches.h"
#include "runtime/journal/Log.h"

#include <algorithm>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {

Discovery::Discovery(OutputFolder output, Contact contact)
    : output(std::move(output)), contact(std::move(contact)) {
  // An earlier job's request must not open this one to the network.
  unlink(this->output.remoteRequest().c_str());
  for (const Path &log : this->output.logs(""))
    if (!isBeingWritten(log))
      earlierLogs.insert(log);
}

Discovery::~Discovery() {
  checkGuardedFolder();
  unlink(output.contact().c_str());
  unlink(output.remoteRequest().c_str());
}

Status Discovery::note(stager_group::Address given) {
  contact.stagers.at(given.stager) = std::move(given.address);
  if (++addressesGiven % contact.stagers.size() != 0)
    return {};
  Status written = writeContact(output, contact);
  if (addressesGiven == contact.stagers.size())
    unlink(output.relaunchMark().c_str());
  return written;
}

void Discovery::note(const stager_group::Attendance &attendance) {
  attendances[attendance.stager] = attendance;
}

bool Discovery::takeRemoteRequest() {
  if (wasAsked || addressesGiven < contact.stagers.size() ||
      contact.stagers[0].port != 0)
    return false;
  output.forgetMissingNames();
  struct stat request{};
  wasAsked = lstat(output.remoteRequest().c_str(), &request) == 0 &&
             unlink(output.remoteRequest().c_str()) == 0 &&
             request.st_uid == geteuid();
  return wasAsked;
}

/// Whether an application has ended since the stager began, too soon to find
/// it.
bool Discovery::hasMissedALaunch() const {
  std::vector<Path> logs = output.logs("");
  auto isNew = [&](const Path &log) { return !earlierLogs.contains(log); };
  if (std::ranges::none_of(logs, isNew) ||
      std::ranges::any_of(logs, isBeingWritten))
    return false;
  return std::ranges::any_of(groupByLaunch(logs), [&](const Launch &launch) {
    return launch.configured &&
           std::ssize(launch.logs) == launch.configured->ranks &&
           std::ranges::any_of(launch.logs, isNew);
  });
}

bool Discovery::allRanksLeft() const {
  int64_t expected = 0, gone = 0;
  for (const auto &[stager, each] : attendances) {
    if (each.hasTaps)
      return false;
    expected = std::max<int64_t>(expected, each.ranksExpected);
    gone += each.ranksGone;
  }
  if (expected == 0 || gone >= expected)
    return expected > 0 || hasMissedALaunch();
  // Some ranks may have finished before there was a stager to attach to.
  // A launch that has a log for every rank is an earlier one.
  std::vector<Launch> launches = groupByLaunch(output.logs(""));
  std::erase_if(launches, [&](const Launch &launch) {
    return launch.configured && (launch.configured->ranks != expected ||
                                 std::ssize(launch.logs) == expected);
  });
  if (!launches.empty())
    gone += std::ranges::count_if(launches.back().logs, [](const Path &log) {
      return !isBeingWritten(log);
    });
  return gone >= expected;
}

} // namespace ds
