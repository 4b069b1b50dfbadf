// What every call of the read API does around its work.
#pragma once

#include "runtime/store/Hdf5.h"

#include <cfenv>
#include <ds/read.h>
#include <mutex>

namespace ds::reading {

/// Thrown inside this library, and turned into a code at its edge.
struct Refusal {
  int code = DS_ERR_ARGUMENT;
  std::string message;
};

[[noreturn]] inline void refuse(std::string message) {
  throw Refusal{DS_ERR_ARGUMENT, std::move(message)};
}

/// What a pointer parameter points at.
template <class T>
T &required(T *pointer, const char *parameter) {
  if (!pointer)
    refuse("'" + std::string(parameter) + "' is null");
  return *pointer;
}

/// Notes the message for ds_read_last_error, and returns `code`.
int fail(int code, const char *call, const char *message) noexcept;
const char *lastError();

template <class Body>
int guarded(const char *call, Body body) noexcept {
  try {
    body();
    return DS_OK;
  } catch (const Refusal &refusal) {
    return fail(refusal.code, call, refusal.message.c_str());
  } catch (const std::bad_alloc &) {
    return fail(DS_ERR_SYSTEM, call, "out of memory");
  } catch (const std::exception &failure) {
    return fail(DS_ERR_SYSTEM, call, failure.what());
  }
}

/// One thread's turn at HDF5, which the program may be using too: its error
/// handler and its floating-point traps are put back afterwards.
class Hdf5Turn {
public:
  Hdf5Turn();
  ~Hdf5Turn();

private:
  std::unique_lock<std::recursive_mutex> lock;
  std::fenv_t environment{};
  unsigned isSecondVersion = 1;
  H5E_auto2_t handler = nullptr;
#ifndef H5_NO_DEPRECATED_SYMBOLS
  H5E_auto1_t oldHandler = nullptr;
#endif
  void *handlerData = nullptr;
};

} // namespace ds::reading
