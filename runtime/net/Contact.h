// How taps and commands find a job's stagers: OUT/.ds/contact.
#pragma once

#include "runtime/journal/OutputFolder.h"
#include "runtime/net/Channel.h"

namespace ds {

struct StagerAddress {
  int64_t pid = 0;
  std::string host;       ///< hostIdentity()
  std::string socketName; ///< For peers on that host.
  /// For peers elsewhere; the port is 0 until the stager listens for them.
  std::vector<std::string> addresses;
  uint16_t port = 0;
  DS_WIRE(pid, host, socketName, addresses, port)
};

struct Contact {
  std::string run;
  Bytes secret;
  std::vector<StagerAddress> stagers; ///< The lead first.
  /// A tap takes a stager on its own host, if there is one.
  bool prefersOwnHost = false;
  DS_WIRE(run, secret, stagers, prefersOwnHost)
};

/// Whoever wants a stager. A command counts as no rank, and gets the lead.
struct Caller {
  int32_t rank = 0, ranks = 0;
  bool wantsAll = false; ///< It will call on the others too.
};

/// Consecutive ranks share a stager, so that it can sum them up as one.
size_t chooseStager(const Contact &contact, Caller caller,
                    const std::string &host);

Status writeContact(const OutputFolder &output, const Contact &contact);
Expected<Contact> readContact(const OutputFolder &output);

struct StagerConnection {
  Channel channel; ///< Authenticated.
  std::string run;
  bool sameHost = false;
};

/// To one that is on this host, or has a port.
Expected<StagerConnection> connectTo(const Contact &contact,
                                     const StagerAddress &stager,
                                     Instant deadline);

/// If the caller's stager is on another host, this first has all of them
/// listen on the network.
Expected<Contact> reachableContact(const OutputFolder &output, Instant deadline,
                                   Caller caller = {});

/// The error says why no stager could be reached.
Expected<StagerConnection> connectToStager(const OutputFolder &output,
                                           Milliseconds timeout,
                                           Caller caller = {});

} // namespace ds
