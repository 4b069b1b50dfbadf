// Small steps, for tests of what writes and reads them.
#pragma once

#include "runtime/store/read/StepReader.h"
#include "runtime/store/write/StepWriter.h"
#include "test/unit/Support.h"

#include <cstring>

namespace ds::test {

/// A raw block with the one field of records "x".
inline BlockRef blockOf(int32_t rank, const std::vector<double> &x) {
  Part part{StepSchema::ofRecords({{"x"}}, x.size())};
  std::memcpy((*allocateColumns(part))[0], x.data(), part.columnBytes(0));
  part.characterize();
  return std::make_shared<Block>(Block{
      .stream = "atoms", .rank = rank, .seen = x.size(), .parts = {part}});
}

inline ServiceRef plainService(const std::string &name,
                               Compression compression = Compression::None) {
  return std::make_shared<Service>(Service{.key = {name, 1},
                                           .input = "atoms",
                                           .sync = false,
                                           .compression = compression});
}

/// A whole field of doubles.
inline Expected<std::vector<double>> readField(const Path &path,
                                               const std::string &name) {
  Expected<InputFile> file = InputFile::open(path);
  Expected<StepReader> reader = file ? StepReader::open(*file) : file.error();
  if (!reader)
    return reader.error();
  const InputField *field = file->find(name);
  if (!field)
    return Error{"there is no " + name};
  Patch all = wholeOf(field->shape);
  std::vector<double> values(ownedCells(all));
  if (Status read = reader->read(*field, all,
                                 reinterpret_cast<std::byte *>(values.data()));
      !read)
    return read.error();
  return values;
}

} // namespace ds::test
