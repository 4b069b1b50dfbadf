// Before:                             After:
//   ds.records {                        %s = ds.selection; %b = ds.buffer
//     ...                               ds.records {
//     ds.append 0 ["id", 1]               ds.prefetch "id" for [0]
//         if %kept with %speed            ...
//   }                                     ds.stash %speed, %b
//                                         ds.select %s if %kept
//                                       }
//                                       ds.gather 0 ["id", 1] of %s with %b
//
// The loop then has no branch on `%kept`, and touches only the fields that it
// tests. The rest cost in proportion to what is kept, whatever their shape. For
// a service that keeps much, it is cheaper to pack each column of scalars in
// the loop, a vector at a time.
#include "abi/KernelAbi.h"
#include "dialect/CodeBuilder.h"
#include "dialect/Passes.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/MapVector.h"

namespace ds::ir {

#define GEN_PASS_DEF_COMPACT
#include "dialect/Passes.h.inc"

namespace {

/// For each field in use, the services that may copy it; none if every record
/// is certain to be read.
using Demand = llvm::MapVector<StringAttr, SmallVector<int64_t>>;

/// Packing more would find no registers for the addresses.
constexpr size_t maxPackedColumns = 16;

/// Fields that fit side by side in their common stride are most likely members
/// of one struct, and then one prefetch serves them all.
void mergeStructMembers(FunctionOp function, Demand &demand) {
  DenseMap<uint64_t, std::pair<StringAttr, uint64_t>> firstAndSizeByStride;
  DenseSet<StringAttr> merged;
  for (auto &[name, services] : demand) {
    FieldAttr field = function.getField(*function.findField(name));
    auto &[first, sizeBytes] = firstAndSizeByStride[field.getStrideBytes()];
    sizeBytes += field.getRecordBytes();
    if (!first || sizeBytes > field.getStrideBytes()) {
      first = name;
      sizeBytes = field.getRecordBytes();
    } else if (field.getStrideBytes() <= abi::paddedStrideBytes) {
      merged.insert(name);
    }
  }
  demand.remove_if([&](auto &entry) { return merged.contains(entry.first); });
}

void addPrefetches(Block &loop) {
  auto function = cast<FunctionOp>(loop.getParentOp()->getParentOp());
  OpBuilder builder = OpBuilder::atBlockBegin(&loop);
  Demand demand;
  loop.walk([&](ReadOp read) {
    demand[builder.getStringAttr(function.getField(read.getField()).getName())];
  });
  for (AppendOp append : loop.getOps<AppendOp>()) {
    if (copiesByTable(append.getSources()))
      continue;
    for (Attribute source : append.getSources()) {
      auto name = dyn_cast<StringAttr>(source);
      if (!name)
        continue;
      auto [entry, isNew] = demand.try_emplace(name);
      if (matchPattern(append.getKept(), m_One()))
        entry->second.clear();
      else if (isNew || !entry->second.empty())
        entry->second.push_back(int64_t(append.getService()));
    }
  }
  mergeStructMembers(function, demand);
  for (const auto &[name, services] : demand)
    PrefetchOp::create(builder, function.getLoc(), name.getValue(), services);
}

/// Null unless the field is an array of scalars.
Value readScalar(CodeBuilder &builder, FunctionOp function, StringRef name) {
  uint64_t index = *function.findField(name);
  FieldAttr field = function.getField(index);
  if (field.getComponents() != 1 || !field.isPacked())
    return {};
  return builder.make<ReadOp>(field.getElementType(), index, 1,
                              field.getStrideBytes(), builder.integer(0),
                              Value());
}

void split(AppendOp append, RecordsOp records, OpBuilder &after, bool isDense) {
  Location at = append.getLoc();
  CodeBuilder before(at, records), inside(at, append);
  Value selection, kept = append.getKept();
  if (!matchPattern(kept, m_One()))
    selection = before.make<SelectionOp>();
  bool packs =
      isDense && selection && append.getSources().size() <= maxPackedColumns;

  SmallVector<Attribute> sources;
  SmallVector<Value> buffers;
  ValueRange rest = append.getValues();
  for (Attribute source : append.getSources()) {
    auto name = dyn_cast<StringAttr>(source);
    ValueRange computed =
        rest.take_front(name ? 0 : cast<IntegerAttr>(source).getInt());
    rest = rest.drop_front(computed.size());
    Value scalar = computed.size() == 1 ? computed[0] : Value();
    if (packs && name)
      scalar = readScalar(inside, records->getParentOfType<FunctionOp>(), name);
    if (packs && scalar) {
      inside.make<PackOp>(scalar, append.getService(),
                          append.getFirstColumn() + sources.size(), selection,
                          kept);
      sources.push_back(inside.getI64IntegerAttr(0));
      continue;
    }
    sources.push_back(source);
    for (Value value : computed) {
      buffers.push_back(
          before.make<BufferOp>(before.getType<BufferType>(value.getType())));
      inside.make<StashOp>(value, buffers.back());
    }
  }
  if (selection)
    inside.make<SelectOp>(selection, kept);
  GatherOp::create(after, at, append.getService(), append.getFirstColumn(),
                   after.getArrayAttr(sources), selection, buffers, isDense);
}

struct CompactPass : impl::CompactBase<CompactPass> {
  using CompactBase::CompactBase;

  void runOnOperation() override {
    for (FunctionOp function : getOperation().getOps<FunctionOp>()) {
      for (ProbeOp probe : function.getOps<ProbeOp>())
        addPrefetches(*probe.getBody());
      // What comes after a sieve reads only here and there.
      auto sieves = function.getOps<SieveOp>();
      if (!sieves.empty())
        addPrefetches(*(*sieves.begin()).getBody());
      for (RecordsOp records : function.getOps<RecordsOp>()) {
        for (AppendOp append : llvm::to_vector(records.getOps<AppendOp>()))
          if (matchPattern(append.getKept(), m_Zero()))
            append.erase();
        if (sieves.empty())
          addPrefetches(*records.getBody());
        OpBuilder after(records.getContext());
        after.setInsertionPointAfter(records);
        for (AppendOp append : llvm::to_vector(records.getOps<AppendOp>())) {
          split(append, records, after,
                llvm::is_contained(dense, append.getService()));
          append.erase();
        }
      }
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace ds::ir
