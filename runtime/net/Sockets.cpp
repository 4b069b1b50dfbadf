#include "runtime/net/Sockets.h"

#include "runtime/net/Channel.h"
#include "runtime/support/ForkGuard.h"

#include <algorithm>
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/un.h>

namespace ds {
namespace {

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t length = sizeof(storage);

  sockaddr *get() { return reinterpret_cast<sockaddr *>(&storage); }
  sockaddr_in &inet() { return reinterpret_cast<sockaddr_in &>(storage); }
};

Endpoint abstractEndpoint(const std::string &name) {
  Endpoint endpoint;
  auto &local = reinterpret_cast<sockaddr_un &>(endpoint.storage);
  local.sun_family = AF_UNIX;
  endpoint.length = offsetof(sockaddr_un, sun_path) + 1 +
                    name.copy(local.sun_path + 1, sizeof(local.sun_path) - 1);
  return endpoint;
}

Expected<Endpoint> inetEndpoint(const std::string &address, uint16_t port) {
  Endpoint endpoint{.length = sizeof(sockaddr_in)};
  endpoint.inet().sin_family = AF_INET;
  endpoint.inet().sin_port = htons(port);
  if (!address.empty() &&
      inet_pton(AF_INET, address.c_str(), &endpoint.inet().sin_addr) != 1)
    return Error{address + " is not an IPv4 address"};
  return endpoint;
}

std::string spell(const sockaddr_in &address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size());
}

FileDescriptor newSocket(const Endpoint &endpoint) {
  FileDescriptor result(closedOnFork([&] {
    return socket(endpoint.storage.ss_family,
                  SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  }));
  // Accepted sockets inherit this.
  int on = 1;
  if (result && endpoint.storage.ss_family == AF_INET)
    setsockopt(result.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
  return result;
}

Expected<FileDescriptor> listenOn(Endpoint endpoint) {
  FileDescriptor listener = newSocket(endpoint);
  if (!listener || bind(listener.get(), endpoint.get(), endpoint.length) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0)
    return systemError("listen for taps");
  return listener;
}

Expected<FileDescriptor> connectTo(Endpoint endpoint, Instant deadline) {
  FileDescriptor connection = newSocket(endpoint);
  if (!connection)
    return systemError("make a socket");
  while (connect(connection.get(), endpoint.get(), endpoint.length) != 0 &&
         errno != EISCONN) {
    // EAGAIN is a Unix listener's full queue, for which there is no event.
    bool queueFull = errno == EAGAIN;
    if (!queueFull && errno != EINPROGRESS && errno != EALREADY)
      return systemError("connect");
    if (Clock::now() >= deadline)
      return Error{"no answer came in time"};
    pollfd writable{connection.get(), POLLOUT, 0};
    if (queueFull)
      pollUntil({}, Clock::now() + Milliseconds(10));
    else
      pollUntil({&writable, 1}, deadline);
  }
  return connection;
}

/// Asks by ioctl, since /sys may show another network namespace.
Interface describeInterface(const ifaddrs &entry) {
  Interface result{
      entry.ifa_name,
      spell(*reinterpret_cast<const sockaddr_in *>(entry.ifa_addr)),
      bool(entry.ifa_flags & IFF_LOOPBACK),
      bool(entry.ifa_flags & IFF_LOWER_UP)};
  FileDescriptor any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  result.name.copy(request.ifr_name, IFNAMSIZ - 1);
  result.isInfiniBand = ioctl(any.get(), SIOCGIFHWADDR, &request) == 0 &&
                        request.ifr_hwaddr.sa_family == ARPHRD_INFINIBAND;
  auto ask = [&](auto &question) {
    request.ifr_data = &question;
    return ioctl(any.get(), SIOCETHTOOL, &request) == 0;
  };
  // A bridge for containers claims 10 Gbit/s, and leads to no other host.
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  ethtool_cmd link{.cmd = ETHTOOL_GSET};
  if (ask(driver) && std::string_view(driver.driver) != "bridge" && ask(link) &&
      ethtool_cmd_speed(&link) != uint32_t(SPEED_UNKNOWN))
    result.megabitsPerSecond = ethtool_cmd_speed(&link);
  return result;
}

} // namespace

std::string hostIdentity() {
  Expected<std::string> boot = readFile("/proc/sys/kernel/random/boot_id", 128);
  std::error_code ignored;
  return (boot ? *boot : "") +
         std::filesystem::read_symlink("/proc/self/ns/net", ignored).native();
}

Expected<FileDescriptor> listenLocal(const std::string &name) {
  return listenOn(abstractEndpoint(name));
}

Expected<FileDescriptor> connectLocal(const std::string &name,
                                      Instant deadline) {
  return connectTo(abstractEndpoint(name), deadline);
}

Expected<FileDescriptor> listenTcp(const std::string &address) {
  Expected<Endpoint> endpoint = inetEndpoint(address, 0);
  return endpoint ? listenOn(*endpoint) : endpoint.error();
}

Expected<FileDescriptor> connectTcp(const std::string &address, uint16_t port,
                                    Instant deadline) {
  Expected<Endpoint> endpoint = inetEndpoint(address, port);
  return endpoint ? connectTo(*endpoint, deadline) : endpoint.error();
}

FileDescriptor acceptConnection(int listener) {
  return FileDescriptor(
      accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

SocketAddress localAddress(int socket) {
  Endpoint endpoint;
  if (getsockname(socket, endpoint.get(), &endpoint.length) != 0 ||
      endpoint.storage.ss_family != AF_INET)
    return {loopbackAddress};
  return {spell(endpoint.inet()), ntohs(endpoint.inet().sin_port)};
}

std::vector<Interface> listInterfaces() {
  std::vector<Interface> found;
  ifaddrs *all = nullptr;
  if (getifaddrs(&all) != 0)
    return found;
  for (const ifaddrs *each = all; each; each = each->ifa_next)
    if ((each->ifa_flags & IFF_UP) && each->ifa_addr &&
        each->ifa_addr->sa_family == AF_INET)
      found.push_back(describeInterface(*each));
  freeifaddrs(all);
  auto merit = [](const Interface &each) {
    return std::tuple(!each.isLoopback, each.hasCarrier, each.isInfiniBand,
                      each.megabitsPerSecond);
  };
  // Equals stay in the system's order.
  for (auto next = found.begin(); next != found.end(); ++next)
    std::rotate(std::ranges::upper_bound(found.begin(), next, merit(*next),
                                         std::greater(), merit),
                next, next + 1);
  return found;
}

std::vector<std::string> interfaceAddresses(const std::string &name) {
  std::vector<std::string> addresses;
  for (const Interface &each : listInterfaces())
    if (name.empty() ? !each.isLoopback : name == each.name)
      addresses.push_back(each.address);
  return addresses;
}

} // namespace ds
