// Reads the elements of an InputFile's fields.
#pragma once

#include "runtime/format/BlockInput.h"
#include "runtime/store/InputFile.h"

namespace ds {

/// Holds the file open, so it can be read even once it has been deleted.
class FieldReader {
public:
  /// `file` must outlive the reader.
  static Expected<FieldReader> open(const InputFile &file);

  /// `box` is within the field's shape; its ghost widths are ignored. The
  /// elements come packed, in this machine's byte order.
  Status read(const InputField &field, const Patch &box, std::byte *to) const;
  /// Frees the chunks that are kept for later reads.
  void dropCaches() const;

  /// One rank's block, which is read a few pages at a time as it is used. Its
  /// patches have ghosts `reach` deep, as far as the grid goes. `onRead` is
  /// told the bytes of each page.
  BlockInput page(int32_t rank, uint32_t reach = 0,
                  const std::function<void(uint64_t)> &onRead = {}) const;
  /// A page that could not be read holds zeros; this says if there was one.
  Status pagesWereRead() const;

private:
  struct State;
  class FilePager;

  std::shared_ptr<State> state;
};

} // namespace ds
