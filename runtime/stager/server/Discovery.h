// The lead's view of who is there: it keeps the contact file, which names every
// stager, and knows when the application has come and gone.
#pragma once

#include "runtime/stager/group/StagerGroupMessages.h"
#include <set>

namespace ds {

class Discovery {
public:
  /// `contact` has a blank address for each stager.
  Discovery(OutputFolder output, Contact contact);
  Discovery(const Discovery &) = delete;
  Discovery &operator=(const Discovery &) = delete;
  /// Removes the contact file.
  ~Discovery();

  /// Writes the contact file once every stager has given its address, and again
  /// once all have given another.
  Status note(stager_group::Address given);
  void note(const stager_group::Attendance &attendance);
  /// True, once, when a peer on another host has asked for network ports.
  bool takeRemoteRequest();
  bool allRanksLeft() const;

private:
  bool hasMissedALaunch() const;

  OutputFolder output;
  std::set<Path> earlierLogs;
  Contact contact;
  size_t addressesGiven = 0;
  bool wasAsked = false;
  std::map<uint32_t, stager_group::Attendance> attendances;
};

} // namespace ds
