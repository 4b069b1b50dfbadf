#include "runtime/stager/server/Peers.h"

#include <algorithm>

namespace ds {

void Peers::add(Channel channel, bool isLate) {
  auto added =
      peers.emplace(++lastId, Peer{std::move(channel), Clock::now()}).first;
  added->second.isLate = isLate;
  read(added->first, added->second);
}

std::vector<pollfd> Peers::interests() const {
  std::vector<pollfd> all;
  for (const auto &[id, peer] : peers)
    all.push_back(peer.channel.interest());
  return all;
}

void Peers::readReady(std::span<const pollfd> polled) {
  const pollfd *ready = polled.data();
  for (auto &[id, peer] : peers)
    if ((ready++)->revents)
      read(id, peer);
}

void Peers::readAll(Instant deadline) {
  for (auto &[id, peer] : peers)
    while (read(id, peer) && Clock::now() < deadline) {
    }
}

bool Peers::read(PeerId id, Peer &peer) {
  Status open = peer.channel.exchange();
  bool heard = false;
  while (std::optional<Bytes> frame =
             peer.closing ? std::nullopt : peer.channel.next()) {
    heard = true;
    Expected<message::Message> incoming = message::decodeMessage(*frame);
    Status handled =
        incoming ? handlers.onMessage(id, peer, *incoming) : incoming.error();
    if (!handled) {
      handlers.onFailure(handled.error());
      peer.closing = true;
    }
  }
  peer.closing |= peer.hasHungUp = !open;
  return heard;
}

Peer *Peers::find(PeerId id) {
  auto peer = peers.find(id);
  return peer == peers.end() || peer->second.closing ? nullptr : &peer->second;
}

void Peers::send(PeerId id, const message::Message &outgoing) {
  if (auto peer = peers.find(id); peer != peers.end()) {
    peer->second.channel.send(message::encodeMessage(outgoing));
    peer->second.lastSent = Clock::now();
  }
}

void Peers::disconnect(PeerId id) {
  if (auto peer = peers.find(id); peer != peers.end())
    peer->second.closing = true;
}

void Peers::sendToTaps(const message::Message &outgoing) {
  for (const auto &[id, peer] : peers)
    if (peer.isAdmitted)
      send(id, outgoing);
}

void Peers::sendHeartbeats(
    Instant now, const std::function<uint64_t(PeerId)> &bytesPulledFrom) {
  for (const auto &[id, peer] : peers)
    if (!peer.channel.hasBacklog() &&
        now - peer.lastSent >= (peer.hello
                                    ? Milliseconds(peer.hello->timeoutMs) / 4
                                    : std::chrono::seconds(1)))
      send(id, message::Heartbeat{peer.hello ? bytesPulledFrom(id) : 0});
}

void Peers::drop(PeerId id, Peer &peer) {
  peer.closing = true;
  if (peer.hello)
    handlers.onTapGone(id, peer);
  peer.hello.reset();
}

void Peers::dropTapOf(uint64_t writer) {
  for (auto &[id, peer] : peers)
    if (peer.hello && peer.hello->writer == writer)
      drop(id, peer);
}

void Peers::removeClosed() {
  for (auto &[id, peer] : peers)
    if (peer.closing) {
      drop(id, peer);
      handlers.onClosed(id);
    }
  std::erase_if(peers, [](const auto &each) { return each.second.closing; });
}

bool Peers::hasTaps() const {
  return std::ranges::any_of(
      peers, [](const auto &each) { return each.second.hello.has_value(); });
}

} // namespace ds
