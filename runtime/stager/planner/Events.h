// What the lead stager does when an event is signalled.
#pragma once

#include "runtime/stager/protocol/StagerProtocol.h"
#include "runtime/stager/server/Storage.h"
#include "runtime/stager/server/WorkerThread.h"

#include <atomic>

namespace ds {

using Done = std::function<void(message::Verdict)>;

class Events {
public:
  Events(const Config &config, StagerProtocol &protocol, Storage &storage,
         Mailbox &mailbox)
      : config(config), protocol(protocol), storage(storage),
        commands("ds-events", mailbox) {}

  void fromRank(const message::Signal &signal);
  void fromService(const std::string &event, const OutputId &id, int64_t step);
  /// A stage's signal comes this way too, and has a step.
  void fromCommand(const message::Signal &signal, const Done &done);
  /// Tells each stream that is new of the events so far.
  void catchUp();
  /// Counts the events that earlier stagers heard, and acts on those that they
  /// had not.
  void resume(const RunHistory &history);

private:
  struct Occurrence {
    message::Signal signal;
    std::string sender;
    /// The output whose `specialize` signalled it.
    std::optional<OutputId> output;
  };
  /// For an event that needs all ranks: how many signals each is ahead.
  using Ahead = std::map<int32_t, uint64_t>;

  const EventConfig *find(const std::string &event) const;
  static void useUpARound(Ahead &ahead);
  void raise(const Occurrence &occurrence, const Done &done);
  void startCommand(const EventConfig &event, const message::Signal &signal);

  const Config &config;
  StagerProtocol &protocol;
  Storage &storage;
  std::map<std::string, Ahead> arrivals;
  std::map<std::string, uint64_t> counts;
  std::set<std::string> streamsTold;
  /// What each event has last been warned of, so as not to repeat it.
  std::map<std::string, std::string> complaints;
  std::atomic<uint32_t> waitingCommands = 0;
  WorkerThread commands; ///< Last: it finishes its commands before it goes.
};

} // namespace ds
