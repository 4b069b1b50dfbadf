// What one stream holds in one of the application's GPU contexts.
#pragma once

#include "abi/Image.h"
#include "runtime/device/DeviceMemory.h"
#include "runtime/device/PinnedPages.h"

#include <set>

namespace ds {

class LastingMemory;

/// A kernel's code on the GPU, and what its runs have shown.
struct DeviceProgram {
  Driver::Handle module = nullptr;
  std::map<std::string, Driver::Handle> kernels;
  uint64_t lastUsed = 0;
  bool isBarred = false;
  /// The kinds of outcome that the host has confirmed.
  std::set<std::string> confirmed;
  /// What its bins last needed, so that most steps need no second try.
  struct BinRoom {
    int64_t limbs = 4, hashedRows = 1024;
  } bins;
};

class Device {
public:
  enum class Copied { Data, ServiceInput, WindowCells };

  Device(const Driver &driver, DeviceBudget &budget, std::string processor);
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  ~Device();

  /// Returns whether the context has been destroyed since the last step.
  bool forgetIfDestroyed();
  /// Orders all that follows after the application's work: that on `given`, or
  /// else all of it.
  Status follow(std::optional<Driver::Handle> given);
  /// Keeps only what the next step is likely to use.
  void endStep();
  void releaseAll();
  /// For all of a rank's streams: one's block may take the room of another's.
  static void unpinStale(DeviceBudget &budget);

  /// Waits for the copy. If it fails, so does `readable`.
  void read(std::span<std::byte> to, const std::byte *from);
  /// Does not wait.
  Status download(std::span<std::byte> to, const std::byte *from);
  Status wait() const;

  /// Memory that outlasts a run, and is the caller's until the step ends.
  Expected<std::byte *> borrowForStep(uint64_t sizeBytes);
  /// How many have been borrowed; endBorrowings() returns to there.
  size_t borrowings() const { return borrowed.size(); }
  void endBorrowings(size_t kept);

  /// Must come before anything is made in the context.
  Status watchContext();
  DeviceProgram &programOf(uint64_t identity);
  /// Says once why the host does work that the GPU should.
  void warnOfCopies(int32_t rank, Copied what, const std::string &why);

  const Driver &driver;
  const std::string processor;
  DeviceBudget &budget;
  Driver::Handle stream = nullptr;
  DeviceMemory memory{driver, budget};
  PinnedPages pinned{driver};
  Status readable; ///< Since follow().

private:
  bool isDestroyed() const;
  /// Returns the witness.
  std::byte *stopHolding();

  /// An application may destroy its context and make another at the same
  /// address. This allocation is gone then, and so is all else.
  std::byte *witness = nullptr;
  uint64_t witnessIdentity = 0;
  /// What this step has borrowed, and what the last did and this has not yet.
  std::vector<std::unique_ptr<LastingMemory>> borrowed, spare;
  std::map<uint64_t, DeviceProgram> programs;
  uint64_t uses = 0;
  std::set<std::string> warnings;
};

} // namespace ds
