// One reliable libfabric endpoint, with what it hangs on. Private to this
// folder.
#pragma once

#include "runtime/net/FabricLibrary.h"
#include "runtime/net/Messages.h"
#include "runtime/support/Clock.h"

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

namespace ds {

struct FabricCloser {
  template <class Object>
  void operator()(Object *object) const {
    fi_close(&object->fid);
  }
};
template <class Object>
using FabricHandle = std::unique_ptr<Object, FabricCloser>;

class FabricEndpoint {
public:
  /// Loads libfabric if need be and binds to an IP address. If `provider` is
  /// empty, takes the best that works there.
  static Expected<std::unique_ptr<FabricEndpoint>>
  open(const std::string &address, const std::string &provider);

  struct Region {
    FabricHandle<fid_mr> handle;
    message::Extent extent; ///< What a peer needs to read it.
  };
  /// With FI_READ for `access`, what the bytes held may be overwritten.
  Expected<Region> registerMemory(ByteSpan bytes, uint64_t access) const;
  /// The key with which to read a peer's region, for as long as it is held.
  using RemoteKey = std::shared_ptr<const uint64_t>;
  Expected<RemoteKey> keyOf(const message::Extent &extent) const;
  bool demands(int modes) const { return info->domain_attr->mr_mode & modes; }
  std::string provider() const { return info->fabric_attr->prov_name; }

  /// As fi_cq_sread(), also where the provider has nothing to wait on.
  ssize_t awaitCompletions(std::span<fi_cq_entry> entries,
                           Milliseconds longest) const;
  void interruptWait() const;

  std::shared_ptr<fi_info> info;
  FabricHandle<fid_fabric> fabric;
  FabricHandle<fid_domain> domain;
  FabricHandle<fid_av> peers;
  FabricHandle<fid_cq> completions;
  FabricHandle<fid_ep> endpoint;
  Bytes name;

private:
  Status connectParts();
  int openCompletionQueue();
  int activate(fid_mr *region, ByteSpan bytes) const;

  bool canWait = true;
};

} // namespace ds
