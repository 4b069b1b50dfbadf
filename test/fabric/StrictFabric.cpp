// A libfabric.so.1 that puts a network card's demands in front of the real
// library's TCP provider, and aborts a caller that does not meet them.
//
// $STRICT_FABRIC lists the demands: mr_mode bits by the names in `modeBits`;
// "short_keys", of 4 bytes and often taken; "no_wait", for no wait objects; and
// "old", to be libfabric 1.15. With "garble_one" or "garble_all", the reads of
// blocks bring the wrong bytes; with "slow", each read takes 60 ms.
//
// With "efa", "cxi" or "opx" it goes by that name, and with "tcp_too" also by
// its own. The first two refuse IP addresses, and have four cards.
// - efa offers the fabric efa-direct first, as libfabric 2.1 does. Nothing can
//   read from an endpoint of that which has not been given its address.
// - cxi has no fi_cq_signal. Only endpoints of one VNI reach each other, and
//   without a key that is the first in $SLINGSHOT_VNIS.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <map>
#include <mutex>
#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <set>
#include <sstream>
#include <string>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>
#include <vector>

namespace {

bool demands(const std::string &word) {
  const char *words = std::getenv("STRICT_FABRIC");
  return (" " + std::string(words ? words : "") + " ").find(" " + word + " ") !=
         std::string::npos;
}

int demandedModes() {
  const std::pair<const char *, int> modeBits[] = {
      {"local", FI_MR_LOCAL},         {"raw", FI_MR_RAW},
      {"virt_addr", FI_MR_VIRT_ADDR}, {"allocated", FI_MR_ALLOCATED},
      {"prov_key", FI_MR_PROV_KEY},   {"mmu_notify", FI_MR_MMU_NOTIFY},
      {"rma_event", FI_MR_RMA_EVENT}, {"endpoint", FI_MR_ENDPOINT},
      {"hmem", FI_MR_HMEM},           {"collective", FI_MR_COLLECTIVE}};
  int modes = 0;
  for (auto [word, bit] : modeBits)
    modes |= demands(word) ? bit : 0;
  return modes;
}

void require(bool condition, const char *rule) {
  if (condition)
    return;
  std::fprintf(stderr, "strict libfabric: broken rule: %s\n", rule);
  std::abort();
}

void *realSymbol(const char *name) {
  static void *library = dlopen(DS_REAL_FABRIC, RTLD_NOW | RTLD_LOCAL);
  require(library, "the real library is there");
  return dlsym(library, name);
}
#define REAL(function)                                                         \
  reinterpret_cast<decltype(&(function))>(realSymbol(#function))

const char *tcpProvider() {
  return REAL(fi_version)() < FI_VERSION(1, 18) ? "net" : "tcp";
}

std::string disguise() {
  for (const char *name : {"efa", "cxi", "opx"})
    if (demands(name))
      return name;
  return tcpProvider();
}

std::vector<std::string> itemsOf(const char *variable) {
  const char *text = std::getenv(variable);
  std::istringstream list(text ? text : "");
  std::vector<std::string> items;
  for (std::string item; getline(list, item, ',');)
    items.push_back(item);
  return items;
}

/// A card's provider needs no help to be safe among threads, and the real one
/// does.
std::recursive_mutex progress;

/// Stands between objects of one kind and their table of functions.
template <class Table>
struct Hook {
  Table real, hooked;
  std::once_flag once;

  template <class Change>
  void install(Table *&table, Change change) {
    std::call_once(once, [&] {
      hooked = real = *table;
      change(hooked);
    });
    table = &hooked;
  }
};

Hook<fi_ops_fabric> fabricCalls;
Hook<fi_ops_domain> domainCalls;
Hook<fi_ops_mr> registrationCalls;
Hook<fi_ops_rma> readCalls;
Hook<fi_ops_av> addressCalls;
Hook<fi_ops_cq> queueCalls;
Hook<fi_ops_cm> nameCalls;
Hook<fi_ops> domainBasics, addressBasics;

// Regions. Peers can read one only once all that is demanded has been done.

struct Region {
  fid_mr handle{}; ///< First, so that a fid is a Region.
  fid *domain = nullptr;
  const char *start = nullptr;
  size_t sizeBytes = 0;
  uint64_t access = 0, key = 0;
  bool isBound = false, isEnabled = false, isRefreshed = false;
  fid_mr *real = nullptr;
};

struct RawKey {
  uint64_t base, padding, key;
};

std::mutex mutex;
std::set<const Region *> regions;
std::multimap<const fid *, uint64_t> mappedKeys; ///< By domain.
std::map<const fid *, size_t> addressCounts;
std::atomic<uint64_t> readsChecked, registrations;
constexpr uint64_t providersMark = 0x5a5a5a5a, mappedMark = 0x3c3c3c3c;

Region &regionOf(fid *handle) { return *reinterpret_cast<Region *>(handle); }

void requireBacked(const Region &region) {
  size_t pageBytes = sysconf(_SC_PAGESIZE);
  size_t skipBytes = uintptr_t(region.start) % pageBytes;
  std::vector<unsigned char> pages(
      (skipBytes + region.sizeBytes + pageBytes - 1) / pageBytes);
  mincore(const_cast<char *>(region.start) - skipBytes,
          skipBytes + region.sizeBytes, pages.data());
  for (unsigned char page : pages)
    require(page & 1, "a region is backed by pages");
}

int openIfReady(Region &region) {
  if (demands("endpoint") && !region.isEnabled)
    return 0;
  region.handle.key = demands("raw") ? FI_KEY_NOTAVAIL : region.key;
  if (demands("mmu_notify") && !region.isRefreshed)
    return 0;
  std::lock_guard lock(progress);
  return registrationCalls.real.reg(region.domain, region.start,
                                    region.sizeBytes, region.access, 0,
                                    region.key, 0, &region.real, nullptr);
}

int closeRegion(fid *handle) {
  Region *region = &regionOf(handle);
  std::unique_lock closing(progress);
  int code = region->real ? fi_close(&region->real->fid) : 0;
  closing.unlock();
  std::lock_guard lock(mutex);
  regions.erase(region);
  delete region;
  return code;
}

int bindRegion(fid *handle, fid *endpoint, uint64_t flags) {
  require(demands("endpoint") && endpoint->fclass == FI_CLASS_EP && flags == 0,
          "a region is bound to an endpoint, and only on demand");
  regionOf(handle).isBound = true;
  return 0;
}

int controlRegion(fid *handle, int command, void *argument) {
  Region &region = regionOf(handle);
  if (command == FI_ENABLE) {
    require(region.isBound, "a region is bound before it is enabled");
    region.isEnabled = true;
    return openIfReady(region);
  }
  if (command == FI_REFRESH && demands("mmu_notify")) {
    requireBacked(region);
    region.isRefreshed = true;
    return openIfReady(region);
  }
  if (command != FI_GET_RAW_MR || !demands("raw"))
    return -FI_ENOSYS;
  auto &asked = *static_cast<struct fi_mr_raw_attr *>(argument);
  if (std::exchange(*asked.key_size, sizeof(RawKey)) < sizeof(RawKey))
    return -FI_ETOOSMALL;
  RawKey raw{uintptr_t(region.start), 0, region.key};
  *asked.base_addr = raw.base;
  std::memcpy(asked.raw_key, &raw, sizeof(raw));
  return 0;
}

int registerRegion(fid *domain, const void *start, size_t sizeBytes,
                   uint64_t access, uint64_t offset, uint64_t key, uint64_t,
                   fid_mr **result, void *) {
  static fi_ops calls{sizeof(fi_ops), closeRegion, bindRegion, controlRegion};
  static thread_local uint64_t attempts = 0;
  require(sizeBytes > 0 && offset == 0, "a region has bytes, and no offset");
  if (demands("short_keys")) {
    require(demands("raw") || key <= UINT32_MAX, "a key fits mr_key_size");
    if (++attempts % 2)
      return -FI_ENOKEY;
  }
  ++registrations;
  auto *region = new Region{{{FI_CLASS_MR, nullptr, &calls}},
                            domain,
                            static_cast<const char *>(start),
                            sizeBytes,
                            access,
                            demands("prov_key") ? key ^ providersMark : key};
  region->handle.mem_desc = region;
  region->handle.key = FI_KEY_NOTAVAIL;
  if (demands("allocated"))
    requireBacked(*region);
  *result = &region->handle;
  std::lock_guard lock(mutex);
  regions.insert(region);
  return openIfReady(*region);
}

// Raw keys, at the reader.

auto findMapped(const fid *domain, uint64_t key) {
  auto [entry, end] = mappedKeys.equal_range(domain);
  while (entry != end && entry->second != key)
    ++entry;
  require(entry != end, "a raw key is mapped while it is in use");
  return entry;
}

int controlDomain(fid *domain, int command, void *argument) {
  std::lock_guard lock(mutex);
  if (command == FI_UNMAP_KEY) {
    mappedKeys.erase(findMapped(domain, *static_cast<uint64_t *>(argument)));
    return 0;
  }
  if (command != FI_MAP_RAW_MR)
    return -FI_ENOSYS;
  auto &asked = *static_cast<struct fi_mr_map_raw *>(argument);
  RawKey raw{};
  require(asked.key_size == sizeof(raw), "a raw key arrives whole");
  std::memcpy(&raw, asked.raw_key, sizeof(raw));
  require(asked.base_addr == raw.base, "a raw key comes with its base");
  *asked.key = mappedKeys.emplace(domain, raw.key ^ mappedMark)->second;
  return 0;
}

int closeDomain(fid *domain) {
  std::lock_guard lock(mutex);
  require(!mappedKeys.contains(domain), "keys are unmapped before the end");
  for (const Region *region : regions)
    require(region->domain != domain, "regions close before their domain");
  std::fprintf(stderr, "strict libfabric: %ju regions registered\n",
               uintmax_t(registrations));
  return domainBasics.real.close(domain);
}

// Reads, addresses and queues.

constexpr size_t trialBytes = 10240;
constexpr uint16_t unreachable = UINT16_MAX;

std::map<const fid_ep *, const fid *> domainOfEndpoint;
/// By domain, or by its endpoint. An address has it in its padding.
std::map<const fid *, uint16_t> networks;
std::map<fi_addr_t, uint16_t> networksOfPeers;

uint16_t networkOf(const fi_info &info) {
  std::string provider = info.fabric_attr->prov_name;
  if (std::string(info.fabric_attr->name) == "efa-direct")
    return unreachable;
  if (provider != "cxi")
    return 0;
  std::vector<std::string> vnis = itemsOf("SLINGSHOT_VNIS"),
                           devices = itemsOf("SLINGSHOT_DEVICES");
  struct Key {
    uint32_t service;
    uint16_t vni;
  } key{};
  const fi_domain_attr &domain = *info.domain_attr;
  if (!domain.auth_key)
    return vnis.empty() ? 1 : std::stoi(vnis[0]);
  require(domain.auth_key_size == sizeof(key), "a key is a cxi_auth_key");
  std::memcpy(&key, domain.auth_key, sizeof(key));
  require(std::ranges::count(vnis, std::to_string(key.vni)) > 0 &&
              std::to_string(key.service) ==
                  itemsOf("SLINGSHOT_SVC_IDS")
                      .at(std::ranges::find(devices, domain.name) -
                          devices.begin()),
          "a key has the card's own service, and one of its VNIs");
  return key.vni;
}

int nameEndpoint(fid *endpoint, void *name, size_t *sizeBytes) {
  int code = nameCalls.real.getname(endpoint, name, sizeBytes);
  std::lock_guard lock(mutex);
  if (code == 0)
    std::memcpy(static_cast<sockaddr_in *>(name)->sin_zero,
                &networks.at(endpoint), sizeof(uint16_t));
  return code;
}

ssize_t checkedRead(fid_ep *endpoint, void *into, size_t sizeBytes,
                    void *descriptor, fi_addr_t peer, uint64_t address,
                    uint64_t key, void *context) {
  std::unique_lock lock(mutex);
  if (uint16_t own = networks.at(&endpoint->fid);
      own == unreachable || (own != 0 && own != networksOfPeers.at(peer)))
    return -FI_EHOSTUNREACH;
  if (demands("local")) {
    const auto *region = static_cast<const Region *>(descriptor);
    const auto *first = static_cast<const char *>(into);
    require(regions.contains(region) && region->real &&
                (region->access & FI_READ) && first >= region->start &&
                first + sizeBytes <= region->start + region->sizeBytes,
            "a read lands in the region that its descriptor names");
  }
  if (demands("raw"))
    key = findMapped(domainOfEndpoint.at(endpoint), key)->second ^ mappedMark;
  lock.unlock();
  ++readsChecked;
  if (static std::atomic<bool> hasGarbled;
      sizeBytes > 1 && sizeBytes != trialBytes &&
      (demands("garble_all") ||
       (demands("garble_one") && !hasGarbled.exchange(true)))) {
    std::fputs("strict libfabric: garbling a read\n", stderr);
    ++address;
    --sizeBytes;
  }
  ssize_t code = readCalls.real.read(endpoint, into, sizeBytes, nullptr, peer,
                                     address, key, context);
  if (code == 0 && demands("slow"))
    usleep(60'000);
  return code;
}

int openEndpoint(fid_domain *domain, fi_info *info, fid_ep **result,
                 void *context) {
  // The provider opens one of its own for each connection.
  if (info->ep_attr->type != FI_EP_RDM)
    return domainCalls.real.endpoint(domain, info, result, context);
  fi_info *real = static_cast<fi_info *>(domain->fid.context);
  require(info->domain_attr->mr_mode == demandedModes(), "mr_mode is kept");
  if (int code = domainCalls.real.endpoint(domain, real, result, context))
    return code;
  readCalls.install((*result)->rma, [](auto &to) { to.read = checkedRead; });
  std::lock_guard lock(mutex);
  domainOfEndpoint[*result] = &domain->fid;
  networks[&(*result)->fid] = networks.at(&domain->fid);
  nameCalls.install((*result)->cm, [](auto &to) { to.getname = nameEndpoint; });
  return 0;
}

int insertAddresses(fid_av *vector, const void *names, size_t count,
                    fi_addr_t *result, uint64_t flags, void *context) {
  std::lock_guard lock(mutex);
  addressCounts[&vector->fid] += count;
  require(count == 1, "addresses come one by one");
  sockaddr_in name = *static_cast<const sockaddr_in *>(names);
  uint16_t network = 0;
  std::memcpy(&network, name.sin_zero, sizeof(network));
  std::ranges::fill(name.sin_zero, 0);
  int code = addressCalls.real.insert(vector, &name, 1, result, flags, context);
  networksOfPeers[*result] = network;
  return code;
}

int removeAddresses(fid_av *vector, fi_addr_t *gone, size_t count,
                    uint64_t flags) {
  std::lock_guard lock(mutex);
  addressCounts[&vector->fid] -= count;
  return addressCalls.real.remove(vector, gone, count, flags);
}

int closeAddresses(fid *vector) {
  std::lock_guard lock(mutex);
  if (auto used = addressCounts.extract(vector))
    std::fprintf(stderr,
                 "strict libfabric: %ju reads checked, %zu addresses left\n",
                 uintmax_t(readsChecked), used.mapped());
  return addressBasics.real.close(vector);
}

int openAddresses(fid_domain *domain, fi_av_attr *options, fid_av **result,
                  void *context) {
  if (int code = domainCalls.real.av_open(domain, options, result, context))
    return code;
  addressCalls.install((*result)->ops, [](auto &to) {
    to.insert = insertAddresses;
    to.remove = removeAddresses;
  });
  addressBasics.install((*result)->fid.ops,
                        [](auto &to) { to.close = closeAddresses; });
  return 0;
}

ssize_t readQueue(fid_cq *queue, void *entries, size_t count) {
  std::lock_guard lock(progress);
  return queueCalls.real.read(queue, entries, count);
}

ssize_t awaitQueue(fid_cq *queue, void *entries, size_t count, const void *,
                   int milliseconds) {
  ssize_t code = readQueue(queue, entries, count);
  for (; code == -FI_EAGAIN && milliseconds > 0; --milliseconds) {
    usleep(1000);
    code = readQueue(queue, entries, count);
  }
  return code;
}

int refuseSignal(fid_cq *) {
  std::fputs("strict libfabric: a wait was not ended\n", stderr);
  return -FI_ENOSYS;
}

int openQueue(fid_domain *domain, fi_cq_attr *options, fid_cq **result,
              void *context) {
  if (demands("no_wait") && options->wait_obj != FI_WAIT_NONE)
    return -FI_ENOSYS;
  int code = domainCalls.real.cq_open(domain, options, result, context);
  if (code == 0 && (demands("no_wait") || disguise() != tcpProvider()))
    queueCalls.install((*result)->ops, [](auto &to) {
      to.read = readQueue;
      to.sread = demands("no_wait") ? nullptr : awaitQueue;
      to.signal = demands("no_wait") ? nullptr : refuseSignal;
    });
  return code;
}

void setName(char *&name, const std::string &to) {
  std::free(std::exchange(name, strdup(to.c_str())));
}

std::string realFabric, realDomain; ///< Those under the cards.

/// Card N is at fade:0N:00.0.
fid_nic *makeCard(uint8_t number) {
  struct Card {
    fid_nic nic{};
    fi_bus_attr bus{};
  };
  static std::array<Card, 4> cards;
  static fi_ops calls{sizeof(fi_ops), [](fid *) { return 0; }, nullptr,
                      [](fid *card, int command, void *copy) {
                        if (command == FI_DUP)
                          *static_cast<fid **>(copy) = card;
                        return command == FI_DUP ? 0 : -FI_ENOSYS;
                      }};
  Card &card = cards.at(number);
  card.bus = {FI_BUS_PCI, {{0xfade, number, 0, 0}}};
  card.nic = {{FI_CLASS_NIC, nullptr, &calls}, nullptr, &card.bus};
  return &card.nic;
}

/// In place of `info`, an offer for each fabric and card.
fi_info *offerCards(fi_info *info) {
  std::lock_guard lock(mutex);
  realFabric = info->fabric_attr->name;
  realDomain = info->domain_attr->name;
  std::vector<std::string> fabrics = {disguise()};
  if (demands("efa"))
    fabrics.insert(fabrics.begin(), "efa-direct");
  fi_info *first = nullptr, **last = &first;
  for (const std::string &fabric : fabrics)
    for (uint8_t card = 0; card < 4; ++card, last = &(*last)->next) {
      *last = REAL(fi_dupinfo)(info);
      setName((*last)->fabric_attr->name, fabric);
      setName((*last)->domain_attr->name, disguise() + std::to_string(card));
      (*last)->nic = makeCard(card);
    }
  REAL(fi_freeinfo)(info);
  return first;
}

/// What the real provider makes of an offer that this library made.
fi_info *undisguise(const fi_info *info) {
  static std::vector<fi_info *> keptUntilExit;
  fi_info *real = REAL(fi_dupinfo)(info);
  // It does address regions virtually, if it is asked to.
  real->domain_attr->mr_mode &= FI_MR_VIRT_ADDR;
  real->domain_attr->mr_key_size = sizeof(uint64_t);
  setName(real->fabric_attr->prov_name, tcpProvider());
  auto dropKey = [](auto &attributes) {
    std::free(std::exchange(attributes.auth_key, nullptr));
    attributes.auth_key_size = 0;
  };
  dropKey(*real->domain_attr);
  dropKey(*real->ep_attr);
  std::lock_guard lock(mutex);
  if (std::exchange(real->nic, nullptr)) {
    setName(real->fabric_attr->name, realFabric);
    setName(real->domain_attr->name, realDomain);
  }
  return keptUntilExit.emplace_back(real);
}

int openDomain(fid_fabric *fabric, fi_info *info, fid_domain **result, void *) {
  fi_info *real = undisguise(info);
  if (int code = fabricCalls.real.domain(fabric, real, result, real))
    return code;
  if (info->nic)
    std::fprintf(stderr, "strict libfabric: on the card %s\n",
                 info->domain_attr->name);
  if (std::lock_guard lock(mutex); true)
    networks[&(*result)->fid] = networkOf(*info);
  domainCalls.install((*result)->ops, [](auto &to) {
    to.endpoint = openEndpoint;
    to.av_open = openAddresses;
    to.cq_open = openQueue;
  });
  registrationCalls.install((*result)->mr,
                            [](auto &to) { to.reg = registerRegion; });
  domainBasics.install((*result)->fid.ops, [](auto &to) {
    to.control = controlDomain;
    to.close = closeDomain;
  });
  return 0;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): these are libfabric's names.
uint32_t fi_version() {
  return demands("old") ? FI_VERSION(1, 15) : REAL(fi_version)();
}
const char *fi_strerror(int code) { return REAL(fi_strerror)(code); }
fi_info *fi_dupinfo(const fi_info *info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(fi_info *info) { REAL(fi_freeinfo)(info); }

int fi_getinfo(uint32_t version, const char *node, const char *service,
               uint64_t, const fi_info *hints, fi_info **result) {
  if (version > fi_version())
    return -FI_ENOSYS;
  const char *wanted = hints->fabric_attr->prov_name;
  std::string name = demands("tcp_too") && wanted && wanted != disguise()
                         ? tcpProvider()
                         : disguise();
  bool hasCards = name == "efa" || name == "cxi";
  if ((wanted && wanted != name) || (hasCards && node) ||
      (demandedModes() & ~hints->domain_attr->mr_mode))
    return -FI_ENODATA;
  if (int code = REAL(fi_getinfo)(version, node ? node : "127.0.0.1", service,
                                  FI_SOURCE, undisguise(hints), result))
    return code;
  fi_info &info = **result;
  fi_freeinfo(std::exchange(info.next, nullptr));
  info.domain_attr->mr_mode = demandedModes();
  info.domain_attr->mr_key_size = demands("raw")          ? sizeof(RawKey)
                                  : demands("short_keys") ? sizeof(uint32_t)
                                                          : sizeof(uint64_t);
  setName(info.fabric_attr->prov_name, name);
  if (hasCards)
    *result = offerCards(&info);
  return 0;
}

int fi_fabric(fi_fabric_attr *options, fid_fabric **result, void *context) {
  fi_fabric_attr real = *options;
  real.prov_name = const_cast<char *>(tcpProvider());
  if (std::string(real.name).starts_with(disguise()) &&
      disguise() != tcpProvider())
    real.name = realFabric.data();
  if (int code = REAL(fi_fabric)(&real, result, context))
    return code;
  fabricCalls.install((*result)->ops, [](auto &to) { to.domain = openDomain; });
  return 0;
}
// NOLINTEND(readability-identifier-naming)
