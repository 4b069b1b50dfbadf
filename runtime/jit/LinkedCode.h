// An image whose object file has been linked into this process.
#pragma once

#include "abi/Image.h"
#include "abi/KernelAbi.h"

#include <memory>

namespace ds {

class LinkedCode {
public:
  static Expected<std::unique_ptr<LinkedCode>> link(ByteSpan sealedImage);
  ~LinkedCode();

  const Image &image() const { return description; }
  /// Null if there is none of that name.
  abi::Function function(const std::string &symbol) const;

private:
  struct Memory;
  class Linker;

  explicit LinkedCode(Image image);

  Image description;
  std::unique_ptr<Memory> memory;
};

} // namespace ds
