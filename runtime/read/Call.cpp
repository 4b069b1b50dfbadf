#include "runtime/read/Call.h"

namespace ds::reading {
namespace {

thread_local char message[2048];
std::recursive_mutex hdf5Mutex;

} // namespace

int fail(int code, const char *call, const char *why) noexcept {
  std::snprintf(message, sizeof(message), "%s: %s", call, why);
  return code;
}

const char *lastError() { return message; }

Hdf5Turn::Hdf5Turn() : lock(hdf5Mutex) {
  std::feholdexcept(&environment);
  // Started before beginWork, HDF5 still closes the program's files at exit.
  H5open();
  H5Eauto_is_v2(H5E_DEFAULT, &isSecondVersion);
  if (isSecondVersion)
    H5Eget_auto2(H5E_DEFAULT, &handler, &handlerData);
#ifndef H5_NO_DEPRECATED_SYMBOLS
  else
    H5Eget_auto1(&oldHandler, &handlerData);
#endif
  hdf5::beginWork();
}

Hdf5Turn::~Hdf5Turn() {
  if (isSecondVersion)
    H5Eset_auto2(H5E_DEFAULT, handler, handlerData);
#ifndef H5_NO_DEPRECATED_SYMBOLS
  else
    H5Eset_auto1(oldHandler, handlerData);
#endif
  std::fesetenv(&environment);
}

} // namespace ds::reading
