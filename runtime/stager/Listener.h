// A stager's listening sockets.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/net/Contact.h"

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
  /// A new connection, yet to authenticate itself; absent if none is waiting.
  std::optional<Channel> accept();

private:
  Secret secret{};
  StagerAddress own;
  std::vector<FileDescriptor> sockets;
};

} // namespace ds
