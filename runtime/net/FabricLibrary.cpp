#include "runtime/net/FabricLibrary.h"

#include "runtime/support/Environment.h"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <unistd.h>
#include <vector>

namespace ds {
namespace {

std::string spell(uint32_t version) {
  return std::to_string(FI_MAJOR(version)) + "." +
         std::to_string(FI_MINOR(version));
}

/// libfabric's registration cache patches munmap and its like, over the patches
/// on which the cache of the application's MPI depends; and under verbs it
/// leaves regions writable by peers. Its setting is read once, by the first
/// call of fi_getinfo in the process.
void startWithoutCache(const FabricLibrary &library) {
  constexpr const char *name = "FI_MR_CACHE_MONITOR";
  if (std::getenv(name))
    return;
  // Not setenv, which could free the list while another thread reads it.
  static auto &variables = *new std::vector<char *>;
  static char setting[] = "FI_MR_CACHE_MONITOR=disabled";
  std::unique_lock lock(environmentMutex);
  for (char **each = environ; each && *each; ++each)
    variables.push_back(*each);
  variables.insert(variables.end(), {setting, nullptr});
  environ = variables.data();
  lock.unlock();

  // No provider has this name, so none goes looking for devices.
  if (fi_info *hints = library.copyInfo(nullptr)) {
    hints->fabric_attr->prov_name = strdup("none");
    if (fi_info *found = nullptr;
        library.getInfo(fabricApiVersion, nullptr, nullptr, 0, hints, &found) ==
        0)
      library.freeInfo(found);
    library.freeInfo(hints);
  }
  lock.lock();
  unsetenv(name);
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
  startWithoutCache(library);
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
