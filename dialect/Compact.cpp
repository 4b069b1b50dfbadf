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
// tests. The rest cost in proportion to what is kept, whatever their shape.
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

void addPrefetches(RecordsOp records) {
  auto function = cast<FunctionOp>(records->getParentOp());
  OpBuilder builder = OpBuilder::atBlockBegin(records.getBody());
  Demand demand;
  records.walk([&](ReadOp read) {
    demand[builder.getStringAttr(function.getField(read.getField()).getName())];
  });
  for (AppendOp append : records.getOps<AppendOp>()) {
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
  for (const auto &[name, services] : demand)
    PrefetchOp::create(builder, records.getLoc(), name.getValue(), services);
}

void split(AppendOp append, RecordsOp records, OpBuilder &after) {
  Location at = append.getLoc();
  OpBuilder before(records), inside(append);
  SmallVector<Value> buffers;
  for (Value value : append.getValues()) {
    buffers.push_back(BufferOp::create(
        before, at, BufferType::get(at.getContext(), value.getType())));
    StashOp::create(inside, at, value, buffers.back());
  }
  Value selection;
  if (!matchPattern(append.getKept(), m_One())) {
    selection = SelectionOp::create(before, at);
    Value live = LiveOp::create(inside, at);
    SelectOp::create(inside, at, selection,
                     arith::AndIOp::create(inside, at, append.getKept(), live));
  }
  GatherOp::create(after, at, append.getService(), append.getFirstColumn(),
                   append.getSources(), selection, buffers);
}

struct CompactPass : impl::CompactBase<CompactPass> {
  void runOnOperation() override {
    for (FunctionOp function : getOperation().getOps<FunctionOp>()) {
      for (RecordsOp records : function.getOps<RecordsOp>()) {
        SmallVector<AppendOp> appends(records.getOps<AppendOp>());
        llvm::erase_if(appends, [](AppendOp append) {
          bool keepsNothing = matchPattern(append.getKept(), m_Zero());
          if (keepsNothing)
            append.erase();
          return keepsNothing;
        });
        addPrefetches(records);
        OpBuilder after(records.getContext());
        after.setInsertionPointAfter(records);
        for (AppendOp append : appends) {
          split(append, records, after);
          append.erase();
        }
      }
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace ds::ir
