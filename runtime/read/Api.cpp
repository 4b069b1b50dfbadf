// The C API: checks each call's arguments.

#include "runtime/config/Config.h"
#include "runtime/read/Follower.h"
#include "runtime/read/ValuesList.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <exception>

using namespace ds;
using namespace ds::reading;

struct ds_reader : Reader {
  ds_reader(const Path &root, const char *service, int flags)
      : Reader({root}, service, flags & DS_READ_INCOMPLETE),
        follower(*this, flags & DS_READ_NEXT_RUN) {}

  std::mutex following;
  Follower follower;
  std::vector<int64_t> listed, missed;
  ValuesList columns;
};

struct ds_step {
  std::unique_ptr<Step> open;
  ValuesList features;
};

namespace {

Step &opened(ds_step *step) { return *required(step, "step").open; }

template <class Open>
int openStep(const char *call, ds_step **step, Open open) {
  return guarded(call, [&] {
    required(step, "step") = nullptr;
    *step = new ds_step{open()};
  });
}

ScalarType scalarType(const ds_type &type) {
  // C lets an enum hold any int, where C++ does not.
  int number = 0;
  std::memcpy(&number, &type, sizeof(number));
  if (number < 0 || number > DS_CHAR)
    refuse(std::to_string(number) + " is not a ds_type");
  return ScalarType(number);
}

std::byte *destination(void *data, uint64_t count) {
  if (!data && count > 0)
    refuse("'data' is null");
  return static_cast<std::byte *>(data);
}

void checkComponents(const Field &field, size_t components) {
  if (components != field.components)
    refuse(quote(field.name) + " has " + plural(field.components, "component") +
           ", not " + std::to_string(components));
}

void checkRank(int rank, int ranks) {
  if (rank < 0 || rank >= ranks)
    refuse("there is no rank " + std::to_string(rank) + " among " +
           std::to_string(ranks));
}

/// The box in the file's order of dimensions.
Patch patchOf(const ds_box &box, const InputField &grid) {
  const std::string name = quote(grid.field.name);
  if (box.dims != std::ssize(grid.shape))
    refuse(name + " has " + plural(grid.shape.size(), "dimension") +
           ", and the box " + std::to_string(box.dims));
  Shape global(box.global, box.global + box.dims);
  Patch patch;
  for (int d = 0; d < box.dims; ++d)
    patch.push_back(
        {box.offset[d], box.count[d], box.ghost_lo[d], box.ghost_hi[d]});
  if (box.fortran_order) {
    std::ranges::reverse(global);
    std::ranges::reverse(patch);
  }
  if (global != grid.shape)
    refuse(name + " has the shape " + describe(grid.shape) +
           ", and the box is for " + describe(global) +
           (box.fortran_order ? ", both in the file's order" : ""));
  uint64_t maxCells = PTRDIFF_MAX / (sizeof(double) * grid.field.components);
  if (Status inside = Domain{global, {patch}}.validate(maxCells); !inside)
    refuse("the request for " + name + " " + inside.error().message);
  return patch;
}

} // namespace

const char *ds_read_last_error(void) { return lastError(); }

int ds_read_open(const char *output, const char *service, int flags,
                 ds_reader **reader) {
  return guarded("ds_read_open", [&] {
    required(reader, "reader") = nullptr;
    if (Status named = checkName("service", &required(service, "service"));
        !named)
      refuse(named.error().message);
    if (flags & ~(DS_READ_INCOMPLETE | DS_READ_NEXT_RUN))
      refuse("the flags " + std::to_string(flags) + " are not known");
    if (output && !*output)
      refuse("'output' is empty");
    Expected<Config> config = output ? Config() : loadConfig("");
    if (!config)
      throw Refusal{DS_ERR_CONFIG, config.error().message};
    Path root = absolutePath(output ? Path(output) : Path(config->output));
    *reader = new ds_reader(root, service, flags);
  });
}

int ds_read_close(ds_reader *reader) {
  // A destructor that an exception runs does not mean that the work is done.
  if (reader && std::uncaught_exceptions() == 0)
    reader->follower.sayGoodbye();
  return ds_read_abandon(reader);
}

int ds_read_abandon(ds_reader *reader) {
  delete reader;
  return DS_OK;
}

int ds_read_list(ds_reader *reader, const int64_t **numbers, size_t *count) {
  return guarded("ds_read_list", [&] {
    required(numbers, "numbers") = nullptr;
    required(count, "count") = 0;
    reader->listed = required(reader, "reader").list();
    *numbers = reader->listed.data();
    *count = reader->listed.size();
  });
}

int ds_read_missed(ds_reader *reader, const int64_t **numbers, size_t *count) {
  return guarded("ds_read_missed", [&] {
    required(numbers, "numbers") = nullptr;
    required(count, "count") = 0;
    std::lock_guard lock(required(reader, "reader").following);
    reader->missed = reader->follower.missed();
    *numbers = reader->missed.data();
    *count = reader->missed.size();
  });
}

int ds_read_series(ds_reader *reader, const ds_values **columns,
                   size_t *count) {
  return guarded("ds_read_series", [&] {
    required(columns, "columns") = nullptr;
    required(count, "count") = 0;
    StepTable table = required(reader, "reader").table();
    reader->columns = {};
    for (TableColumn &column : table.columns) {
      column.cells.shape.insert(column.cells.shape.begin(), table.steps.size());
      reader->columns.add(column.name, std::move(column.cells));
    }
    *columns = reader->columns.all().data();
    *count = reader->columns.all().size();
  });
}

int ds_get_features(ds_step *step, const ds_values **statistics,
                    size_t *count) {
  return guarded("ds_get_features", [&] {
    required(statistics, "statistics") = nullptr;
    required(count, "count") = 0;
    Hdf5Turn turn;
    if (required(step, "step").features.all().empty())
      for (const Item &item : opened(step).features())
        step->features.add(qualifiedNameOf(item), item);
    *statistics = step->features.all().data();
    *count = step->features.all().size();
  });
}

int ds_read_step(ds_reader *reader, int64_t number, ds_step **step) {
  return openStep("ds_read_step", step,
                  [&] { return required(reader, "reader").open(number); });
}

int ds_read_newest(ds_reader *reader, ds_step **step) {
  return openStep("ds_read_newest", step,
                  [&] { return required(reader, "reader").openNewest(); });
}

int ds_read_newest_agreed(ds_reader *reader, int rank, ds_minimum_fn *minimum,
                          void *context, ds_step **step) {
  return openStep("ds_read_newest_agreed", step, [&] {
    required(minimum, "minimum");
    checkRank(rank, INT32_MAX);
    return openNewestAgreed(reader, rank, [&](std::span<int64_t> values) {
      if (minimum(values.data(), int(values.size()), context) != 0)
        throw Refusal{DS_ERR_SYSTEM, "the ranks could not communicate"};
    });
  });
}

int ds_read_next(ds_reader *reader, int64_t after, double timeoutSeconds,
                 ds_step **step) {
  return openStep("ds_read_next", step, [&] {
    if (std::isnan(timeoutSeconds))
      refuse("the timeout is not a number");
    std::lock_guard lock(required(reader, "reader").following);
    return reader->follower.next(after, timeoutSeconds);
  });
}

int ds_read_release(ds_step *step) {
  delete step;
  return DS_OK;
}

int ds_describe(ds_step *step, const ds_step_info **info) {
  return guarded("ds_describe", [&] {
    required(info, "info") = nullptr;
    *info = &opened(step).info();
  });
}

int ds_describe_field(ds_step *step, const char *name, const ds_field **field) {
  return guarded("ds_describe_field", [&] {
    required(field, "field") = nullptr;
    *field = &opened(step).describe(opened(step).field(name));
  });
}

int ds_describe_grid(ds_step *step, const char *name, ds_grid_info *info) {
  return guarded("ds_describe_grid", [&] {
    required(info, "info") = {};
    const InputField &field = opened(step).field(name);
    if (field.kind != FieldKind::Grid)
      refuse(quote(name) + " is not a grid");
    *info = {ownedCells(wholeOf(field.shape)) - field.ownedCells(),
             field.fill.empty() || field.widenedTo ? nullptr
                                                   : field.fill.data(),
             field.ghosts != StoredGhosts::None};
  });
}

int ds_get(ds_step *step, const char *name, ds_type type, void *data,
           size_t first, size_t count, size_t components, size_t stride) {
  return guarded("ds_get", [&] {
    const InputField &field = opened(step).field(name);
    if (field.kind == FieldKind::Grid)
      refuse(quote(name) + " is a grid, which ds_get_grid reads");
    checkComponents(field.field, components);
    if (auto length = size_t(field.shape[0]);
        first > length || count > length - first)
      refuse(quote(name) + " has " + plural(length, "element") + ", so not " +
             std::to_string(count) + " from number " + std::to_string(first));
    size_t recordBytes = sizeOf(scalarType(type)) * components;
    if (stride != 0 && (stride < recordBytes ||
                        stride > PTRDIFF_MAX / std::max<size_t>(count, 1)))
      refuse("records of " + plural(recordBytes, "byte") +
             " cannot have a stride of " + std::to_string(stride));
    opened(step).readRange(field, scalarType(type), destination(data, count),
                           first, count, stride ? stride : recordBytes);
  });
}

int ds_get_grid(ds_step *step, const char *name, ds_type type, void *data,
                size_t components, const ds_box *box) {
  return guarded("ds_get_grid", [&] {
    const InputField &field = opened(step).field(name);
    if (field.kind != FieldKind::Grid)
      refuse(quote(name) + " is not a grid; ds_get reads it");
    checkComponents(field.field, components);
    Patch patch = patchOf(required(box, "box"), field);
    opened(step).readBox(field, scalarType(type),
                         destination(data, ownedCells(patch)), patch);
  });
}

int ds_get_attr(ds_step *step, const char *name, ds_type type, void *value,
                size_t count) {
  return guarded("ds_get_attr", [&] {
    if (!value && count > 0)
      refuse("'value' is null");
    opened(step).readAttribute(name, scalarType(type),
                               static_cast<std::byte *>(value), count);
  });
}

int ds_locate_rank(ds_step *step, const char *name, int rank, size_t *first,
                   size_t *count) {
  return guarded("ds_locate_rank", [&] {
    required(first, "first") = required(count, "count") = 0;
    const InputField &field = opened(step).field(name);
    if (field.kind == FieldKind::Grid)
      refuse(quote(name) + " is a grid, which ds_locate_patch describes");
    if (std::ranges::count(opened(step).description().missingRanks, rank) > 0)
      throw Refusal{DS_ERR_INCOMPLETE,
                    "the step lacks the block of rank " + std::to_string(rank)};
    checkRank(rank, opened(step).info().ranks);
    auto own =
        std::ranges::lower_bound(field.patches, rank, {}, &RankPatch::rank);
    bool isPast = own == field.patches.end();
    *first = isPast ? field.shape[0] : own->patch[0].offset;
    *count = isPast || own->rank != rank ? 0 : own->patch[0].count;
  });
}

int ds_locate_patch(ds_step *step, const char *name, size_t index, int *rank,
                    ds_box *box) {
  return guarded("ds_locate_patch", [&] {
    const InputField &field = opened(step).field(name);
    if (index >= field.patches.size())
      refuse("there is no patch " + std::to_string(index) + " among the " +
             std::to_string(field.patches.size()) + " of " + quote(name));
    const RankPatch &own = field.patches[index];
    required(rank, "rank") = own.rank;
    required(box, "box") = {.dims = int(field.shape.size())};
    std::ranges::copy(field.shape, box->global);
    std::ranges::transform(own.patch, box->offset, &Axis::offset);
    std::ranges::transform(own.patch, box->count, &Axis::count);
  });
}

int ds_share(size_t total, int rank, int ranks, size_t *first, size_t *count) {
  return guarded("ds_share", [&] {
    checkRank(rank, ranks);
    size_t each = total / ranks, over = total % ranks;
    required(first, "first") = each * rank + std::min<size_t>(rank, over);
    required(count, "count") = each + (size_t(rank) < over);
  });
}
