// How taps and commands find a job's stager: OUT/.ds/contact.
#pragma once

#include "runtime/format/OutputFolder.h"
#include "runtime/net/Channel.h"

namespace ds {

struct Contact {
  std::string run;
  int64_t pid = 0;
  Bytes secret;
  std::string host;       ///< hostIdentity()
  std::string socketName; ///< For peers on that host.
  /// For peers elsewhere; the port is 0 until the stager listens for them.
  std::vector<std::string> addresses;
  uint16_t port = 0;
  DS_WIRE(run, pid, secret, host, socketName, addresses, port)
};

Status writeContact(const OutputFolder &output, const Contact &contact);

struct StagerConnection {
  Channel channel; ///< Authenticated.
  std::string run;
  bool sameHost = false;
};

/// The error says why no stager could be reached.
Expected<StagerConnection> connectToStager(const OutputFolder &output,
                                           Milliseconds timeout);

} // namespace ds
