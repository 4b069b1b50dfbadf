#include "runtime/net/Contact.h"

#include "runtime/net/Sockets.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

constexpr std::string_view contactMagic = "ds-contact 1\n";
constexpr uint64_t maxContactBytes = 1 << 26;
constexpr Milliseconds contactPollInterval(20);

/// Asks the stager to listen on the network, and waits until it does.
Expected<Contact> requestPort(const OutputFolder &output, Caller caller,
                              Instant deadline) {
  // All ranks come at once, and each look is a request to a file server.
  Milliseconds interval =
      contactPollInterval + Milliseconds(caller.ranks / 500);
  if (access(output.remoteRequest().c_str(), F_OK) != 0)
    if (Status asked = writePrivateFile(output.remoteRequest(), ""); !asked)
      return asked.error();
  while (Clock::now() < deadline) {
    pollUntil({}, Clock::now() + interval);
    Expected<Contact> contact = readContact(output);
    if (!contact || contact->stagers[0].port != 0)
      return contact;
  }
  return Error{"the stager that wrote " + quote(output.contact().native()) +
               " is on another host, and did not answer a request for a port"};
}

Expected<StagerConnection> greet(Expected<FileDescriptor> socket,
                                 const Contact &contact, bool sameHost,
                                 Instant deadline) {
  if (!socket)
    return socket.error();
  Secret secret;
  std::memcpy(secret.data(), contact.secret.data(), secret.size());
  Channel channel(std::move(*socket), Session::Role::Client, secret);
  if (Status known = channel.awaitAuthentication(deadline); !known)
    return known.error();
  return StagerConnection{std::move(channel), contact.run, sameHost};
}

Expected<StagerConnection> connectRemote(const Contact &contact,
                                         const StagerAddress &stager,
                                         Instant deadline) {
  std::vector<std::string> failures;
  for (const std::string &address : stager.addresses) {
    // An address that swallows packets must leave time for the others.
    Instant share = Clock::now() +
                    (deadline - Clock::now()) /
                        (std::ssize(stager.addresses) - std::ssize(failures));
    Expected<StagerConnection> connection =
        greet(connectTcp(address, stager.port, share), contact, false, share);
    if (connection)
      return connection;
    failures.push_back(address + ": " + connection.error().message);
  }
  return Error{failures.empty() ? "its host has no network address"
                                : join(failures, "; ")};
}

} // namespace

Expected<Contact> readContact(const OutputFolder &output) {
  std::string name = quote(output.contact().native());
  output.forgetMissingNames();
  // What is checked and what is read must be one file, and a pipe must not
  // wait.
  FileDescriptor file(open(output.contact().c_str(),
                           O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0)
    return errno == ENOENT ? Error{"no stager is running: there is no " + name}
                           : systemError("read", output.contact());
  // Whoever wrote this file will send us code to run.
  if (status.st_uid != geteuid() || (status.st_mode & 077) != 0)
    return Error{name + " must belong to you, and be closed to others"};
  std::string text(std::min<uint64_t>(status.st_size, maxContactBytes), '\0');
  if (read(file.get(), text.data(), text.size()) < 0)
    return systemError("read", output.contact());
  if (text.starts_with(contactMagic))
    if (Expected<Contact> contact = decode<Contact>(
            asBytes(text).subspan(contactMagic.size()), "contact");
        contact && contact->secret.size() == sizeof(Secret) &&
        !contact->stagers.empty() && checkName("run", contact->run))
      return contact;
  return Error{name + " is damaged, or from another version"};
}

size_t chooseStager(const Contact &contact, Caller caller,
                    const std::string &host) {
  if (caller.ranks == 0)
    return 0;
  std::vector<size_t> near;
  for (size_t i = 0; contact.prefersOwnHost && i < contact.stagers.size(); ++i)
    if (contact.stagers[i].host == host)
      near.push_back(i);
  auto among = [&](size_t count) {
    return size_t(caller.rank) * count / size_t(caller.ranks);
  };
  return near.empty() ? among(contact.stagers.size())
                      : near[among(near.size())];
}

Status writeContact(const OutputFolder &output, const Contact &contact) {
  Bytes body = encode(contact);
  std::string text(contactMagic);
  text.append(reinterpret_cast<const char *>(body.data()), body.size());
  return writePrivateFile(output.contact(), text);
}

Expected<StagerConnection> connectTo(const Contact &contact,
                                     const StagerAddress &stager,
                                     Instant deadline) {
  return stager.host == hostIdentity()
             ? greet(connectLocal(stager.socketName, deadline), contact, true,
                     deadline)
             : connectRemote(contact, stager, deadline);
}

Expected<Contact> reachableContact(const OutputFolder &output, Instant deadline,
                                   Caller caller) {
  Expected<Contact> contact = readContact(output);
  if (!contact)
    return contact;
  std::string host = hostIdentity();
  auto isOutOfReach = [&](const StagerAddress &stager) {
    return stager.host != host && stager.port == 0;
  };
  return (caller.wantsAll
              ? std::ranges::any_of(contact->stagers, isOutOfReach)
              : isOutOfReach(
                    contact->stagers[chooseStager(*contact, caller, host)]))
             ? requestPort(output, caller, deadline)
             : contact;
}

Expected<StagerConnection> connectToStager(const OutputFolder &output,
                                           Milliseconds timeout,
                                           Caller caller) {
  Instant deadline = Clock::now() + timeout;
  Expected<Contact> contact = reachableContact(output, deadline, caller);
  if (!contact)
    return contact.error();
  const StagerAddress &stager =
      contact->stagers[chooseStager(*contact, caller, hostIdentity())];
  Expected<StagerConnection> connection = connectTo(*contact, stager, deadline);
  if (!connection)
    return Error{"the stager that wrote " + quote(output.contact().native()) +
                 " (process " + std::to_string(stager.pid) +
                 ") cannot be reached: " + connection.error().message};
  return connection;
}

} // namespace ds
