#include "runtime/net/Providers.h"

#include "runtime/net/Cards.h"
#include "runtime/net/FabricLibrary.h"
#include "runtime/net/Sockets.h"
#include "runtime/support/Text.h"
#include "runtime/support/Threads.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace ds {
namespace {

struct KnownProvider {
  const char *name;
  /// If not, it has addresses of its own, and takes an IP one for a mistake.
  bool usesIp;
};

/// Best first. `net` is 1.17's name for what later versions call `tcp`.
constexpr KnownProvider knownProviders[] = {{"cxi", false},
                                            {"efa", false},
                                            {"verbs;ofi_rxm", true},
                                            {"net", true},
                                            {"tcp", true}};

/// FabricEndpoint does what the first seven ask. The rest bind only a caller
/// with counters, device memory or collectives.
constexpr int obeyedModes = FI_MR_LOCAL | FI_MR_RAW | FI_MR_VIRT_ADDR |
                            FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                            FI_MR_MMU_NOTIFY | FI_MR_ENDPOINT |
                            FI_MR_RMA_EVENT | FI_MR_HMEM | FI_MR_COLLECTIVE;

/// Null if there is none. An empty `provider` or `address` stands for any.
std::shared_ptr<fi_info> listOffers(const std::string &provider,
                                    const std::string &address) {
  SignalHandlerGuard guard;
  const FabricLibrary &library = *fabricLibrary();
  std::shared_ptr<fi_info> hints(library.copyInfo(nullptr), library.freeInfo);
  if (!hints)
    return nullptr;
  hints->caps = FI_RMA | FI_READ | FI_REMOTE_READ;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->mr_mode = obeyedModes;
  if (!provider.empty())
    hints->fabric_attr->prov_name = strdup(provider.c_str());
  fi_info *found = nullptr;
  if (library.getInfo(
          fabricApiVersion, address.empty() ? nullptr : address.c_str(),
          nullptr, address.empty() ? 0 : FI_SOURCE, hints.get(), &found) != 0)
    return nullptr;
  return {found, library.freeInfo};
}

std::set<std::string> offeredProviders(const std::string &address) {
  std::set<std::string> names;
  std::shared_ptr<fi_info> offers = listOffers("", address);
  for (const fi_info *each = offers.get(); each; each = each->next)
    if (checkProviderIsSafe(each->fabric_attr->prov_name))
      names.insert(each->fabric_attr->prov_name);
  return names;
}

Error lackOf(const std::string &provider, const std::string &address) {
  std::set<std::string> names = offeredProviders(address);
  std::string message = "libfabric " + fabricLibrary()->version +
                        " has no provider " + quote(provider) +
                        (address.empty() ? " on this host" : " for " + address);
  if (!names.empty())
    message += "; it has " + join({names.begin(), names.end()});
  if (const char *filter = std::getenv("FI_PROVIDER"))
    message += " (FI_PROVIDER is " + quote(filter) + ")";
  return {message};
}

/// The best offer for each card.
std::vector<fi_info *> offersByCard(fi_info *offers) {
  std::vector<fi_info *> best;
  std::set<std::string> cards;
  for (fi_info *each = offers; each; each = each->next)
    // From libfabric 2.1 this fabric comes first, and it lets a peer read only
    // once the tap has entered that peer's address.
    if (std::string_view(each->fabric_attr->name) != "efa-direct" &&
        cards.insert(each->domain_attr->name).second)
      best.push_back(each);
  return best;
}

} // namespace

bool isTcp(const std::string &provider) {
  std::string core = provider.substr(0, provider.find(';'));
  return core == "net" || core == "tcp";
}

std::vector<std::string> providersToTry(const std::string &address,
                                        const std::string &named) {
  std::vector<std::string> names = defaultProviders(address);
  std::erase_if(names, [&](const std::string &name) {
    return name == named || (!named.empty() && !isTcp(name)) ||
           !findProvider(name, address);
  });
  if (!named.empty())
    names.insert(names.begin(), named);
  // A site's FI_PROVIDER may leave only some that we do not know.
  if (names.empty() && fabricLibrary() && std::getenv("FI_PROVIDER"))
    std::ranges::copy(offeredProviders(address), std::back_inserter(names));
  // Trying this one gives the reason why there are none.
  return names.empty() ? std::vector<std::string>{"tcp"} : names;
}

std::vector<std::string> defaultProviders(const std::string &address) {
  std::vector<std::string> names;
  // Within a host, efa would hand its reads to shm.
  for (const KnownProvider &known : knownProviders)
    if (known.usesIp || address != loopbackAddress)
      names.emplace_back(known.name);
  return names;
}

Status checkProviderIsSafe(const std::string &provider) {
  if (strcasecmp(provider.substr(0, provider.find(';')).c_str(), "shm") != 0)
    return {};
  return Error{"libfabric's provider 'shm' checks neither keys nor bounds, and "
               "can hang a rank; for shared memory, set transport = \"shm\""};
}

Expected<std::shared_ptr<fi_info>> findProvider(const std::string &provider,
                                                const std::string &address) {
  if (Status safe = checkProviderIsSafe(provider); !safe)
    return safe.error();
  if (!fabricLibrary())
    return fabricLibrary().error();
  bool usesIp = std::ranges::none_of(knownProviders, [&](const auto &known) {
    return provider == known.name && !known.usesIp;
  });
  std::shared_ptr<fi_info> offers = listOffers(provider, usesIp ? address : "");
  if (!offers)
    return lackOf(provider, usesIp ? address : "");
  if (!usesIp) {
    std::vector<fi_info *> cards = offersByCard(offers.get());
    if (cards.empty())
      return lackOf(provider, "");
    fi_info &card = chooseCard(cards);
    joinJobsNetwork(card);
    return std::shared_ptr<fi_info>(offers, &card);
  }
  // A provider's own endpoints are leaner than those layered over it.
  for (fi_info *each = offers.get(); each; each = each->next)
    if (provider == each->fabric_attr->prov_name)
      return std::shared_ptr<fi_info>(offers, each);
  // A name can also be a pattern, such as "^tcp".
  if (Status safe = checkProviderIsSafe(offers->fabric_attr->prov_name); !safe)
    return safe.error();
  return offers;
}

Status checkProviderIsHere(const std::string &provider) {
  Status outcome;
  // So that no thread which libfabric starts can take the process's signals.
  startQuietThread("ds-fabric", [&] {
    if (auto found = findProvider(provider, ""); !found)
      outcome = found.error();
  }).join();
  return outcome;
}

Expected<std::string> describeFabricLibrary() {
  const Expected<FabricLibrary> &library = fabricLibrary();
  if (!library)
    return library.error();
  return "libfabric " + library->version + " (" + library->path + ")";
}

} // namespace ds
