// The lead's view of who is there: it keeps the contact file, which names every
// stager, and knows when the application has come and gone.
#pragma once

#include "runtime/stager/group/CrewMessages.h"
#include <set>

namespace ds {

class Reception {
public:
  /// `contact` has a blank address for each stager.
  Reception(OutputFolder output, Contact contact);
  Reception(const Reception &) = delete;
  Reception &operator=(const Reception &) = delete;
  /// Removes the contact file.
  ~Reception();

  /// Writes the contact file once every stager has given its address, and again
  /// once all have given another.
  Status note(crew::Address given);
  void note(const crew::Attendance &attendance);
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
  std::map<uint32_t, crew::Attendance> attendances;
};

} // namespace ds
