#include "runtime/net/FabricLibrary.h"

#include <dlfcn.h>

namespace ds {
namespace {

std::string spell(uint32_t version) {
  return std::to_string(FI_MAJOR(version)) + "." +
         std::to_string(FI_MINOR(version));
}

Expected<FabricLibrary> load() {
  SignalHandlerGuard guard;
  void *handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_LOCAL);
  auto find = [&](auto &function, const char *symbol) {
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(
        dlsym(handle, symbol));
    return function != nullptr;
  };
  FabricLibrary library;
  decltype(&fi_version) version = nullptr;
  if (!handle || !find(library.getInfo, "fi_getinfo") ||
      !find(library.copyInfo, "fi_dupinfo") ||
      !find(library.freeInfo, "fi_freeinfo") ||
      !find(library.openFabric, "fi_fabric") ||
      !find(library.explain, "fi_strerror") || !find(version, "fi_version"))
    return Error{std::string("cannot load libfabric: ") + dlerror()};
  library.version = spell(version());
  if (Dl_info found{}; dladdr(reinterpret_cast<void *>(version), &found))
    library.path = found.dli_fname;
  if (version() < fabricApiVersion)
    return Error{library.path + " is libfabric " + library.version + ", but " +
                 spell(fabricApiVersion) + " or later is needed"};
  return library;
}

} // namespace

const Expected<FabricLibrary> &fabricLibrary() {
  static const Expected<FabricLibrary> loaded = load();
  return loaded;
}

Error fabricError(std::string_view action, ssize_t code) {
  return {"libfabric cannot " + std::string(action) + ": " +
          fabricLibrary()->explain(static_cast<int>(std::abs(code)))};
}

} // namespace ds
