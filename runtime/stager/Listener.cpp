#include "runtime/stager/Listener.h"

#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/net/Sockets.h"

#include <unistd.h>

namespace ds {

Expected<std::unique_ptr<Listener>> Listener::start(const Config &config,
                                                    const std::string &run) {
  auto listener = std::make_unique<Listener>();
  listener->output = {config.output};
  listener->contact = {run,
                       copyBytes(listener->secret.data(), sizeof(Secret)),
                       {{getpid(), hostIdentity(), "ds-" + uniqueName()}}};
  // An earlier job's request must not open this one to the network.
  unlink(listener->output.remoteRequest().c_str());
  Expected<FileDescriptor> local =
      listenLocal(listener->contact.stagers[0].socketName);
  if (!local)
    return local.error();
  listener->sockets.push_back(std::move(*local));
  const StagingConfig &staging = config.staging;
  if (!staging.interface.empty())
    if (Status open = listener->listenOnNetwork(staging.interface); !open)
      return errorAt(staging.interfaceOrigin, open.error().message);
  if (Status written = writeContact(listener->output, listener->contact);
      !written)
    return written.error();
  return listener;
}

Listener::~Listener() {
  unlink(output.contact().c_str());
  unlink(output.remoteRequest().c_str());
}

Status Listener::listenOnNetwork(const std::string &interface) {
  contact.stagers[0].addresses = interfaceAddresses(interface);
  if (!interface.empty() && contact.stagers[0].addresses.empty())
    return Error{"this host has no interface " + quote(interface) +
                 " that is up and has an IPv4 address"};
  if (!interface.empty())
    contact.stagers[0].addresses.resize(1);
  Expected<FileDescriptor> socket =
      listenTcp(interface.empty() ? "" : contact.stagers[0].addresses[0]);
  if (!socket)
    return socket.error();
  contact.stagers[0].port = localAddress(socket->get()).port;
  sockets.push_back(std::move(*socket));
  return {};
}

void Listener::answerRemoteRequest() {
  if (contact.stagers[0].port != 0 ||
      unlink(output.remoteRequest().c_str()) != 0)
    return;
  Status answered = listenOnNetwork("");
  if (answered)
    answered = writeContact(output, contact);
  if (!answered)
    report(answered.error());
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
