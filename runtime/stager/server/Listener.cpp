#include "runtime/stager/server/Listener.h"

#include "runtime/net/Sockets.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

namespace ds {
namespace {

/// So that a flood of connections cannot hold up the server's loop.
constexpr int maxAcceptsAtOnce = 64;

/// Leaves most descriptors for taps and files.
size_t maxRemoteHandshakes() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<size_t>(limit.rlim_cur / 4, 1, 1024);
}

bool isOwnUser(const FileDescriptor &connection) {
  ucred peer{};
  socklen_t length = sizeof(peer);
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer,
                    &length) == 0 &&
         peer.uid == geteuid();
}

} // namespace

Listener::Listener() : local(SIZE_MAX), remote(maxRemoteHandshakes()) {}

Expected<Listener> Listener::start(const StagingConfig &config,
                                   const Secret &secret) {
  Listener listener;
  listener.secret = secret;
  listener.own = {getpid(), hostIdentity(), "ds-" + uniqueName()};
  Expected<FileDescriptor> socket = listenLocal(listener.own.socketName);
  if (!socket)
    return socket.error();
  listener.localSocket = std::move(*socket);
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
  remoteSocket = std::move(*socket);
  return {};
}

std::vector<pollfd> Listener::interests() const {
  std::vector<pollfd> all = local.interests();
  appendAll(all, remote.interests());
  all.push_back({localSocket.get(), POLLIN, 0});
  if (remoteSocket && remote.hasRoom(Clock::now()))
    all.push_back({remoteSocket.get(), POLLIN, 0});
  return all;
}

std::vector<Channel> Listener::admit(Instant now) {
  for (int i = 0; i < maxAcceptsAtOnce; ++i) {
    FileDescriptor connection = acceptConnection(localSocket.get());
    if (!connection)
      break;
    // An abstract socket has no permissions.
    if (isOwnUser(connection))
      local.add({std::move(connection), Session::Role::Server, secret}, now);
  }
  std::vector<Channel> proven = local.advance(now);
  appendAll(proven, remote.advance(now));
  for (int i = 0; remoteSocket && i < maxAcceptsAtOnce && remote.hasRoom(now);
       ++i) {
    FileDescriptor connection = acceptConnection(remoteSocket.get());
    if (!connection)
      break;
    remote.add({std::move(connection), Session::Role::Server, secret}, now);
  }
  return proven;
}

} // namespace ds
