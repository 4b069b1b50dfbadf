#include "bench/simulation/Network.h"

#include "runtime/sched/PullWindow.h"

#include <algorithm>
#include <simgrid/s4u.hpp>

namespace ds::simulation {

namespace s4u = simgrid::s4u;

Network::Network(const Machine &machine) : machine(machine) {
  s4u::NetZone *zone = s4u::create_star_zone("machine");
  s4u::LinkInRoute core(
      zone->create_link("core", machine.coreBytesPerSecond / machine.copies)
          ->set_latency(machine.latencySeconds)
          ->seal());
  auto addHost = [&](const std::string &name) {
    auto link = [&](const char *direction) {
      return s4u::LinkInRoute(
          zone->create_link(name + direction, machine.nodeBytesPerSecond)
              ->seal());
    };
    s4u::Host *host = zone->create_host(name, 1.0)->seal();
    zone->add_route(host->get_netpoint(), nullptr, nullptr, nullptr,
                    {link("-out"), core}, false);
    zone->add_route(nullptr, host->get_netpoint(), nullptr, nullptr,
                    {link("-in")}, false);
    return host;
  };
  for (int rank = 0; rank < machine.ranks; rank += machine.ranksPerNode)
    nodes.push_back(addHost("node" + std::to_string(nodes.size())));
  for (int rank = 0; rank < machine.ranks; rank += machine.ranksPerStager)
    stagers.push_back(addHost("stager" + std::to_string(stagers.size())));
  zone->seal();
}

s4u::Host *Network::nodeOf(int rank) const {
  return nodes[rank / machine.ranksPerNode];
}

s4u::ActorPtr Network::spawn(const std::function<void()> &body) const {
  // Actors use no processor, so any host will do.
  return s4u::Actor::create("actor", stagers.front(), body);
}

void Network::exchange(int partners, uint64_t messageBytes) const {
  std::vector<s4u::CommPtr> flows;
  // A node's ranks share a flow, since SimGrid's time is quadratic in flows.
  for (size_t node = 0; node < nodes.size(); ++node)
    for (int partner = 1; partner <= partners; ++partner) {
      size_t distance = partner * nodes.size() / (partners + 1);
      flows.push_back(s4u::Comm::sendto_async(
          nodes[node], nodes[(node + distance) % nodes.size()],
          messageBytes * machine.ranksPerNode));
    }
  s4u::Comm::wait_all(flows);
}

uint64_t Network::gentleWindowBytes() const {
  return PullWindow::sizeFor(
      std::min(machine.nodeBytesPerSecond, machine.coreBytesPerSecond),
      std::chrono::duration_cast<Clock::duration>(
          std::chrono::duration<double>(2 * machine.latencySeconds)));
}

void Network::pull(int rank, uint64_t sizeBytes, bool isGentle,
                   const std::function<void()> &landed) const {
  spawn([=, this] {
    // No flow has less than one share, which overstates a gentle pull's.
    uint64_t windowBytes =
        isGentle ? gentleWindowBytes() : machine.pullWindowBytes;
    uint64_t shares = std::max<uint64_t>(
        std::min(sizeBytes, windowBytes) / machine.shareBytes, 1);
    std::vector<s4u::CommPtr> flows(shares);
    for (s4u::CommPtr &flow : flows)
      flow = s4u::Comm::sendto_async(nodeOf(rank),
                                     stagers[rank / machine.ranksPerStager],
                                     sizeBytes / shares);
    s4u::Comm::wait_all(flows);
    landed();
  });
}

} // namespace ds::simulation
