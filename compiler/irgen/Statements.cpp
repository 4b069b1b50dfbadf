#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Loops.h"
#include "compiler/frontend/Tracker.h"
#include "compiler/irgen/BodyGen.h"

namespace ds {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;

/// A counted loop runs all its trips even after a `break`, or out of fuel.
constexpr uint64_t tripsWithExit = 64;
constexpr uint64_t tripsWithoutExit = 1 << 16;

} // namespace

BodyGen::BodyGen(mlir::Block &block, OperatorSlot &slot, Image &image,
                 Body kind)
    : CodeBuilder(block.getParentOp()->getLoc(), &block, block.end()),
      block(block), slot(slot), op(*slot.op), image(image), kind(kind) {}

void BodyGen::generate(const Function &function) {
  locate(function.location);
  draws = allocate(longType());
  emitted = allocate(longType());
  lastRecord = allocate(longType());
  if (kind & DataBodies) {
    // These exist even if the body never names them.
    for (const Variable *output : op.outputs)
      named(*output);
    for (const Variable *attribute : op.attributes)
      slot.argumentOf(*attribute, image);
  }
  if (function.iterations > uint64_t(limits::fuel)) {
    Value budget = integer(limits::fuel);
    if (kind == BlockBody)
      budget = make<arith::AddIOp>(
          budget, make<arith::MulIOp>(make<ir::CountOp>(),
                                      integer(limits::fuelPerElement)));

    fuel = allocate(longType());
    store(budget, *fuel);
    if (kind == RecordBody)
      setInsertionPoint(
          make<scf::IfOp>(make<ir::FaultedOp>(slot.service), true).elseYield());
  }
  enter(Exit::Call);
  Place answer = exits.back().result =
      kind == ScheduleBody ? allocate(function.result) : Place();
  if (kind == RecordBody && slot.bound->tracks)
    trackingBody(*function.body);
  else
    statement(*function.body);
  if (kind == ScheduleBody)
    when(compare(Op::NotEqual, *answer.type, load(answer),
                 constant(*answer.type, {0})),
         [&] {
           make<ir::NotifyOp>(
               addSite(Site::Kind::Signal, function.location, "pull"));
         });
}

Value BodyGen::hasStanding(Standing standing) {
  const Type &type = *scalarType(ScalarType::U8);
  return compare(
      Op::Equal, type,
      make<ir::InputOp>(typeOf(type), standingName, integer(0), Value()),
      constant(type, {int64_t(standing)}));
}

void BodyGen::trackingBody(const Stmt &body) {
  for (const auto &[input, copy] : slot.bound->tracks->copies) {
    const Type *type = &input->type->innermost();
    for (uint64_t i = 0; i < input->type->scalars; ++i)
      store(load(part(named(*input), type, i)), part(named(*copy), type, i));
  }
  when(hasStanding(Standing::Tracked), [&] { make<ir::EmitOp>(Value()); });
  if (slot.bound->tracks->seesPassedOver)
    statement(body);
  else
    when(make<arith::XOrIOp>(hasStanding(Standing::PassedOver), truth(true)),
         [&] { statement(body); });
}

Value BodyGen::choose(Value condition, llvm::function_ref<Value()> then,
                      llvm::function_ref<Value()> otherwise) {
  auto yielding = [this](llvm::function_ref<Value()> side) {
    return [this, side](auto &&...) { make<scf::YieldOp>(side()); };
  };
  return make<scf::IfOp>(condition, yielding(then), yielding(otherwise))
      .getResult(0);
}

void BodyGen::enter(Exit::Kind exitKind) {
  exits.push_back({exitKind, allocateFlag(true)});
}

void BodyGen::declareLocals(const Stmt &scope) {
  for (const Variable *local : scope.locals)
    places[local] = allocate(local->type, local);
}

void BodyGen::statement(const Stmt &stmt) {
  locate(stmt.location);
  switch (stmt.kind) {
  case Stmt::Expression:
    return discard(*stmt.expr);
  case Stmt::Compound:
    declareLocals(stmt);
    return sequence(stmt.children);
  case Stmt::If: {
    auto then = [&] { statement(*stmt.children[0]); };
    if (stmt.children.size() == 1)
      return when(condition(*stmt.expr), then);
    return when(condition(*stmt.expr), then,
                [&] { statement(*stmt.children[1]); });
  }
  case Stmt::Loop:
    return loop(stmt);
  case Stmt::Switch:
    return switchOn(stmt);
  default:
    return jump(stmt);
  }
}

/// The guards follow one another, so that depth does not grow with length.
void BodyGen::sequence(std::span<const Stmt *const> stmts) {
  auto untilJump = [&] {
    for (unsigned jumps = exits.back().jumps;
         !stmts.empty() && exits.back().jumps == jumps;
         stmts = stmts.subspan(1))
      statement(*stmts[0]);
  };
  untilJump();
  while (!stmts.empty())
    when(load(exits.back().running), untilJump);
}

void BodyGen::jump(const Stmt &stmt) {
  auto isTarget = [&](const Exit &exit) {
    if (stmt.kind == Stmt::Break)
      return exit.kind == Exit::Loop || exit.kind == Exit::Switch;
    return exit.kind ==
           (stmt.kind == Stmt::Return ? Exit::Call : Exit::Iteration);
  };
  size_t target = exits.size() - 1;
  while (!isTarget(exits[target]))
    --target;
  if (stmt.expr && exits[target].result.type)
    assignTo(exits[target].result, *stmt.expr);
  else if (stmt.expr)
    discard(*stmt.expr);
  for (Exit &exit : llvm::drop_begin(exits, target)) {
    store(truth(false), exit.running);
    ++exit.jumps;
  }
}

Value BodyGen::burnFuel(const Stmt &stmt) {
  if (!fuel)
    return truth(true);
  Value left = make<arith::SubIOp>(load(*fuel), integer(1));
  store(left, *fuel);
  Value holds = compare(Op::GreaterEqual, *longType(), left, integer(0));
  check(holds, stmt.location, "this loop ran out of fuel; it may never end",
        integer(0));
  return holds;
}

void BodyGen::iteration(const Stmt &stmt) {
  enter(Exit::Iteration);
  statement(*stmt.children[0]);
  exits.pop_back();
  if (stmt.step)
    when(load(exits.back().running), [&] { discard(*stmt.step); });
}

void BodyGen::countedLoop(const Stmt &stmt) {
  const Counting &counting = *stmt.counting;
  auto loop = make<scf::ForOp>(integer(0), integer(int64_t(counting.trips)),
                               integer(1));
  setInsertionPointToStart(loop.getBody());
  when(load(exits.back().running), [&] {
    // Recomputed from the trip, so that its range is plain to see.
    Value counter = make<arith::AddIOp>(
        make<arith::MulIOp>(loop.getInductionVar(), integer(counting.step)),
        integer(counting.first));
    store(convert(counter, *longType(), *counting.counter->type),
          named(*counting.counter));
    when(burnFuel(stmt), [&] { iteration(stmt); });
  });
  setInsertionPointAfter(loop);
}

void BodyGen::loop(const Stmt &stmt) {
  enter(Exit::Loop);
  if (stmt.counting &&
      stmt.counting->trips <= (canEndEarly(*stmt.children[0], true)
                                   ? tripsWithExit
                                   : tripsWithoutExit)) {
    countedLoop(stmt);
  } else if (!stmt.testsFirst && stmt.neverRepeats()) {
    when(burnFuel(stmt), [&] { iteration(stmt); });
  } else {
    Place mustTest = allocateFlag(stmt.testsFirst);
    auto loop = make<scf::WhileOp>(mlir::TypeRange(), mlir::ValueRange());
    createBlock(&loop.getBefore());
    auto no = [&] { return truth(false); };
    auto test = [&] { return stmt.expr ? condition(*stmt.expr) : truth(true); };
    Value wanted = choose(
        load(exits.back().running),
        [&] {
          return choose(load(mustTest), test, [&] { return truth(true); });
        },
        no);
    make<scf::ConditionOp>(
        choose(wanted, [&] { return burnFuel(stmt); }, no), mlir::ValueRange());
    createBlock(&loop.getAfter());
    if (!stmt.testsFirst)
      store(truth(true), mustTest);
    iteration(stmt);
    make<scf::YieldOp>();
    setInsertionPointAfter(loop);
  }
  exits.pop_back();
}

/// A run of statements is reached if the value matches its label or an earlier
/// one, and no `break` came between.
void BodyGen::switchOn(const Stmt &stmt) {
  declareLocals(stmt);
  const Type &type = *stmt.expr->type;
  Value chosen = value(*stmt.expr);
  std::vector<Value> matches;
  Value matchesAny = truth(false);
  for (const Stmt::Case &label : stmt.cases) {
    matches.emplace_back();
    if (!label.value)
      continue;
    matches.back() =
        compare(Op::Equal, type, chosen, constant(type, {*label.value}));
    matchesAny = make<arith::OrIOp>(matchesAny, matches.back());
  }

  enter(Exit::Switch);
  Value entered = truth(false);
  for (size_t i = 0; i < stmt.cases.size(); ++i) {
    entered = make<arith::OrIOp>(
        entered,
        matches[i] ? matches[i] : make<arith::XOrIOp>(matchesAny, truth(true)));
    size_t first = stmt.cases[i].child;
    size_t end = i + 1 < stmt.cases.size() ? stmt.cases[i + 1].child
                                           : stmt.children.size();
    if (first < end)
      when(make<arith::AndIOp>(entered, load(exits.back().running)), [&] {
        sequence(std::span(stmt.children).subspan(first, end - first));
      });
  }
  exits.pop_back();
}

BodyGen::Place BodyGen::call(const Expr &expr) {
  const Function &callee = *expr.function;
  std::vector<Place> arguments;
  for (auto [parameter, argument] :
       llvm::zip(callee.parameters, expr.operands)) {
    if (parameter->kind == Variable::Reference) {
      arguments.push_back(place(*argument));
    } else {
      arguments.push_back(allocate(parameter->type, parameter));
      assignTo(arguments.back(), *argument);
    }
  }
  // Only now, since an argument may itself call this function.
  for (auto [parameter, argument] : llvm::zip(callee.parameters, arguments))
    places[parameter] = argument;

  enter(Exit::Call);
  Place result;
  if (callee.result->kind != Type::Void)
    exits.back().result = result = allocate(callee.result);
  statement(*callee.body);
  exits.pop_back();
  return result;
}

} // namespace ds
