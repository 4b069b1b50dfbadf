#include "runtime/stager/Listener.h"

#include "runtime/format/Text.h"
#include "runtime/net/Sockets.h"

#include <unistd.h>

namespace ds {

Expected<Listener> Listener::start(const StagingConfig &config,
                                   const Secret &secret) {
  Listener listener;
  listener.secret = secret;
  listener.own = {getpid(), hostIdentity(), "ds-" + uniqueName()};
  Expected<FileDescriptor> local = listenLocal(listener.own.socketName);
  if (!local)
    return local.error();
  listener.sockets.push_back(std::move(*local));
  if (!config.interface.empty())
    if (Status open = listener.listenOnNetwork(config.interface); !open)
      return errorAt(config.interfaceOrigin, open.error().message);
  return listener;
}

Status Listener::listenOnNetwork(const std::string &interface) {
  own.addresses = interfaceAddresses(interface);
  if (!interface.empty() && own.addresses.empty())
    return Error{"this host has no interface " + quote(interface) +
                 " that is up and has an IPv4 address"};
  if (!interface.empty())
    own.addresses.resize(1);
  Expected<FileDescriptor> socket =
      listenTcp(interface.empty() ? "" : own.addresses[0]);
  if (!socket)
    return socket.error();
  own.port = localAddress(socket->get()).port;
  sockets.push_back(std::move(*socket));
  return {};
}

std::vector<pollfd> Listener::interests() const {
  std::vector<pollfd> all;
  for (const FileDescriptor &socket : sockets)
    all.push_back({socket.get(), POLLIN, 0});
  return all;
}

std::optional<Channel> Listener::accept() {
  for (const FileDescriptor &socket : sockets)
    if (FileDescriptor connection = acceptConnection(socket.get()))
      return Channel(std::move(connection), Session::Role::Server, secret);
  return std::nullopt;
}

} // namespace ds
