// libfabric itself, which is loaded on demand because loading takes a fifth of
// a second. Private to this folder.
#pragma once

#include "runtime/support/Result.h"

#include <array>
#include <csignal>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

namespace ds {

/// That of HPE's own libfabric, on many Slingshot machines.
inline constexpr uint32_t fabricApiVersion = FI_VERSION(1, 15);

/// The few functions that libfabric exports; the rest are inline.
struct FabricLibrary {
  decltype(&fi_getinfo) getInfo = nullptr;
  decltype(&fi_dupinfo) copyInfo = nullptr;
  decltype(&fi_freeinfo) freeInfo = nullptr;
  decltype(&fi_fabric) openFabric = nullptr;
  decltype(&fi_strerror) explain = nullptr;
  std::string version, path;
};

const Expected<FabricLibrary> &fabricLibrary();

/// The meaning of a libfabric error number, of either sign.
Error fabricError(std::string_view action, ssize_t code);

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

} // namespace ds
