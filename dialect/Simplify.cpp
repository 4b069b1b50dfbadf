// One forward walk that tracks the value of each small variable. Doing the
// three jobs at once lets each feed the others: unrolling makes indices
// constant, which makes elements plain values, which makes branches constant.
//
//   %v = ds.var                        %r = scf.if %c { scf.yield %x }
//   scf.if %c { ds.store %x, %v }           else { scf.yield %zero }
//   %r = ds.load %v
//
// Only folders run here, never canonicalization patterns: those may use a
// branch's condition inside it, which if-conversion would make untrue.
#include "dialect/Passes.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

namespace ds::ir {

#define GEN_PASS_DEF_SIMPLIFY
#include "dialect/Passes.h.inc"

namespace {

/// A dynamic index into a promoted variable costs a select for each element.
constexpr uint64_t promotedElements = 16;
constexpr uint64_t unrolledTrips = 16;
constexpr uint64_t unrolledOpsPerLoop = 2048;
constexpr uint64_t unrolledOpsInAll = 8192;
/// Bounds the work on `while` loops, of which a long one's is thrown away.
constexpr uint64_t triedOpsInAll = 16384;

/// Zero unless the loop is short.
uint64_t shortTripCount(scf::ForOp loop) {
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
  bool isPlain = end && getConstantIntValue(loop.getLowerBound()) == 0 &&
                 getConstantIntValue(loop.getStep()) == 1;
  return isPlain && uint64_t(*end) <= unrolledTrips ? *end : 0;
}

/// The number of ops in `op` if its short loops were all unrolled.
uint64_t unrolledSize(Operation *op) {
  uint64_t size = 1;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      size += unrolledSize(&inner);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    size *= std::max<uint64_t>(shortTripCount(loop), 1);
  return std::min(size, unrolledOpsInAll);
}

class Simplifier {
public:
  explicit Simplifier(MLIRContext *context) : builder(context) {}

  void simplify(Block &block) {
    for (Operation *op = block.empty() ? nullptr : &block.front(); op;) {
      Operation *previous = op->getPrevNode(), *next = op->getNextNode();
      builder.setInsertionPoint(op);
      if (expand(op))
        next = previous ? previous->getNextNode() : &block.front();
      else
        visit(op);
      op = next;
    }
  }

private:
  using Element = std::pair<Value, uint64_t>;
  using Changes = llvm::MapVector<Element, Value>;

  Value constant(Operation *at, Type type, int64_t value) {
    return makeConstant(builder, at->getLoc(), type, value);
  }

  void set(Element element, Value value) {
    journal.emplace_back(element, std::exchange(current[element], value));
  }

  bool isPromoted(Value array) const {
    return current.lookup({array, 0}) != nullptr;
  }

  /// Replaces a constant branch or a short loop by ops yet to be simplified.
  bool expand(Operation *op) {
    SmallVector<Value> results;
    if (auto branch = dyn_cast<scf::IfOp>(op)) {
      std::optional<int64_t> taken = getConstantIntValue(branch.getCondition());
      if (!taken)
        return false;
      if (Block *block = *taken ? branch.thenBlock() : branch.elseBlock()) {
        results = block->getTerminator()->getOperands();
        op->getBlock()->getOperations().splice(
            op->getIterator(), block->getOperations(), block->begin(),
            block->getTerminator()->getIterator());
      }
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      uint64_t trips = shortTripCount(loop);
      uint64_t size = trips ? unrolledSize(loop) : 0;
      if (!trips || size > unrolledOpsPerLoop ||
          unrolledOps + size > unrolledOpsInAll)
        return false;
      unrolledOps += size;
      results = unroll(loop, trips);
    } else {
      return false;
    }
    // So that the block is never left empty.
    constant(op, builder.getI1Type(), 0);
    op->replaceAllUsesWith(results);
    op->erase();
    return true;
  }

  SmallVector<Value> unroll(scf::ForOp loop, uint64_t trips) {
    SmallVector<Value> carried(loop.getInitArgs());
    for (uint64_t trip = 0; trip < trips; ++trip) {
      IRMapping mapping;
      mapping.map(loop.getInductionVar(),
                  constant(loop, loop.getStep().getType(), int64_t(trip)));
      mapping.map(loop.getRegionIterArgs(), carried);
      for (Operation &inner : loop.getBody()->without_terminator())
        builder.clone(inner, mapping);
      carried = llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) {
        return mapping.lookupOrDefault(value);
      });
    }
    return carried;
  }

  /// Adds a simplified copy of `body` to `trips`. Returns its last operands.
  SmallVector<Value> runCopy(Block &body, ValueRange arguments, Block &trips) {
    Block copy;
    IRMapping mapping;
    mapping.map(body.getArguments(), arguments);
    for (Operation &op : body)
      copy.push_back(op.clone(mapping));
    simplify(copy);
    SmallVector<Value> operands(copy.back().getOperands());
    copy.back().erase();
    trips.getOperations().splice(trips.end(), copy.getOperations());
    return operands;
  }

  /// A loop up to a folded param has no count that the front end could see. It
  /// is run here, for as long as its condition comes out constant.
  bool tryToUnroll(scf::WhileOp loop) {
    uint64_t size = unrolledSize(loop), unrolledBefore = unrolledOps;
    size_t mark = journal.size();
    Block trips;
    SmallVector<Value> carried(loop.getInits());
    for (uint64_t trip = 0;
         trip <= unrolledTrips && triedOps + size <= triedOpsInAll; ++trip) {
      triedOps += size;
      carried = runCopy(*loop.getBeforeBody(), carried, trips);
      std::optional<int64_t> goesOn = getConstantIntValue(carried[0]);
      carried.erase(carried.begin());
      if (!goesOn)
        break;
      if (*goesOn == 0) {
        loop->getBlock()->getOperations().splice(loop->getIterator(),
                                                 trips.getOperations());
        loop->replaceAllUsesWith(carried);
        loop.erase();
        return true;
      }
      carried = runCopy(*loop.getAfterBody(), carried, trips);
    }
    takeBack(mark);
    unrolledOps = unrolledBefore;
    return false;
  }

  void takeBack(size_t mark) {
    for (; journal.size() > mark; journal.pop_back())
      current[journal.back().first] = journal.back().second;
  }

  void visit(Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    auto store = dyn_cast<StoreOp>(op);
    SmallVector<Value> folded;
    if (auto variable = dyn_cast<VarOp>(op)) {
      declare(variable);
    } else if (load && isPromoted(load.getArray())) {
      promote(load);
    } else if (store && isPromoted(store.getArray())) {
      promote(store);
    } else if (isa<scf::IfOp>(op)) {
      visitBranch(op);
    } else if (isa<scf::ForOp, scf::WhileOp>(op)) {
      if (!isa<scf::WhileOp>(op) || !tryToUnroll(cast<scf::WhileOp>(op)))
        visitLoop(op);
    } else if (op->getNumRegions() > 0) {
      for (Region &region : op->getRegions())
        for (Block &block : region)
          simplify(block);
    } else if (op->getNumResults() > 0 &&
               succeeded(builder.tryFold(op, folded)) && !folded.empty()) {
      op->replaceAllUsesWith(folded);
      op->erase();
    }
  }

  void declare(VarOp variable) {
    ArrayType type = variable.getType();
    if (type.getSize() > promotedElements)
      return;
    Value zero = constant(variable, type.getElementType(), 0);
    for (uint64_t i = 0; i < type.getSize(); ++i)
      set({variable, i}, zero);
  }

  Value isAt(Operation *at, Value index, uint64_t element) {
    return builder.createOrFold<arith::CmpIOp>(
        at->getLoc(), arith::CmpIPredicate::eq, index,
        constant(at, index.getType(), int64_t(element)));
  }

  /// The elements that an index may name.
  static auto candidates(TypedValue<ArrayType> array, Value index) {
    uint64_t size = array.getType().getSize();
    std::optional<int64_t> known = getConstantIntValue(index);
    uint64_t only = known && uint64_t(*known) < size ? *known : 0;
    return llvm::seq<uint64_t>(only, known ? only + 1 : size);
  }

  void promote(LoadOp load) {
    Value result;
    for (uint64_t i : candidates(load.getArray(), load.getIndex())) {
      Value element = current[{load.getArray(), i}];
      result = !result ? element
                       : builder.createOrFold<arith::SelectOp>(
                             load.getLoc(), isAt(load, load.getIndex(), i),
                             element, result);
    }
    load.replaceAllUsesWith(result);
    load.erase();
  }

  void promote(StoreOp store) {
    auto reached = candidates(store.getArray(), store.getIndex());
    for (uint64_t i : reached) {
      Element element{store.getArray(), i};
      Value value = store.getValue();
      for (Value guard :
           {reached.size() > 1 ? isAt(store, store.getIndex(), i) : Value(),
            Value(store.getMask())})
        if (guard)
          value = builder.createOrFold<arith::SelectOp>(
              store.getLoc(), guard, value, current[element]);
      set(element, value);
    }
    store.erase();
  }

  /// Simplifies a block that may not run, and takes back what it assigned.
  Changes simplifyApart(Block &block) {
    size_t mark = journal.size();
    simplify(block);
    Changes changes;
    for (auto [element, old] : ArrayRef(journal).drop_front(mark))
      changes[element] = current[element];
    takeBack(mark);
    changes.remove_if([&](auto &change) {
      return !current[change.first] || current[change.first] == change.second;
    });
    return changes;
  }

  /// Remakes `op` with more operands, and a result for each of `elements`.
  void extend(Operation *op, ValueRange operands, ArrayRef<Element> elements) {
    if (elements.empty())
      return;
    OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                         op->getResultTypes(), op->getAttrs());
    state.addOperands(operands);
    for (const Element &element : elements)
      state.addTypes(current[element].getType());
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    builder.setInsertionPoint(op);
    ResultRange results = builder.create(state)->getResults();
    for (auto [element, result] :
         llvm::zip(elements, results.take_back(elements.size())))
      set(element, result);
    op->replaceAllUsesWith(results.drop_back(elements.size()));
    op->erase();
  }

  static void yieldAlso(Block &block, Value value) {
    Operation *terminator = block.getTerminator();
    terminator->insertOperands(terminator->getNumOperands(), value);
  }

  void visitBranch(Operation *op) {
    Changes changes[2];
    SetVector<Element> changed;
    for (auto [region, own] : llvm::zip(op->getRegions(), changes)) {
      if (!region.empty())
        own = simplifyApart(region.front());
      changed.insert_range(llvm::make_first_range(own));
    }
    if (changed.empty())
      return;
    for (auto [region, own] : llvm::zip(op->getRegions(), changes)) {
      scf::IfOp::ensureTerminator(region, builder, op->getLoc());
      for (const Element &element : changed)
        yieldAlso(region.front(),
                  own.contains(element) ? own[element] : current[element]);
    }
    extend(op, {}, changed.getArrayRef());
  }

  void visitLoop(Operation *op) {
    SetVector<Element> carried;
    op->walk([&](StoreOp store) {
      if (isPromoted(store.getArray()))
        for (uint64_t i : candidates(store.getArray(), store.getIndex()))
          carried.insert({store.getArray(), i});
    });
    SmallVector<Value> initial;
    for (const Element &element : carried)
      initial.push_back(current[element]);
    for (Region &region : op->getRegions()) {
      Block &block = region.front();
      for (const Element &element : carried)
        set(element,
            block.addArgument(current[element].getType(), op->getLoc()));
      Changes changes = simplifyApart(block);
      for (const Element &element : carried)
        yieldAlso(block, changes.contains(element) ? changes[element]
                                                   : current[element]);
    }
    extend(op, initial, carried.getArrayRef());
  }

  OpBuilder builder;
  DenseMap<Element, Value> current;
  std::vector<std::pair<Element, Value>> journal; ///< Of the old values.
  uint64_t unrolledOps = 0, triedOps = 0;
};

struct SimplifyPass : impl::SimplifyBase<SimplifyPass> {
  void runOnOperation() override {
    for (FunctionOp function : getOperation().getOps<FunctionOp>()) {
      Simplifier(&getContext()).simplify(*function.getBody());
      eraseDeadOps(function);
    }
  }
};

} // namespace
} // namespace ds::ir
