// A stager's listening sockets.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/net/Contact.h"
#include "runtime/stager/server/Handshakes.h"

namespace ds {

class Listener {
public:
  /// Listens on this host alone, unless the configuration names an interface.
  static Expected<Listener> start(const StagingConfig &config,
                                  const Secret &secret);

  /// On every interface, if `interface` is empty.
  Status listenOnNetwork(const std::string &interface);
  const StagerAddress &address() const { return own; }
  std::vector<pollfd> interests() const;
  /// The new connections that have proved the secret. They may hold frames.
  std::vector<Channel> admit(Instant now);

private:
  Listener();

  Secret secret{};
  StagerAddress own;
  FileDescriptor localSocket, remoteSocket;
  /// Apart, so that strangers on the network cannot keep out local ranks.
  Handshakes local, remote;
};

} // namespace ds
