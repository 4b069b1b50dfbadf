// Each kernel is a copy of the sweep's function with only some of its effects.
// Arithmetic, loops, checks and observations go through the host's lowerings,
// with one lane.
#include "compiler/device/Kernels.h"

#include "compiler/device/FieldAccess.h"
#include "compiler/device/OrderedSums.h"
#include "compiler/lower/Lowerings.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <set>

namespace ds::ir {
namespace {

enum class KernelKind : uint8_t { Tally, Main, Spread, Gather };

/// On a `ds.tally` or a `ds.append`: its place in abi::device::Sweep::marks.
constexpr StringLiteral marksAttrName = "ds.marks";

int64_t marksOf(Operation *op) {
  return op->getAttrOfType<IntegerAttr>(marksAttrName).getInt();
}

class KernelWriter {
public:
  /// A Tally or Gather kernel is for the op with the marks `subject`.
  KernelWriter(ThreadEmitter &emitter, KernelKind kind, int64_t subject)
      : emitter(emitter), kind(kind), subject(subject), ordered(emitter) {
    emitter.source.walk([&](Operation *op) {
      if (auto check = dyn_cast<CheckOp>(op))
        mayFault.insert(check.getService());
      counts |= isa<ScatterOp>(op) ||
                (isa<ObserveOp>(op) && !OrderedSums::takes(op, emitter.image));
      if (isa<AppendOp>(op) ? kind == KernelKind::Main : isSubject(op))
        flags[marksOf(op)] = emitter.allocateWord();
    });
  }

  void lower(Block &block) {
    lowerBlock(emitter, block, [&](Operation *op) {
      return llvm::TypeSwitch<Operation *, bool>(op)
          .Case<RecordsOp, VarOp, ReadOp, TallyOp, FaultedOp, AppendOp,
                ScatterOp>([&](auto typed) {
            emit(typed);
            return true;
          })
          .Case<ObserveOp, CovaryOp, LocateOp>([&](Operation *any) {
            observe(any);
            return true;
          })
          .Default([](Operation *) { return false; });
    });
  }

private:
  using Compare = arith::CmpIPredicate;

  bool isSubject(Operation *op) const {
    return kind == KernelKind::Tally && isa<TallyOp>(op) &&
           marksOf(op) == subject;
  }

  Value marksAddress(int64_t index) {
    return emitter.sweepElement(offsetof(abi::device::Sweep, marks), index,
                                sizeof(abi::device::Marks));
  }

  Value sinkNumber(uint64_t service) {
    return emitter.integer(emitter.sinkOf(service));
  }

  void runRecord(RecordsOp op, Value record) {
    emitter.tileOffset = record;
    fields.emplace(emitter);
    lower(*op.getBody());
  }

  void emit(RecordsOp op) {
    if (kind == KernelKind::Gather)
      return gather(op);
    if (counts) {
      emitter.call("openCounts", {});
      emitter.barrier();
    }
    Value size = emitter.sweepWord(offsetof(abi::device::Sweep, blockRecords));
    Value first = emitter.multiply(emitter.block, size);
    Value end =
        emitter.apply<arith::MinSIOp>(emitter.add(first, size), emitter.end);
    ordered.copyAccumulators(OrderedSums::Direction::In);
    emitter.repeat(first, end, abi::device::blockThreads, [&](Value round) {
      runRound(op, emitter.add(round, emitter.thread), end);
    });
    ordered.copyAccumulators(OrderedSums::Direction::Out);
    bool describesFaults = kind == KernelKind::Main && !mayFault.empty();
    if (counts || describesFaults)
      emitter.barrier();
    if (counts)
      emitter.call("closeCounts", emitter.sweepAddress);
    if (describesFaults)
      reportFaults("describeFault", {offsetof(abi::ServiceState, faultSite),
                                     offsetof(abi::ServiceState, faultValue)});
  }

  /// Every thread goes through this, so that it can meet the others.
  void runRound(RecordsOp op, Value record, Value end) {
    for (auto [marks, flag] : flags)
      emitter.store(emitter.integer(0), flag);
    ordered.begin();
    emitter.when(emitter.compare(Compare::slt, record, end),
                 [&] { runRecord(op, record); });
    reportFaults("raiseFault", {});
    for (auto [marks, flag] : flags)
      emitter.call("mark", {marksAddress(marks), record,
                            emitter.make<arith::TruncIOp>(
                                emitter.getI32Type(), emitter.loadWord(flag))});
    ordered.addAll();
  }

  void reportFaults(StringRef routine, ArrayRef<size_t> members) {
    for (uint64_t service : mayFault) {
      Value record = emitter.loadWord(emitter.serviceState(
          service, offsetof(abi::ServiceState, faultRecord)));
      emitter.rarely(
          emitter.compare(Compare::ne, record, emitter.integer(abi::noFault)),
          [&] {
            SmallVector<Value> arguments = {emitter.sweepAddress,
                                            sinkNumber(service), record};
            for (size_t member : members)
              arguments.push_back(
                  emitter.loadWord(emitter.serviceState(service, member)));
            emitter.call(routine, arguments);
          });
    }
  }

  void gather(RecordsOp op) {
    place = emitter.add(
        emitter.multiply(emitter.block,
                         emitter.integer(abi::device::blockThreads)),
        emitter.thread);
    Value rank = emitter.add(emitter.first, place);
    emitter.when(emitter.compare(Compare::slt, rank, emitter.end), [&] {
      runRecord(op, emitter.sweep.device->sinks[subject].keeps ==
                            DeviceSink::Keeps::All
                        ? rank
                        : emitter.callImport("findMarked", emitter.getI64Type(),
                                             {marksAddress(subject), rank}));
    });
  }

  void emit(VarOp op) {
    uint64_t sizeBytes =
        op.getType().getSize() * bytesOf(op.getType().getElementType());
    Value address = emitter.allocatePrivate(sizeBytes);
    emitter.clear(address, emitter.integer(int64_t(sizeBytes)));
    emitter.mapping.map(op.getResult(), address);
  }

  void emit(ReadOp op) {
    Value component =
        emitter.confine(emitter.in(op.getComponent()),
                        emitter.integer(int64_t(op.getComponents())));
    emitter.mapping.map(op.getResult(),
                        fields->read(op.getField(), component, op.getType()));
  }

  void setFlag(Operation *op, Value test) {
    emitter.store(emitter.make<arith::ExtUIOp>(emitter.getI64Type(), test),
                  flags.at(marksOf(op)));
  }

  void emit(TallyOp op) {
    if (isSubject(op))
      return setFlag(op, emitter.maskOf(op));
    if (!op->use_empty())
      emitter.mapping.map(
          op.getResult(),
          emitter.callImport("marksBefore", emitter.getI64Type(),
                             {marksAddress(marksOf(op)), emitter.tileOffset}));
  }

  void emit(FaultedOp op) {
    Value has =
        emitter.callImport("hasFaultBefore", emitter.getI32Type(),
                           {emitter.sweepAddress, sinkNumber(op.getService()),
                            emitter.tileOffset});
    emitter.mapping.map(
        op.getResult(),
        emitter.compare(Compare::ne, has, emitter.integer(0, 32)));
  }

  void emit(AppendOp op) {
    if (kind == KernelKind::Gather)
      fields->append(op, place);
    else
      setFlag(op, emitter.in(op.getKept()));
  }

  void observe(Operation *op) {
    if (OrderedSums::takes(op, emitter.image))
      return ordered.leave(op);
    auto observe = cast<ObserveOp>(op);
    emitter.when(emitter.maskOf(observe), [&] {
      auto [bin, flag] = findBin(emitter, observe);
      emitter.call("count", {bin, emitter.integer(1)});
      if (flag)
        emitter.when(emitter.compare(Compare::eq,
                                     emitter.load(emitter.getI8Type(), flag),
                                     emitter.integer(0, 8)),
                     [&] { emitter.store(emitter.integer(1, 8), flag); });
    });
  }

  void emit(ScatterOp op) {
    emitter.when(addsTerm(emitter, op), [&] {
      Value row =
          emitter.callImport("findRow", emitter.getI64Type(),
                             {emitter.sweepAddress, sinkNumber(op.getService()),
                              keyOf(emitter, op)});
      emitter.when(emitter.compare(Compare::sge, row, emitter.integer(0)),
                   [&] { addToRow(op, row); });
    });
  }

  void addToRow(ScatterOp op, Value row) {
    Value sink = sinkNumber(op.getService()),
          weight = emitter.in(op.getWeight());
    size_t word = 0;
    auto add = [&](Sums sums, Value value) {
      if (kind == KernelKind::Main)
        emitter.call("addValue", {emitter.sweepAddress, sink, row,
                                  emitter.integer(int64_t(word)),
                                  emitter.integer(sums.bits), value, weight});
      else if (sums.has(Sums::Spread))
        emitter.call("addDeviation",
                     {emitter.sweepAddress, sink, row,
                      emitter.integer(int64_t(word + sums.at(Sums::Spread))),
                      value, weight});
      word += sums.words();
    };
    add({Sums::Weight}, emitter.real(0));
    for (auto [bits, value] : llvm::zip(op.getSums(), op.getValues()))
      add({uint8_t(bits)}, emitter.in(value));
  }

  ThreadEmitter &emitter;
  const KernelKind kind;
  const int64_t subject;
  OrderedSums ordered;
  std::optional<FieldAccess> fields;
  std::set<uint64_t> mayFault;
  std::map<int64_t, Value> flags; ///< By their marks.
  bool counts = false;
  Value place; ///< In the columns.
};

bool hasSpread(ScatterOp op) {
  return llvm::any_of(op.getSums(),
                      [](int8_t bits) { return bits & Sums::Spread; });
}

/// What follows a tally would run on a number that is not yet known.
void eraseAfter(Operation *op) {
  for (; !isa<RecordsOp>(op); op = op->getParentOp()) {
    Block &block = *op->getBlock();
    Operation *end = isa<scf::YieldOp>(block.back()) ? &block.back() : nullptr;
    OpBuilder builder(op);
    if (end)
      for (OpOperand &result : end->getOpOperands())
        result.set(
            makeConstant(builder, op->getLoc(), result.get().getType(), 0));
    for (Operation *last;
         (last = end ? end->getPrevNode() : &block.back()) != op;)
      last->erase();
  }
}

class SweepWriter {
public:
  SweepWriter(FunctionOp function, const Sweep &sweep, const Image &image,
              Resources &resources)
      : function(function), sweep(sweep), image(image), resources(resources) {}

  void write() {
    Builder builder(function);
    auto sinks = int64_t(sweep.sinks.size()), next = sinks;
    bool spreads = false;
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (isa<TallyOp>(op))
        op->setAttr(marksAttrName, builder.getI64IntegerAttr(next++));
      if (auto append = dyn_cast<AppendOp>(op))
        op->setAttr(marksAttrName,
                    builder.getI64IntegerAttr(
                        std::ranges::find(sweep.sinks, append.getService(),
                                          &Sink::service) -
                        sweep.sinks.begin()));
      if (auto scatter = dyn_cast<ScatterOp>(op))
        spreads |= hasSpread(scatter);
    });
    OrderedSums::separate(function, image);

    for (int64_t marks = sinks; marks < next; ++marks)
      addKernel(KernelKind::Tally, "_tally" + Twine(marks - sinks), marks);
    addKernel(KernelKind::Main, "_main");
    if (spreads)
      addKernel(KernelKind::Spread, "_spread");
    for (int64_t sink = 0; sink < sinks; ++sink)
      if (keepsOf(sink) != DeviceSink::Keeps::None &&
          !sweep.sinks[sink].columns.empty())
        addKernel(KernelKind::Gather, "_gather" + Twine(sink), sink);
  }

private:
  DeviceSink::Keeps keepsOf(int64_t sink) const {
    return sweep.device->sinks[sink].keeps;
  }

  bool isNeeded(Operation *op, KernelKind kind, int64_t subject) const {
    if (isa<AppendOp>(op))
      return kind == KernelKind::Gather
                 ? marksOf(op) == subject
                 : kind == KernelKind::Main &&
                       keepsOf(marksOf(op)) == DeviceSink::Keeps::Some;
    if (auto scatter = dyn_cast<ScatterOp>(op);
        scatter && kind == KernelKind::Spread)
      return hasSpread(scatter);
    // A fault ends the loops of later records, which might otherwise take long.
    if (isa<CheckOp>(op) && kind == KernelKind::Tally)
      return true;
    return kind == KernelKind::Main ||
           !isa<CheckOp, ObserveOp, CovaryOp, LocateOp, ScatterOp>(op);
  }

  void addKernel(KernelKind kind, const Twine &suffix, int64_t subject = -1) {
    auto copy = cast<FunctionOp>(OpBuilder(function).clone(*function));
    copy.setSymName((function.getSymName() + suffix).str());
    TallyOp last;
    copy.walk([&](Operation *op) {
      auto append = dyn_cast<AppendOp>(op);
      if (isa<TallyOp>(op) && marksOf(op) == subject)
        last = cast<TallyOp>(op);
      else if (!isNeeded(op, kind, subject))
        op->erase();
      else if (append && kind == KernelKind::Main) {
        append.getValuesMutable().clear();
        append.setSourcesAttr(ArrayAttr::get(op->getContext(), {}));
      }
    });
    if (last)
      eraseAfter(last);
    for (RecordsOp records : copy.getOps<RecordsOp>())
      eraseDeadOps(records);
    ThreadEmitter emitter(copy, sweep, image, resources);
    KernelWriter(emitter, kind, subject).lower(*copy.getBody());
    copy.erase();
  }

  FunctionOp function;
  const Sweep &sweep;
  const Image &image;
  Resources &resources;
};

/// The host's code assumes no alignment. A GPU needs it, and the driver sees to
/// it.
void alignAccesses(ModuleOp module) {
  auto naturalFor = [](Type type) {
    return type.isIntOrFloat() ? bytesOf(type) : sizeof(void *);
  };
  module.walk([&](LLVM::LoadOp load) {
    load.setAlignment(naturalFor(load.getType()));
  });
  module.walk([&](LLVM::StoreOp store) {
    store.setAlignment(naturalFor(store.getValue().getType()));
  });
}

} // namespace

void lowerToKernels(ModuleOp module, const Image &image) {
  Resources resources;
  for (const Sweep &sweep : image.sweeps)
    if (sweep.device->hostReason.empty())
      SweepWriter(module.lookupSymbol<FunctionOp>(sweep.symbol), sweep, image,
                  resources)
          .write();
  for (FunctionOp function :
       llvm::make_early_inc_range(module.getOps<FunctionOp>()))
    function.erase();
  eraseDeadOps(module);
  alignAccesses(module);
}

} // namespace ds::ir
