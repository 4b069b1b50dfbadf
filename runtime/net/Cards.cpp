#include "runtime/net/Cards.h"

#include "runtime/support/Allocation.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <sched.h>
#include <sstream>
#include <unistd.h>
#include <utility>
#include <vector>

namespace ds {
namespace {

std::vector<std::string> itemsOf(std::istream &&list) {
  std::vector<std::string> items;
  for (std::string item; getline(list, item, ',');)
    items.push_back(item);
  return items;
}

std::vector<std::string> itemsOf(const char *variable) {
  const char *list = std::getenv(variable);
  return itemsOf(std::istringstream(list ? list : ""));
}

/// Whether it hangs on the same socket as one of this thread's cores.
bool isNear(const fi_info *offer) {
  const fi_bus_attr *bus = offer->nic ? offer->nic->bus_attr : nullptr;
  if (!bus || bus->bus_type != FI_BUS_PCI)
    return false;
  const fi_pci_attr &place = bus->attr.pci;
  std::array<char, 64> path{};
  std::snprintf(path.data(), path.size(),
                "/sys/bus/pci/devices/%04x:%02x:%02x.%x/local_cpulist",
                place.domain_id, place.bus_id, place.device_id,
                place.function_id);
  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  for (const std::string &range : itemsOf(std::ifstream(path.data()))) {
    char *end = nullptr;
    long first = std::strtol(range.c_str(), &end, 10);
    long last = *end == '-' ? std::strtol(end + 1, nullptr, 10) : first;
    for (long core = first; core <= last; ++core)
      if (CPU_ISSET(core, &own))
        return true;
  }
  return false;
}

/// Its place in the launcher's lists for Slingshot.
std::optional<size_t> placeAmongDevices(const fi_info *offer) {
  std::vector<std::string> devices = itemsOf("SLINGSHOT_DEVICES");
  auto found = std::ranges::find(devices, offer->domain_attr->name);
  return found == devices.end() ? std::nullopt
                                : std::optional(found - devices.begin());
}

/// Unless that would leave none.
void prefer(std::vector<fi_info *> &offers, auto isPreferred) {
  if (std::ranges::any_of(offers, isPreferred))
    std::erase_if(offers, std::not_fn(isPreferred));
}

} // namespace

fi_info &chooseCard(std::span<fi_info *const> offers) {
  std::vector<fi_info *> left(offers.begin(), offers.end());
  prefer(left, [](const fi_info *offer) {
    return placeAmongDevices(offer).has_value();
  });
  prefer(left, isNear);
  return *left[localRank().value_or(getpid()) % left.size()];
}

void joinJobsNetwork(fi_info &offer) {
  /// As fi_cxi(7) gives it. Its header comes only with the provider.
  struct Key {
    uint32_t service;
    uint16_t network;
  };
  std::vector<std::string> networks = itemsOf("SLINGSHOT_VNIS"),
                           services = itemsOf("SLINGSHOT_SVC_IDS");
  std::optional<size_t> place = placeAmongDevices(&offer);
  if (networks.size() < 2 || !place || *place >= services.size())
    return;
  auto setKey = [&](auto &attributes) {
    // fi_freeinfo() frees it.
    auto *key = static_cast<Key *>(std::calloc(1, sizeof(Key)));
    if (!key)
      return;
    key->service = std::strtoul(services[*place].c_str(), nullptr, 10);
    key->network = std::strtoul(networks[1].c_str(), nullptr, 10);
    std::free(
        std::exchange(attributes.auth_key, reinterpret_cast<uint8_t *>(key)));
    attributes.auth_key_size = sizeof(Key);
  };
  setKey(*offer.domain_attr);
  setKey(*offer.ep_attr);
}

} // namespace ds
