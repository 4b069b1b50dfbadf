// One open step: its description in the C API's terms, and its elements.
#pragma once

#include "runtime/read/Call.h"
#include "runtime/store/read/StepReader.h"
#include "runtime/store/series/StepItems.h"

namespace ds::reading {

class Step {
public:
  /// Null if there is no such file, or none any longer.
  static std::unique_ptr<Step> open(const Path &path, int64_t number);
  /// `described` has its own way to the cells, and `image` all else.
  static std::unique_ptr<Step> inMemory(InputFile described,
                                        hdf5::Handle image);
  Step(const Step &) = delete;
  ~Step();

  const ds_step_info &info() const { return summary; }
  const InputFile &description() const { return file; }
  const InputField &field(const char *name) const;
  const ds_field &describe(const InputField &field) const;
  std::vector<Item> features() const;

  void readRange(const InputField &field, ScalarType type, std::byte *to,
                 uint64_t first, uint64_t count, uint64_t strideBytes);
  /// `to` has room for the box's ghosts.
  void readBox(const InputField &field, ScalarType type, std::byte *to,
               const Patch &box);
  void readAttribute(const char *name, ScalarType type, std::byte *to,
                     uint64_t count) const;

private:
  Step(InputFile described, int64_t number);

  void readPacked(const InputField &field, const Patch &box, std::byte *to);
  /// Reads `box` a bounded piece at a time, as `type`.
  void forEachPiece(
      const InputField &field, ScalarType type, const Patch &box,
      const std::function<void(const Patch &, const std::byte *)> &visit);

  InputFile file;
  Path holder;        ///< The step file, or the series.
  hdf5::Handle image; ///< In their place, for a step in memory.
  std::optional<StepReader> reader;
  const InputField *lastRead = nullptr;
  std::vector<ds_field> fields;
  std::vector<Attribute> values; ///< They own the names of `attributes`.
  std::vector<ds_attr> attributes;
  ds_step_info summary{};
};

} // namespace ds::reading
