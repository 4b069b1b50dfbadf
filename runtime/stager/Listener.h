// The stager's listening sockets, and the contact file that names them.
#pragma once

#include "runtime/config/Config.h"
#include "runtime/net/Contact.h"

namespace ds {

class Listener {
public:
  /// Listens on this host alone, unless the configuration names an interface.
  static Expected<std::unique_ptr<Listener>> start(const Config &config,
                                                   const std::string &run);
  /// Removes the contact file.
  ~Listener();

  /// Starts to listen on the network if a peer on another host has asked.
  void answerRemoteRequest();
  std::vector<pollfd> interests() const;
  /// A new connection, yet to authenticate itself; absent if none is waiting.
  std::optional<Channel> accept();

private:
  Status listenOnNetwork(const std::string &interface);

  OutputFolder output;
  Secret secret = randomSecret();
  Contact contact;
  std::vector<FileDescriptor> sockets;
};

} // namespace ds
