#include "runtime/net/FabricEndpoint.h"

#include "runtime/net/Providers.h"
#include "runtime/net/Session.h"
#include "runtime/support/Text.h"

#include <cstring>
#include <rdma/fi_cm.h>
#include <thread>
#include <unistd.h>

namespace ds {
namespace {

/// A short random key may be one that is in use.
constexpr int maxKeyAttempts = 16;

/// Gives every page a frame. One that is only read may be a shared zero page.
void backWithPages(ByteSpan bytes, bool willBeWritten) {
  uintptr_t pageBytes = sysconf(_SC_PAGESIZE);
  for (auto at = uintptr_t(bytes.data()), end = at + bytes.size(); at < end;
       at += pageBytes - at % pageBytes) {
    auto *byte = reinterpret_cast<volatile char *>(at);
    if (willBeWritten)
      *byte = 0;
    else
      (void)*byte;
  }
}

/// Calls a function that opens an object. After `arguments`, each takes an
/// out-parameter and a context.
template <class Object>
int acquire(FabricHandle<Object> &handle, auto open, auto... arguments) {
  Object *object = nullptr;
  int code = open(arguments..., &object, nullptr);
  if (code == 0)
    handle.reset(object);
  return code;
}

} // namespace

int FabricEndpoint::openCompletionQueue() {
  auto openWith = [&](fi_wait_obj waitObject) {
    fi_cq_attr options{.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = waitObject};
    return acquire(completions, fi_cq_open, domain.get(), &options);
  };
  // efa, for one, long had no wait objects.
  canWait = openWith(FI_WAIT_UNSPEC) == 0;
  return canWait ? 0 : openWith(FI_WAIT_NONE);
}

ssize_t FabricEndpoint::awaitCompletions(std::span<fi_cq_entry> entries,
                                         Milliseconds longest) const {
  if (canWait)
    return fi_cq_sread(completions.get(), entries.data(), entries.size(),
                       nullptr, static_cast<int>(longest.count()));
  ssize_t count = fi_cq_read(completions.get(), entries.data(), entries.size());
  if (count == -FI_EAGAIN)
    std::this_thread::sleep_for(std::chrono::microseconds(longest) / 100);
  return count;
}

void FabricEndpoint::interruptWait() const {
  if (canWait)
    fi_cq_signal(completions.get());
}

Status FabricEndpoint::connectParts() {
  fi_av_attr peerOptions{.type = FI_AV_UNSPEC};
  size_t nameBytes = 256;
  name.resize(nameBytes);
  int code = 0;
  auto failed = [&](int result) { return (code = result) != 0; };
  if (failed(acquire(fabric, fabricLibrary()->openFabric, info->fabric_attr)) ||
      failed(acquire(domain, fi_domain, fabric.get(), info.get())))
    return fabricError("open its domain", code);
  if (failed(acquire(peers, fi_av_open, domain.get(), &peerOptions)) ||
      failed(openCompletionQueue()))
    return fabricError("open its queues", code);
  if (failed(acquire(endpoint, fi_endpoint, domain.get(), info.get())) ||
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
  Error failure;
  for (const std::string &candidate :
       provider.empty() ? providersToTry(address, "") : std::vector{provider}) {
    Expected<std::shared_ptr<fi_info>> found = findProvider(candidate, address);
    if (!found)
      return found.error();
    auto result = std::make_unique<FabricEndpoint>();
    result->info = *found;
    Status connected = result->connectParts();
    if (connected)
      return result;
    failure = {connected.error().message + " (provider " + quote(candidate) +
               ")"};
  }
  return failure;
}

int FabricEndpoint::activate(fid_mr *region, ByteSpan bytes) const {
  int code = 0;
  if (demands(FI_MR_ENDPOINT)) {
    code = fi_mr_bind(region, &endpoint->fid, 0);
    if (code == 0)
      code = fi_mr_enable(region);
  }
  iovec whole{const_cast<std::byte *>(bytes.data()), bytes.size()};
  if (code == 0 && demands(FI_MR_MMU_NOTIFY))
    code = fi_mr_refresh(region, &whole, 1, 0);
  return code;
}

Expected<FabricEndpoint::Region>
FabricEndpoint::registerMemory(ByteSpan bytes, uint64_t access) const {
  if (demands(FI_MR_ALLOCATED | FI_MR_MMU_NOTIFY))
    backWithPages(bytes, access & FI_READ);
  size_t keyBytes = info->domain_attr->mr_key_size;
  Region region;
  int code = -FI_ENOKEY;
  for (int i = 0; i < maxKeyAttempts && code == -FI_ENOKEY; ++i) {
    // The key is all that guards the region, so it must not be guessable.
    uint64_t key = 0;
    std::memcpy(&key, randomSecret().data(), std::min(keyBytes, sizeof(key)));
    code = acquire(region.handle, fi_mr_reg, domain.get(), bytes.data(),
                   bytes.size(), access, /*offset=*/0, key, /*flags=*/0);
  }
  if (code == 0)
    code = activate(region.handle.get(), bytes);
  if (code != 0)
    return fabricError("register memory", code);

  message::Extent &extent = region.extent;
  extent.address = demands(FI_MR_VIRT_ADDR) ? uintptr_t(bytes.data()) : 0;
  if (!demands(FI_MR_RAW)) {
    extent.key = fi_mr_key(region.handle.get());
    return region;
  }
  extent.rawKey.resize(keyBytes);
  code = fi_mr_raw_attr(region.handle.get(), &extent.key,
                        reinterpret_cast<uint8_t *>(extent.rawKey.data()),
                        &keyBytes, 0);
  if (code != 0)
    return fabricError("give a region's key", code);
  extent.rawKey.resize(keyBytes);
  return region;
}

Expected<FabricEndpoint::RemoteKey>
FabricEndpoint::keyOf(const message::Extent &extent) const {
  if (extent.rawKey.empty())
    return {std::make_shared<const uint64_t>(extent.key)};
  Bytes rawKey = extent.rawKey;
  auto key = std::make_unique<uint64_t>();
  if (int code = fi_mr_map_raw(domain.get(), extent.key,
                               reinterpret_cast<uint8_t *>(rawKey.data()),
                               rawKey.size(), key.get(), 0))
    return fabricError("map a tap's key", code);
  return RemoteKey(key.release(), [this](const uint64_t *mapped) {
    fi_mr_unmap_key(domain.get(), *mapped);
    delete mapped;
  });
}

} // namespace ds
