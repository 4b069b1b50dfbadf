// What the stager does with each message from a tap, a command or a reader.
#include "runtime/stager/server/ServerImpl.h"

#include "runtime/net/Sockets.h"
#include "runtime/support/Overloaded.h"
#include "runtime/support/Text.h"

namespace ds {

Status Server::dispatch(PeerId id, Peer &peer, message::Message &incoming) {
  if (!peer.hello && std::visit(
                         [&]<class Message>(const Message &request) {
                           if constexpr (isFromReader<Message>)
                             live.hear(id, request);
                           return isFromReader<Message>;
                         },
                         incoming))
    return {};
  if (peer.isLate) {
    peer.closing = true;
    return {};
  }
  bool opensConnection = std::visit(
      []<class Message>(const Message &) {
        return stager_group::isOneOf<Message, message::Hello, message::Probe,
                                     message::Push, Reconfiguration,
                                     message::Reschedule, message::WantStatus>;
      },
      incoming);
  if ((opensConnection == peer.hello.has_value() &&
       !std::holds_alternative<message::Signal>(incoming)) ||
      (peer.hello && !peer.isAdmitted))
    return Error{"a message came out of turn"};

  Status handled;
  auto reply = [this, id](const auto &outgoing) { send(id, outgoing); };
  Overloaded handle{
      [&](message::Hello &hello) { handled = greet(id, peer, hello); },
      [&](message::Open &open) { openStream(id, *peer.hello, open); },
      [&](message::WantKernel &request) {
        kernels.subscribe(id, peer.hello->target, request);
        if (control.noteLayout(request.stream, request.layout) &&
            !treeRank.isLead())
          tell(0, stager_group::SeenLayout{request.stream, request.layout});
      },
      [&](message::Offer &offer) {
        if (handled = peer.schemas.restore(offer); !handled)
          return;
        kernels.observe(id, offer.block);
        protocol.offer(id, std::move(offer));
      },
      [&](message::Waiting &) {
        protocol.waiting(id);
        live.giveBack(id);
      },
      [&](message::Phases &phases) {
        protocol.notePhases(id, {std::move(phases.profile), Clock::now()});
      },
      [&](message::Vote &vote) { protocol.vote(id, vote); },
      [&](message::Goodbye &goodbye) { sayFarewell(id, peer, goodbye.report); },
      [&](message::Push &push) { control.push(push, reply); },
      [&](Reconfiguration &wanted) { control.amend(wanted, reply); },
      [&](message::Reschedule &wanted) { setSchedule(id, wanted); },
      [&](message::Signal &signal) {
        if (!peer.hello)
          events.fromCommand(signal, reply);
        else if (treeRank.isLead())
          events.fromRank(signal);
        else
          tell(0, signal);
      },
      [&](message::Probe &probe) {
        fetcher.probe(id, probe,
                      localAddress(peer.channel.descriptor()).address, reply);
      },
      [&](message::WantStatus &) {
        reply(message::StatusReply{monitor.answer()});
      },
      [&](auto &) {
        handled = Error{"a message came that only a stager sends"};
      }};
  std::visit(handle, incoming);
  return handled;
}

Status Server::greet(PeerId id, Peer &peer, message::Hello &hello) {
  if (!hello.job.empty() && hello.job != began.job) {
    send(id, message::Welcome{"the stager belongs to another job"});
    return {};
  }
  if (Status added = fetcher.addTap(
          id, hello, localAddress(peer.channel.descriptor()).address,
          peer.channel.takeAttached());
      !added)
    return added;
  if (!hello.passedOver.empty())
    tell(0, stager_group::Warning{"ranks fall back to libfabric's provider " +
                                  quote(hello.fabricProvider) + ", since " +
                                  std::exchange(hello.passedOver, {})});
  peers.dropTapOf(hello.writer);
  tell(0, stager_group::Application{id, reportOf(hello)});
  peer.hello = std::move(hello);
  return {};
}

note::TapReport Server::reportOf(const message::Hello &hello) const {
  return {.rank = hello.rank,
          .writer = hello.writer,
          .launch = hello.launch,
          .stager = treeRank.own,
          .restarts = restarts,
          .ranks = hello.ranks,
          .origin = hello.origin};
}

void Server::answer(const stager_group::Admission &admission) {
  Peer *peer = peers.find(admission.peer);
  if (!peer || !peer->hello)
    return;
  if (!admission.isGranted)
    return send(admission.peer,
                message::Welcome{"the stager is finishing an earlier launch"});
  peer->isAdmitted = true;
  if (membership.arrive(*peer->hello))
    tell(0, stager_group::RankStatus{peer->hello->rank,
                                     stager_group::RankStatus::Kind::Returned});
  record(reportOf(*peer->hello));
  send(admission.peer, message::Welcome{});
  if (wantsPhases)
    send(admission.peer, message::WantPhases{});
}

void Server::openStream(PeerId id, const message::Hello &hello,
                        const message::Open &open) {
  if (protocol.isRegrouping(open.stream) &&
      (!open.progress || open.progress->beganAlone) &&
      membership.followsUnfinishedWork(hello))
    send(id,
         message::Opened{
             .stream = open.stream,
             .refusal = "an earlier program's steps are in logs, so this one's "
                        "will be too, until all are recovered at the end",
             .mustLog = true});
  else
    protocol.open(id, hello.rank, hello.ranks, open);
  events.catchUp();
}

void Server::sayFarewell(PeerId id, Peer &peer, note::TapReport &report) {
  peer.saidGoodbye = true;
  // Now and not when it closes: the rank's next program may be quicker.
  protocol.tapLeft(id, /*saidGoodbye=*/true);
  report.stager = treeRank.own;
  report.ranks = peer.hello->ranks;
  report.writer = peer.hello->writer;
  tell(0, stager_group::Departure{report});
  if (storage.record(report))
    send(id, message::Farewell{});
  else
    peer.closing = true;
}

void Server::setSchedule(PeerId client, const message::Reschedule &wanted) {
  reschedule(wanted, [=, this](const Status &made) {
    if (!made)
      return send(client, message::Verdict{made.error().render("ds")});
    std::string text = "schedule = " + join(wanted.policies);
    tell(0, wanted);
    record(wanted);
    record(note::Happened{.text = text, .unixMs = unixMilliseconds()});
    send(client, message::Verdict{.effects = {text + ", from the next pull"}});
  });
}

} // namespace ds
