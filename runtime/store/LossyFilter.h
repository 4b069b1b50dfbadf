// SZ3 and ZFP, through the filters that they have registered with HDF5. Those
// are plugins, found in $HDF5_PLUGIN_PATH.
#pragma once

#include "runtime/model/Service.h"
#include "runtime/store/Hdf5.h"

namespace ds::hdf5 {

/// Compresses the chunks of one dataset. Any thread may call compress().
class LossyFilter {
public:
  /// A dataset has this filter and then the lossless ones, and each chunk's
  /// mask skips one kind.
  static constexpr uint32_t skipsLossy = 0b001, skipsLossless = 0b110;

  /// Fails unless the plugin is there, and works with our HDF5.
  static Status check(Compression kind);
  /// For a chunked dataset's creation properties, before any other filter.
  static Status addTo(hid_t properties, const FieldCodec &codec);
  /// Whether both codecs take such chunks.
  static bool takes(std::span<const hsize_t> chunk);

  /// `missing` has scalars of that type, which is F32 or F64.
  LossyFilter(hid_t dataset, const FieldCodec &codec, ScalarType type,
              Bytes missing);

  struct Result {
    Bytes packed;
    Bytes values; ///< What a reader will get.
  };
  /// Absent if that would change a value by more than the error, or change
  /// which values are missing or not finite.
  std::optional<Result> compress(ByteSpan chunk) const;

private:
  std::optional<Bytes> run(unsigned flags, ByteSpan given) const;

  H5Z_func_t filter = nullptr;
  std::vector<unsigned> settings;
  double error;
  /// Of a chunk's values. Neither codec is defined for NaN or infinity. SZ3
  /// counts errors in an int, and takes very long if that overflows.
  double widestRange;
  ScalarType type;
  Bytes missing;
};

} // namespace ds::hdf5
