// A compiled kernel or specializer: an object file, and how to call it.
#pragma once

#include "abi/Isa.h"
#include "runtime/model/Features.h"
#include "runtime/model/FieldChanges.h"
#include "runtime/model/Params.h"
#include "runtime/model/Partial.h"
#include "runtime/model/Pattern.h"
#include "runtime/model/Reduction.h"
#include "runtime/model/Slice.h"

namespace ds {

inline constexpr uint32_t imageVersion = 10;

/// A place in the source that compiled code can report.
struct Site {
  enum class Kind : uint8_t { Fault, Warning, Signal, Last = Signal };

  Kind kind = Kind::Fault;
  std::string origin; ///< "file:line:column".
  /// A signal's name, or a message in which "{}" stands for the value at fault.
  std::string text;
  DS_WIRE(kind, origin, text)

  /// `where` is such as "rank 0, step 5, record 17".
  Error fault(int64_t value, const std::string &where) const;
};

/// An array that the driver passes in.
struct Argument {
  enum class Kind : uint8_t {
    Param,
    Attribute,
    Statistic,
    // These are of an input's field, which `field` then is.
    Missing,  ///< Its missing values; `index` says how many.
    Packing,  ///< Its scale and offset, as doubles.
    Constant, ///< Its one value.
    Bins,     ///< Where its service's bins lie, as numbersOf() gives that.
    Last = Bins
  };

  Kind kind = Kind::Param;
  uint32_t service = 0;
  uint32_t index = 0; ///< Among the service's params or features.
  Field field;        ///< As the operator declares it.
  std::string origin;
  std::string group; ///< Where an attribute is looked for first.
  DS_WIRE(kind, service, index, field, origin, group)

  size_t sizeBytes() const {
    return kind == Kind::Packing   ? 2 * sizeof(double)
           : kind == Kind::Missing ? index * sizeOf(field.type)
                                   : field.recordBytes();
  }
};

/// The records that a sweep writes for one service.
struct Sink {
  uint32_t service = 0;
  std::vector<Field> columns;
  bool isFinal = true; ///< If not, the service's next sweep reads them.
  DS_WIRE(service, columns, isFinal)
};

/// One of a block's grids, as operators read it.
struct GridRef {
  uint32_t field = 0;
  /// If more than 1, its first or last axis counts so many components.
  uint32_t components = 1;
  DS_WIRE(field, components)

  bool operator==(const GridRef &) const = default;
};

/// What a sweep reads as one field of its layout.
struct Source {
  enum class Kind : uint8_t {
    Field,
    Coordinates,
    Unused,
    // For `track`, these are looked up by the id, which `field` then is.
    Standing,
    Id,    ///< As 8 bytes.
    First, ///< The next of the values in a tracked record's row.
    Last = First
  };
  Kind kind = Kind::Field;
  /// In the block or the previous sink; any of the grid's, if it is not read.
  uint32_t field = 0;
  Shape shift;        ///< To a neighbour; empty for the cell itself.
  std::string origin; ///< Where it is asked for.
  /// If not 0, it is among the projection's `aligned`, with these components.
  uint32_t alignedComponents = 0;
  DS_WIRE(kind, field, shift, origin, alignedComponents)
};

/// A sweep of one field may cut its scalars into records of another size, which
/// its layout gives. Each scalar that it keeps is then a record.
struct Regrouping {
  uint32_t components = 1; ///< Of the field as it is given.
  /// A sweep does nothing if its last record would be cut short. A fallback
  /// runs only if that happened to the sweep before it.
  bool isFallback = false;
  DS_WIRE(components, isFallback)
};

/// What a loop, or a part of it, reads and does for each group of records.
struct Effort {
  FieldSet fields;
  uint64_t instructions = 0; ///< An estimate.
  DS_WIRE(fields, instructions)
};

/// What a sweep does for one sink on a GPU.
struct DeviceSink {
  enum class Keeps : uint8_t { None, Some, All, Last = All };

  Keeps keeps = Keeps::None;
  /// Those of its `ds.scatter`; no shares if it has none.
  std::vector<uint8_t> sums;
  uint32_t shares = 0;
  DS_WIRE(keeps, sums, shares)
};

/// How a sweep runs on a GPU; abi/DeviceAbi.h describes its kernels.
struct DeviceSweep {
  std::string hostReason; ///< Why it cannot; empty if it can.
  uint32_t tallies = 0;
  std::vector<DeviceSink> sinks;
  /// Features, by their places among all the services'. A sketch is in both.
  std::vector<uint32_t> folded, counted;
  DS_WIRE(hostReason, tallies, sinks, folded, counted)
};

/// The part of a kernel that is for a GPU, as text for its driver.
struct DeviceCode {
  std::string kernels;
  std::string library;   ///< The kernels that are the same for all operators.
  uint64_t identity = 0; ///< Of the whole image.
  DS_WIRE(kernels, library, identity)
};

/// One pass over records. Services that read the same records or cells share
/// one; a `block` body needs its whole input at once, so it and what follows it
/// have their own.
struct Sweep {
  std::string symbol;
  bool isTiled = true;    ///< A record loop, and not a `block` body.
  bool readsBlock = true; ///< If not, it reads its service's previous sink.
  Layout layout;          ///< What the code was compiled for.
  std::vector<Source> sources; ///< One for each field of the layout.
  std::vector<Sink> sinks;
  std::optional<Regrouping> regrouping;
  uint32_t lanes = 1; ///< The records of a group, which run together.
  /// The conditions that it can survey; if there are any, what the loop costs.
  std::vector<Effort> conditions;
  Effort loop;
  Sieve sieve;                       ///< The one that it was compiled for.
  bool skipsTiles = false;           ///< If so, that is applied to whole tiles.
  std::optional<DeviceSweep> device; ///< If the layout has fields on a GPU.
  DS_WIRE(symbol, isTiled, readsBlock, layout, sources, sinks, regrouping,
          lanes, conditions, loop, sieve, skipsTiles, device)
};

/// What a service does with each field of a layout.
struct Projection {
  /// A field of the grid that its operators run on; absent for records.
  std::optional<GridRef> grid;
  /// The grids that they read whose cells are not just those of `grid`.
  std::vector<GridRef> aligned;
  /// Nor are the cells that they run on, so `grid` is among `aligned`.
  bool isDerived = false;
  /// They keep every cell, in order, so their output is a grid too.
  bool keepsGrid = false;
  std::string group;            ///< Of the records that they read or write.
  std::vector<uint32_t> copied; ///< The other fields that it stores.
  Slice slice;
  std::string sliceOrigin;
  Shared<FieldChanges> changes;
  Reduction reduction;
  std::optional<BinnedFields> binned; ///< If the reduction scatters.
  std::string weight; ///< The full name of a coarsening's weight.
  /// The operators store that only for the coarsening to read.
  bool hidesWeight = false;
  bool hasFeatures = false;
  /// For `track`, the last columns of its sink, which are not stored: each
  /// record's Standing, and then its row.
  std::vector<Field> trackColumns;
  DS_WIRE(grid, aligned, isDerived, keepsGrid, group, copied, slice,
          sliceOrigin, changes, reduction, binned, weight, hidesWeight,
          hasFeatures, trackColumns)
};

struct ServiceImage {
  std::vector<Field> outputFields;
  ParamSet params; ///< Their declarations; if folded, their values too.
  FeatureSet features;
  Projection projection;
  DS_WIRE(outputFields, params, features, projection)
};

struct Image {
  std::string triple;
  Isa isa = Isa::Scalar;
  Bytes object;
  bool paramsAreFolded = false;
  std::vector<ServiceImage> services;
  std::vector<Argument> arguments;
  std::vector<Site> sites;
  std::vector<std::string> preparers;    ///< Functions that set ranges.
  std::vector<Sweep> sweeps;             ///< In a kernel.
  std::vector<std::string> specializers; ///< In a specializer.
  uint32_t tallies = 0;
  uint64_t scratchBytes = 0;
  std::optional<DeviceCode> device;
  DS_WIRE(triple, isa, object, paramsAreFolded, services, arguments, sites,
          preparers, sweeps, specializers, tallies, scratchBytes, device)
};

/// Adds the version and a checksum.
Bytes sealImage(const Image &image);
Expected<Image> openImage(ByteSpan sealed);

/// Whether two sets declare the same params, whatever their values.
bool sameDeclarations(const ParamSet &a, const ParamSet &b);

/// The group's attribute of that name, or else the step's. Fails unless it can
/// be read as `wanted`.
Expected<const Attribute *> findAttribute(const Field &wanted,
                                          const Attributes &attributes,
                                          std::string_view group);

} // namespace ds
