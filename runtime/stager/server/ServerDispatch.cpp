// What the stager does with each message from a tap or a command.
#include "runtime/stager/server/ServerImpl.h"

#include "runtime/net/Sockets.h"
#include "runtime/support/Text.h"

namespace ds {

Status Server::handle(PeerId, Peer &, auto &) {
  return Error{"a message came that only a stager sends"};
}

Status Server::dispatch(PeerId id, Peer &peer, message::Message &incoming) {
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
  return std::visit([&](auto &held) { return this->handle(id, peer, held); },
                    incoming);
}

Status Server::handle(PeerId id, Peer &peer, message::Hello &hello) {
  if (!hello.job.empty() && hello.job != began.job) {
    send(id, message::Welcome{"the stager belongs to another job"});
    return {};
  }
  if (Status added = fetcher.addTap(
          id, hello, localAddress(peer.channel.descriptor()).address,
          peer.channel.takeAttached());
      !added)
    return added;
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

Status Server::handle(PeerId id, Peer &peer, message::Open &open) {
  if (protocol.isRegrouping(open.stream) &&
      (!open.progress || open.progress->beganAlone) &&
      membership.followsUnfinishedWork(*peer.hello))
    send(id,
         message::Opened{
             .stream = open.stream,
             .refusal = "an earlier program's steps are in logs, so this one's "
                        "will be too, until all are recovered at the end",
             .mustLog = true});
  else
    protocol.open(id, peer.hello->rank, peer.hello->ranks, open);
  events.catchUp();
  return {};
}

Status Server::handle(PeerId id, Peer &peer, message::WantKernel &request) {
  kernels.subscribe(id, peer.hello->target, request);
  if (control.noteLayout(request.stream, request.layout) && !treeRank.isLead())
    tell(0, stager_group::SeenLayout{request.stream, request.layout});
  return {};
}

Status Server::handle(PeerId id, Peer &peer, message::Offer &offer) {
  Status restored = peer.schemas.restore(offer);
  if (restored) {
    kernels.observe(id, offer.block);
    protocol.offer(id, std::move(offer));
  }
  return restored;
}

Status Server::handle(PeerId id, Peer &, message::Waiting &) {
  protocol.waiting(id);
  return {};
}

Status Server::handle(PeerId id, Peer &, message::Phases &phases) {
  protocol.notePhases(id, {std::move(phases.profile), Clock::now()});
  return {};
}

Status Server::handle(PeerId id, Peer &, message::Vote &vote) {
  protocol.vote(id, vote);
  return {};
}

Status Server::handle(PeerId id, Peer &peer, message::Goodbye &goodbye) {
  peer.saidGoodbye = true;
  // Now and not when it closes: the rank's next program may be quicker.
  protocol.tapLeft(id, /*saidGoodbye=*/true);
  goodbye.report.stager = treeRank.own;
  goodbye.report.ranks = peer.hello->ranks;
  goodbye.report.writer = peer.hello->writer;
  tell(0, stager_group::Departure{goodbye.report});
  if (storage.record(goodbye.report))
    send(id, message::Farewell{});
  else
    peer.closing = true;
  return {};
}

Done Server::answerTo(PeerId client) {
  return [this, client](message::Verdict verdict) {
    send(client, std::move(verdict));
  };
}

Status Server::handle(PeerId id, Peer &, message::Push &push) {
  control.push(push, answerTo(id));
  return {};
}

Status Server::handle(PeerId id, Peer &, Reconfiguration &reconfiguration) {
  control.amend(reconfiguration, answerTo(id));
  return {};
}

Status Server::handle(PeerId id, Peer &, message::Reschedule &wanted) {
  reschedule(wanted, [=, this](const Status &made) {
    if (!made)
      return send(id, message::Verdict{made.error().render("ds")});
    std::string text = "schedule = " + join(wanted.policies);
    tell(0, wanted);
    record(wanted);
    record(note::Happened{.text = text, .unixMs = unixMilliseconds()});
    send(id, message::Verdict{.effects = {text + ", from the next pull"}});
  });
  return {};
}

Status Server::handle(PeerId id, Peer &peer, message::Signal &signal) {
  if (!peer.hello)
    events.fromCommand(signal, answerTo(id));
  else if (treeRank.isLead())
    events.fromRank(signal);
  else
    tell(0, signal);
  return {};
}

Status Server::handle(PeerId id, Peer &peer, message::Probe &probe) {
  fetcher.probe(id, probe, localAddress(peer.channel.descriptor()).address,
                [this, id](const auto &reply) { send(id, reply); });
  return {};
}

Status Server::handle(PeerId id, Peer &, message::WantStatus &) {
  send(id, message::StatusReply{monitor.answer()});
  return {};
}

} // namespace ds
