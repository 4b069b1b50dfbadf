// A reader's link to the stagers that hold a service's steps in memory.
#pragma once

#include "runtime/read/CellFetcher.h"
#include "runtime/read/Step.h"

#include <set>

namespace ds::reading {

/// Any thread may call. The steps that it opens keep it alive.
class Stagers : public std::enable_shared_from_this<Stagers> {
public:
  static Expected<std::shared_ptr<Stagers>> connect(const OutputFolder &output,
                                                    const std::string &service);

  /// A connection of its own to the lead, for one who waits there.
  Expected<Channel> callLead() const;
  const std::string &run() const { return contact.run; }
  bool isBroken() const { return broken; }
  void noteBroken() { broken = true; }

  std::vector<int64_t> list();
  /// Null if it is not in their memory.
  std::unique_ptr<Step> open(int64_t number);
  /// Copies the steps that are open into this process, if they are small, so
  /// that the stagers can end without writing them to files.
  void takeOpenSteps();

private:
  class HeldStep;

  Stagers(OutputFolder output, std::string service, Contact contact,
          Channel lead)
      : output(std::move(output)), service(std::move(service)),
        contact(contact), lead(std::move(lead)), cells(std::move(contact)) {}

  template <class Answer>
  Answer ask(const message::Message &request);

  const OutputFolder output;
  const std::string service;
  const Contact contact;
  std::atomic<bool> broken = false;
  // The rest is used only in a turn at HDF5, which every read takes anyway.
  Channel lead;
  CellFetcher cells;
  std::set<HeldStep *> pinned;
};

} // namespace ds::reading
