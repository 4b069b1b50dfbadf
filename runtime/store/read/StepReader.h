// Reads the elements of an InputFile's fields, and checks them against its
// checksums if it has any.
#pragma once

#include "runtime/model/BlockInput.h"
#include "runtime/store/Hdf5.h"
#include "runtime/store/read/InputFile.h"

namespace ds {

class StoredChecksums;

/// Holds the file open, so it can be read even once it has been deleted.
class StepReader {
public:
  /// `file` must outlive the reader.
  static Expected<StepReader> open(const InputFile &file);

  /// `box` is within the field's shape; its ghost widths are ignored. The
  /// elements come packed, in this machine's byte order.
  Status read(const InputField &field, const Patch &box, std::byte *to) const;
  /// Frees the chunks that are kept for later reads.
  void dropCaches() const;

  /// One rank's block, or all as one, which is read a few pages at a time as it
  /// is used. Its grids are for a stencil of that `reach`: they have the ghosts
  /// that the file has kept, or if they were put with none, the cells around
  /// each patch. `onRead` is told the bytes of each page.
  BlockInput page(std::optional<int32_t> rank, uint32_t reach = 0,
                  const std::function<void(uint64_t)> &onRead = {}) const;
  /// A page that could not be read holds zeros; this says if there was one.
  Status pagesWereRead() const;

  /// For what the file has beside its fields.
  hid_t handle() const;
  /// For one who reads the file's bytes directly. Null if it has none.
  Expected<StoredChecksums *> checksumsOf(const InputField &field) const;

private:
  struct State;
  struct KeptGhosts;
  class FilePager;

  Status readChecked(const InputField &field, StoredChecksums &checksums,
                     const Patch &box, std::byte *to) const;
  Expected<const KeptGhosts *> ghostsOf(const InputField &grid) const;
  Status readWithGhosts(const InputField &grid, size_t patch, const Patch &box,
                        std::byte *to) const;

  std::shared_ptr<State> state;
};

} // namespace ds
