// One reliable libfabric endpoint, with what it hangs on. Private to this
// folder.
#pragma once

#include "runtime/net/Messages.h"

#include <rdma/fabric.h>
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

/// The meaning of a libfabric error number, of either sign.
Error fabricError(std::string_view action, ssize_t code);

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
  Expected<Region> registerMemory(ByteSpan bytes, uint64_t access) const;
  bool needsLocalRegions() const {
    return info->domain_attr->mr_mode & FI_MR_LOCAL;
  }

  std::shared_ptr<fi_info> info;
  FabricHandle<fid_fabric> fabric;
  FabricHandle<fid_domain> domain;
  FabricHandle<fid_av> peers;
  FabricHandle<fid_cq> completions;
  FabricHandle<fid_ep> endpoint;
  Bytes name;

private:
  Status connectParts();
};

} // namespace ds
