#include "runtime/net/FabricEndpoint.h"

#include "runtime/format/Text.h"
#include "runtime/net/Session.h"

#include <csignal>
#include <cstring>
#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

namespace ds {
namespace {

/// Best first. `net` is 1.17's name for what 2.x calls `tcp`. The `shm`
/// provider is left out on purpose: it checks neither keys nor bounds, and it
/// can hang a tap whose reader is killed.
constexpr const char *providers[] = {"verbs;ofi_rxm", "net", "tcp"};

constexpr uint32_t apiVersion = FI_VERSION(1, 17);

/// Libraries that libfabric loads install handlers for these signals, which
/// are the application's to handle.
class SignalHandlerGuard {
public:
  SignalHandlerGuard() {
    for (size_t i = 0; i < numbers.size(); ++i)
      sigaction(numbers[i], nullptr, &handlers[i]);
  }
  ~SignalHandlerGuard() {
    for (size_t i = 0; i < numbers.size(); ++i)
      sigaction(numbers[i], &handlers[i], nullptr);
  }

private:
  static constexpr std::array numbers = {SIGSEGV, SIGBUS, SIGILL,
                                         SIGABRT, SIGINT, SIGTERM};
  std::array<struct sigaction, numbers.size()> handlers{};
};

/// The few functions that libfabric exports; the rest are inline. It is loaded
/// on demand because loading takes a fifth of a second.
struct Library {
  decltype(&fi_getinfo) getInfo = nullptr;
  decltype(&fi_dupinfo) copyInfo = nullptr;
  decltype(&fi_freeinfo) freeInfo = nullptr;
  decltype(&fi_fabric) openFabric = nullptr;
  decltype(&fi_strerror) explain = nullptr;
};

Expected<Library> loadLibrary() {
  void *handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
  Library library;
  auto find = [&](auto &function, const char *symbol) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(
        dlsym(handle, symbol));
    return function != nullptr;
  };
  if (handle && find(library.getInfo, "fi_getinfo") &&
      find(library.copyInfo, "fi_dupinfo") &&
      find(library.freeInfo, "fi_freeinfo") &&
      find(library.openFabric, "fi_fabric") &&
      find(library.explain, "fi_strerror"))
    return library;
  return Error{std::string("cannot load libfabric: ") + dlerror()};
}

const Expected<Library> &library() {
  static const Expected<Library> loaded = loadLibrary();
  return loaded;
}

std::shared_ptr<fi_info> findProvider(const std::string &address,
                                      const std::string &provider) {
  std::shared_ptr<fi_info> hints(library()->copyInfo(nullptr),
                                 library()->freeInfo);
  if (!hints)
    return nullptr;
  hints->caps = FI_RMA | FI_READ | FI_REMOTE_READ;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
                                FI_MR_PROV_KEY | FI_MR_LOCAL | FI_MR_ENDPOINT;
  hints->fabric_attr->prov_name = strdup(provider.c_str());
  fi_info *found = nullptr;
  if (library()->getInfo(apiVersion, address.c_str(), nullptr, FI_SOURCE,
                         hints.get(), &found) != 0)
    return nullptr;
  return {found, library()->freeInfo};
}

/// Calls a function that opens an object through an out-parameter.
template <class Object, class Open>
int acquire(FabricHandle<Object> &handle, Open open) {
  Object *object = nullptr;
  int code = open(&object);
  if (code == 0)
    handle.reset(object);
  return code;
}

} // namespace

Error fabricError(std::string_view action, ssize_t code) {
  return {"libfabric cannot " + std::string(action) + ": " +
          library()->explain(static_cast<int>(std::abs(code)))};
}

Status FabricEndpoint::connectParts() {
  fi_av_attr peerOptions{.type = FI_AV_UNSPEC};
  fi_cq_attr queueOptions{.format = FI_CQ_FORMAT_CONTEXT,
                          .wait_obj = FI_WAIT_UNSPEC};
  size_t nameBytes = 256;
  name.resize(nameBytes);
  int code = 0;
  auto failed = [&](int result) { return (code = result) != 0; };
  if (failed(acquire(fabric,
                     [&](auto out) {
                       return library()->openFabric(info->fabric_attr, out,
                                                    nullptr);
                     })) ||
      failed(acquire(domain, [&](auto out) {
        return fi_domain(fabric.get(), info.get(), out, nullptr);
      })))
    return fabricError("open its domain", code);
  if (failed(acquire(peers,
                     [&](auto out) {
                       return fi_av_open(domain.get(), &peerOptions, out,
                                         nullptr);
                     })) ||
      failed(acquire(completions, [&](auto out) {
        return fi_cq_open(domain.get(), &queueOptions, out, nullptr);
      })))
    return fabricError("open its queues", code);
  if (failed(acquire(endpoint,
                     [&](auto out) {
                       return fi_endpoint(domain.get(), info.get(), out,
                                          nullptr);
                     })) ||
      failed(fi_ep_bind(endpoint.get(), &peers->fid, 0)) ||
      failed(fi_ep_bind(endpoint.get(), &completions->fid,
                        FI_TRANSMIT | FI_RECV)) ||
      failed(fi_enable(endpoint.get())) ||
      failed(fi_getname(&endpoint->fid, name.data(), &nameBytes)))
    return fabricError("open an endpoint", code);
  name.resize(nameBytes);
  return {};
}

Expected<std::unique_ptr<FabricEndpoint>>
FabricEndpoint::open(const std::string &address, const std::string &provider) {
  SignalHandlerGuard guard;
  if (!library())
    return library().error();
  std::vector<std::string> candidates(std::begin(providers),
                                      std::end(providers));
  if (!provider.empty())
    candidates = {provider};
  Error failure{"libfabric has none of the providers " + join(candidates) +
                " for " + address};
  for (const std::string &candidate : candidates) {
    auto result = std::make_unique<FabricEndpoint>();
    result->info = findProvider(address, candidate);
    if (!result->info)
      continue;
    Status connected = result->connectParts();
    if (connected)
      return result;
    failure = connected.error();
  }
  return failure;
}

Expected<FabricEndpoint::Region>
FabricEndpoint::registerMemory(ByteSpan bytes, uint64_t access) const {
  // The key is all that guards the region, so it must not be guessable.
  uint64_t key = 0;
  std::memcpy(&key, randomSecret().data(),
              std::min(info->domain_attr->mr_key_size, sizeof(key)));
  Region region;
  int code = acquire(region.handle, [&](auto out) {
    return fi_mr_reg(domain.get(), bytes.data(), bytes.size(), access, 0, key,
                     0, out, nullptr);
  });
  int mode = info->domain_attr->mr_mode;
  if (code == 0 && (mode & FI_MR_ENDPOINT)) {
    code = fi_mr_bind(region.handle.get(), &endpoint->fid, 0);
    if (code == 0)
      code = fi_mr_enable(region.handle.get());
  }
  if (code != 0)
    return fabricError("register memory", code);
  region.extent = {
      mode & FI_MR_VIRT_ADDR ? reinterpret_cast<uintptr_t>(bytes.data()) : 0,
      fi_mr_key(region.handle.get())};
  return region;
}

} // namespace ds
