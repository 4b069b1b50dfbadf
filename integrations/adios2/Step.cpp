#include "Step.h"

#include "Refusal.h"

#include <algorithm>
#include <cstring>

using adios2::Dims;
using adios2::ShapeID;

namespace ds::adios {
namespace {

constexpr size_t minCopiedGhosts = 4;

Dims extentInMemory(const Block &block) {
  Dims extent = block.count;
  for (size_t d = 0; d < extent.size(); ++d)
    extent[d] += block.below[d] + block.above[d];
  return extent;
}

/// The same cells, with at most `layers` of ghosts.
Block trimmed(Block block, size_t layers) {
  for (Dims *side : {&block.below, &block.above})
    for (size_t &width : *side)
      width = std::min(width, layers);
  return block;
}

/// With the ghosts that a copy keeps for `neighbor`. That is all of them,
/// unless the memory around it is a whole array, of which the block is a small
/// part.
Block withCopiedGhosts(const Block &block) {
  Block least = trimmed(block, minCopiedGhosts);
  return adios2::GetTotalSize(extentInMemory(block)) <=
                 2 * adios2::GetTotalSize(extentInMemory(least))
             ? block
             : least;
}

/// Copies the part of `from` that `to`, a trimmed form of it, has. Returns the
/// end of the copy.
std::byte *pack(ds_stream *stream, const Block &from, const Block &to,
                size_t cellBytes, std::byte *out) {
  Dims whole = extentInMemory(from), part = extentInMemory(to);
  size_t cells = adios2::GetTotalSize(part);
  if (from.isOnDevice && part == whole) {
    check(ds_copy(stream, out, from.data, cells * cellBytes));
    return out + cells * cellBytes;
  }
  // A copy for each row would take far longer than one of all.
  std::vector<std::byte> fetched(
      from.isOnDevice ? adios2::GetTotalSize(whole, cellBytes) : 0);
  if (from.isOnDevice)
    check(ds_copy(stream, fetched.data(), from.data, fetched.size()));
  const std::byte *data = from.isOnDevice ? fetched.data() : from.data;
  // Dimensions from `outer` on are one run in memory.
  size_t outer = part.size(), run = 1;
  for (bool full = true; outer > 0 && full; run *= part[outer]) {
    --outer;
    full = part[outer] == whole[outer];
  }
  for (size_t done = 0; done < cells; done += run) {
    size_t offset = 0, stride = 1, rest = done;
    for (size_t d = part.size(); d-- > 0; stride *= whole[d]) {
      offset += (rest % part[d] + from.below[d] - to.below[d]) * stride;
      rest /= part[d];
    }
    std::memcpy(out + done * cellBytes, data + offset * cellBytes,
                run * cellBytes);
  }
  return out + cells * cellBytes;
}

size_t total(const Variable &variable, size_t (*measure)(const Block &)) {
  size_t sum = 0;
  for (const Block &block : variable.blocks)
    sum += measure(block);
  return sum;
}

size_t cellsOf(const Variable &variable) {
  return total(variable, [](const Block &block) { return block.cells(); });
}

size_t rowsOf(const Variable &variable) {
  return total(variable, [](const Block &block) {
    return block.cells() ? block.count[0] : 0;
  });
}

/// The runs of a global array's rows that its sorted blocks have.
std::vector<std::pair<size_t, size_t>> rowRanges(const Variable &variable) {
  std::vector<std::pair<size_t, size_t>> ranges;
  for (const Block &block : variable.blocks) {
    if (!block.cells())
      continue;
    if (ranges.empty() || ranges.back().second != block.start[0])
      ranges.emplace_back(block.start[0], block.start[0]);
    ranges.back().second += block.count[0];
  }
  return ranges;
}

Dims rowShape(const Dims &dims) { return {dims.begin() + 1, dims.end()}; }

void checkPut(int status, const std::string &name) {
  if (status != DS_OK)
    throw Refusal("cannot store '" + name + "': " + ds_last_error() +
                  "; the parameter Skip leaves it out");
}

} // namespace

Step::Step(Outlet &outlet, Options options, Contents contents)
    : contents(std::move(contents)), outlet(outlet), stream(outlet.handle),
      options(std::move(options)) {
  outlet.steps.insert(this);
}

void Step::add(const std::string &name, Variable put) {
  Variable &variable = contents.variables[name];
  // The shape may have grown since the last block.
  variable.blocks.push_back(std::move(put.blocks.front()));
  put.blocks = std::move(variable.blocks);
  put.form = formOf(name, put);
  variable = std::move(put);
}

void Step::put(const std::string &name, Variable put) {
  Block &block = put.blocks.front();
  if (!block.deferred || !options.readInPlace ||
      (!block.isOnDevice &&
       block.cells() * put.cellBytes < options.minDeferredBytes))
    copy(block, put);
  add(name, std::move(put));
}

void *Step::reserve(const std::string &name, Variable put) {
  // ADIOS2 would give the same span again, and writes through the first would
  // land in the second.
  if (std::ranges::count(reserved, name))
    throw Refusal("'" + name +
                  "' has a span already; ADIOS2 gives a plugin one for each "
                  "variable in a step");
  reserved.push_back(name);
  Block &block = put.blocks.front();
  block = trimmed(block, 0);
  std::byte *memory = allocate(block.cells() * put.cellBytes);
  block.data = memory;
  if (!matches(options.skip, name))
    add(name, std::move(put));
  return memory;
}

void Step::performPuts() {
  for (auto &[name, variable] : contents.variables)
    for (Block &block : variable.blocks)
      if (block.deferred)
        copy(block, variable);
}

/// From the tap's buffer, so that what is stored whole is not copied again.
std::byte *Step::allocate(size_t bytes) const {
  void *memory = nullptr;
  if (bytes)
    check(ds_alloc(stream, bytes, &memory));
  return static_cast<std::byte *>(memory);
}

void Step::copy(Block &block, const Variable &variable) const {
  bool hasGhosts = variable.kind == ShapeID::GlobalArray && block.cells();
  Block kept = hasGhosts ? withCopiedGhosts(block) : trimmed(block, 0);
  std::byte *memory =
      allocate(adios2::GetTotalSize(extentInMemory(kept), variable.cellBytes));
  pack(stream, block, kept, variable.cellBytes, memory);
  kept.data = memory;
  kept.deferred = kept.isOnDevice = false;
  block = kept;
}

/// The tap takes back all that it has lent when any step ends.
void Step::leaveBuffer() {
  for (auto &[name, variable] : contents.variables)
    for (Block &block : variable.blocks)
      if (!block.deferred && !block.own && block.cells()) {
        block.own = std::make_shared<std::vector<std::byte>>(
            block.data, block.data + adios2::GetTotalSize(extentInMemory(block),
                                                          variable.cellBytes));
        block.data = block.own->data();
      }
}

/// Its blocks one after another, with no ghosts.
const std::byte *Step::joined(const Variable &variable) const {
  const Block &first = variable.blocks.front();
  if (variable.blocks.size() == 1 && extentInMemory(first) == first.count)
    return first.data;
  std::byte *memory = allocate(cellsOf(variable) * variable.cellBytes);
  std::byte *next = memory;
  for (const Block &block : variable.blocks)
    next = pack(stream, block, trimmed(block, 0), variable.cellBytes, next);
  return memory;
}

/// It goes by the definition alone, so that all ranks agree unasked.
Form Step::formOf(const std::string &name, const Variable &variable) const {
  if (variable.kind == ShapeID::LocalValue)
    return variable.type == DS_CHAR ? Form::Array : Form::List;
  if (matches(options.arrays, name))
    return Form::Array;
  bool joinsRows = variable.kind == ShapeID::JoinedArray &&
                   variable.shape[0] == adios2::JoinedDim;
  if (options.records ? matches(*options.records, name) : joinsRows)
    return Form::Records;
  return variable.kind == ShapeID::GlobalArray ? Form::Grid : Form::Array;
}

/// An attribute stays with its variable. No field can lie below another, so a
/// variable that does is put beside it.
std::string Step::nameInFile(const std::string &name, bool isVariable) const {
  for (size_t slash = name.rfind('/'); slash != std::string::npos && slash > 0;
       slash = name.rfind('/', slash - 1))
    if (std::string above = name.substr(0, slash);
        contents.variables.contains(above))
      return storedName(
          nameInFile(above, true) + (isVariable ? "." : "/") +
          (isVariable ? flatName(name.substr(slash)) : name.substr(slash)));
  return options.flatNames ? flatName(name) : storedName(name);
}

std::string Step::claim(const std::string &name, const std::string &role) {
  std::string stored = nameInFile(name, role == "variable"),
              who = role + " '" + name + "'";
  auto [owner, isNew] = owners.try_emplace({role == "variable", stored}, who);
  if (!isNew)
    throw Refusal("the " + owner->second + " and the " + who +
                  " would both be stored as '" + stored +
                  "'; the parameter Skip leaves one out");
  return stored;
}

void Step::write(int64_t number) {
  for (Step *other : outlet.steps)
    if (other != this)
      other->leaveBuffer();
  check(ds_begin(stream, number));
  try {
    putAll();
  } catch (...) {
    ds_cancel(stream);
    throw;
  }
  outlet.lasting.clear();
  for (const auto &[key, who] : owners)
    if (auto [isField, name] = key; !isField && name.find('/') != name.npos)
      outlet.lasting.insert(name);
  check(ds_end(stream));
}

void Step::putAll() {
  for (auto &[name, variable] : contents.variables) {
    if (variable.form == Form::Records)
      putRecords(name, variable);
    else if (variable.form == Form::Grid)
      putGrid(name, variable);
    else
      putArray(name, variable);
  }
  putAttributes();
}

void Step::putAttributes() {
  // A value hides an attribute of its name: no pattern could tell them apart.
  contents.values.merge(contents.attributes);
  for (const auto &[name, value] : contents.values)
    checkPut(ds_put_attr(stream, claim(name, "value").c_str(), value.type,
                         value.bytes.data(), value.count),
             name);
  // The tap would keep those that this step lacks.
  for (const std::string &name : outlet.lasting)
    if (!owners.contains({false, name}))
      check(ds_put_attr(stream, name.c_str(), DS_F64, nullptr, 0));
}

void Step::putRecords(const std::string &name, Variable &variable) {
  if (variable.kind == ShapeID::GlobalArray)
    std::ranges::sort(variable.blocks, {}, &Block::start);
  Dims row =
      rowShape(variable.shape.empty()
                   ? std::ranges::max(variable.blocks, {}, &Block::cells).count
                   : variable.shape);
  for (const Block &block : variable.blocks)
    if (block.cells() && rowShape(block.count) != row)
      throw Refusal("'" + name +
                    "' cannot be records, since its blocks are not whole rows "
                    "of one length; take it out of the parameter Records");
  checkRowsMatch(name, variable);
  checkPut(ds_put(stream, claim(name, "variable").c_str(), variable.type,
                  joined(variable), rowsOf(variable), adios2::GetTotalSize(row),
                  0),
           name);
}

void Step::checkRowsMatch(const std::string &name, const Variable &variable) {
  auto refuse = [&](const std::string &other, const std::string &why) {
    throw Refusal("'" + other + "' and '" + name +
                  "' cannot be fields of the same records, since rank " +
                  std::to_string(outlet.rank) + " has " + why +
                  "; list those that belong together in the parameter Records");
  };
  std::string stored = nameInFile(name, true);
  std::string group = stored.substr(0, stored.find('/') + 1);
  const std::string &first =
      firstRecords.try_emplace(group, name).first->second;
  size_t wanted = rowsOf(contents.variables.at(first)), rows = rowsOf(variable);
  if (rows != wanted)
    refuse(first, std::to_string(wanted) + " and " + std::to_string(rows) +
                      " rows of them");

  if (variable.kind != ShapeID::GlobalArray)
    return;
  const std::string &global =
      firstGlobalRecords.try_emplace(group, name).first->second;
  if (rowRanges(variable) != rowRanges(contents.variables.at(global)))
    refuse(global, "different rows of them");
}

void Step::putGrid(const std::string &name, const Variable &variable) {
  std::string stored = claim(name, "variable");
  if (variable.shape.size() > DS_MAX_DIMS)
    throw Refusal("'" + name + "' has more than " +
                  std::to_string(DS_MAX_DIMS) +
                  " dimensions; list it in the parameter Arrays");
  for (const Block &block : variable.blocks) {
    ds_box box = {.dims = int(variable.shape.size())};
    std::ranges::copy(variable.shape, box.global);
    std::ranges::copy(block.start, box.offset);
    std::ranges::copy(block.count, box.count);
    std::ranges::copy(block.below, box.ghost_lo);
    std::ranges::copy(block.above, box.ghost_hi);
    checkPut(
        ds_put_grid(stream, stored.c_str(), variable.type, block.data, &box),
        name);
  }
}

void Step::putArray(const std::string &name, const Variable &variable) {
  checkPut(ds_put_array(stream, claim(name, "variable").c_str(), variable.type,
                        joined(variable), cellsOf(variable)),
           name);
  if (variable.form == Form::List)
    return;

  // An array is flat, so this says where its blocks end, and their shapes.
  std::vector<int64_t> table;
  for (const Block &block : variable.blocks) {
    table.insert(table.end(), {outlet.rank, int64_t(block.count.size())});
    table.insert(table.end(), block.start.begin(), block.start.end());
    table.insert(table.end(), block.count.begin(), block.count.end());
  }
  std::byte *memory = allocate(table.size() * sizeof(int64_t));
  std::memcpy(memory, table.data(), table.size() * sizeof(int64_t));
  checkPut(ds_put_array(stream, claim(name + ".blocks", "variable").c_str(),
                        DS_I64, memory, table.size()),
           name);
}

} // namespace ds::adios
