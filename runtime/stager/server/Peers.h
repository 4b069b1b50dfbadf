// A stager's connections, to taps, commands and readers.
#pragma once

#include "runtime/net/Channel.h"
#include "runtime/stager/protocol/StagerEffects.h"

namespace ds {

struct Peer {
  Channel channel;
  Instant lastSent;
  std::optional<message::Hello> hello; ///< Present for a tap.
  message::SchemaTable schemas;
  bool isAdmitted = false, saidGoodbye = false;
  bool isLate = false; ///< It came while draining, which only a reader may.
  bool closing = false;
  bool hasHungUp = false; ///< It, and not we, ended the connection.
};

class Peers {
public:
  struct Handlers {
    /// A failure closes the connection.
    std::function<Status(PeerId, Peer &, message::Message &)> onMessage;
    std::function<void(const Error &)> onFailure;
    /// Once for each tap, when it is no longer to be heard.
    std::function<void(PeerId, const Peer &)> onTapGone;
    std::function<void(PeerId)> onClosed; ///< For a peer of any kind.
  };

  explicit Peers(Handlers handlers) : handlers(std::move(handlers)) {}

  void add(Channel channel, bool isLate);
  std::vector<pollfd> interests() const;
  /// `polled` begins with interests().
  void readReady(std::span<const pollfd> polled);
  /// Reads until nothing more comes.
  void readAll(Instant deadline);

  /// Null if it has gone.
  Peer *find(PeerId id);
  /// These do nothing for a peer that has gone.
  void send(PeerId id, const message::Message &outgoing);
  void disconnect(PeerId id);
  void sendToTaps(const message::Message &outgoing);
  void sendHeartbeats(Instant now,
                      const std::function<uint64_t(PeerId)> &bytesPulledFrom);

  /// A tap can give up on a connection that still seems sound from here.
  void dropTapOf(uint64_t writer);
  void removeClosed();
  bool hasTaps() const;

private:
  /// Returns whether anything came.
  bool read(PeerId id, Peer &peer);
  void drop(PeerId id, Peer &peer);

  Handlers handlers;
  std::map<PeerId, Peer> peers;
  PeerId lastId = 0;
};

} // namespace ds
