// Before:                          After, for the sieve [[1]]:
//   ds.records {                     ds.sieve {
//     %a = test(ds.read 0)             ds.wanted test(ds.read 1)
//     %b = test(ds.read 1)           }
//     ds.append ... if %a & %b       ds.records { ... as before }
//   }
//
// The loop itself does not change, and is spared only groups on which it would
// have no effect, so no result can differ. Where records are sorted in space, a
// `ds.probe` takes the sieve's place: it rules out most tiles, and in the rest
// it stops at once.
#include "dialect/Passes.h"
#include "dialect/Prober.h"

namespace ds::ir {

#define GEN_PASS_DEF_SIFT
#include "dialect/Passes.h.inc"

namespace {

template <class Test>
void addTest(RecordsOp records, ArrayRef<int32_t> fields) {
  OpBuilder builder(records);
  auto test = Test::create(builder, records.getLoc());
  Block *body = builder.createBlock(&test.getRegion());
  if (Value wanted = Prober(*body, fields).run(records))
    WantedOp::create(builder, records.getLoc(), wanted);
  else
    test.erase();
}

struct SiftPass : impl::SiftBase<SiftPass> {
  void runOnOperation() override {
    for (FunctionOp function : getOperation().getOps<FunctionOp>()) {
      auto sieve = function->getAttrOfType<ArrayAttr>(sieveAttrName);
      if (!sieve)
        continue;
      for (RecordsOp records : function.getOps<RecordsOp>()) {
        // A group stays only if one and the same record passes all so far.
        SmallVector<int32_t> known;
        for (auto fields : sieve.getAsRange<DenseI32ArrayAttr>()) {
          llvm::append_range(known, fields.asArrayRef());
          (function->hasAttr(skipsTilesAttrName)
               ? addTest<ProbeOp>
               : addTest<SieveOp>)(records, known);
        }
      }
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace ds::ir
