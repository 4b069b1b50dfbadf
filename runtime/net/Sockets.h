// The stream sockets that control runs over. All are non-blocking.
#pragma once

#include "runtime/support/Clock.h"
#include "runtime/support/Files.h"

namespace ds {

inline constexpr const char *loopbackAddress = "127.0.0.1";

/// Equal for processes that share abstract Unix sockets, and no others.
std::string hostIdentity();

/// Abstract Unix sockets leave nothing behind.
Expected<FileDescriptor> listenLocal(const std::string &name);
Expected<FileDescriptor> connectLocal(const std::string &name,
                                      Instant deadline);

/// On an IPv4 address, or on all if it is empty; the system picks the port.
Expected<FileDescriptor> listenTcp(const std::string &address);
Expected<FileDescriptor> connectTcp(const std::string &address, uint16_t port,
                                    Instant deadline);

/// Empty if no connection is waiting.
FileDescriptor acceptConnection(int listener);

struct SocketAddress {
  std::string address;
  uint16_t port = 0;
};
/// This end of a socket; loopback for a Unix one.
SocketAddress localAddress(int socket);

struct Interface {
  std::string name, address;
  bool isLoopback = false, hasCarrier = false, isInfiniBand = false;
  uint32_t megabitsPerSecond = 0; ///< 0 if it is not known.
};
/// One for each IPv4 address that is up, the best for bulk data first.
std::vector<Interface> listInterfaces();

/// The IPv4 addresses of an interface; if `name` is empty, of every one that
/// is up, except loopback, the best first.
std::vector<std::string> interfaceAddresses(const std::string &name);

} // namespace ds
