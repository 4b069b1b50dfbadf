#include "compiler/frontend/Analysis.h"

#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Sema.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// Far above every limit, and small enough to add and multiply.
constexpr uint64_t unbounded = uint64_t(1) << 31;

uint64_t capped(uint64_t value) { return std::min(value, unbounded); }

/// What a piece of code comes to once its calls are inlined.
struct Size {
  uint64_t operations = 1;
  uint64_t scalars = 0;
  uint64_t depth = 1;

  void include(const Size &part) {
    operations = capped(operations + part.operations);
    scalars = capped(scalars + part.scalars);
    depth = std::max(depth, part.depth + 1);
  }
};

/// Each pair of a vector's components is one more, and so is each label.
uint64_t observationsIn(const Expr &call) {
  uint64_t values = call[1].type->scalars;
  return values * (values + 1) / 2 +
         (call.operands.size() > 3 ? values * call[3].type->scalars : 0);
}

bool alwaysReturns(const Stmt &stmt) {
  if (stmt.kind == Stmt::If)
    return stmt.children.size() == 2 && alwaysReturns(*stmt.children[0]) &&
           alwaysReturns(*stmt.children[1]);
  if (stmt.kind == Stmt::Loop)
    return !stmt.expr || stmt.expr->kind == Expr::Constant;
  return stmt.kind == Stmt::Return ||
         std::ranges::any_of(stmt.children, [](const Stmt *child) {
           return alwaysReturns(*child);
         });
}

class Analyzer {
public:
  Analyzer(Operator &op, Diagnostics &diagnostics)
      : op(op), diagnostics(diagnostics) {}

  void run() {
    for (Function &function : op.functions)
      if (function.body)
        measure(function, 0);
    checkBody(op.main, op.form == Form::Record ? RecordBody : BlockBody);
    checkBody(op.specialize, SpecializeBody);
    checkBody(op.schedule, ScheduleBody);
    checkBody(op.ranges, RangeBody);
    if (diagnostics.hasErrors())
      return;
    if (!op.main && !op.schedule)
      return diagnostics.error(
          op.specialize ? op.specialize->location : Location{},
          "an operator needs a body, such as 'record { emit(); }'");
    warnOfUnused();
  }

private:
  Size measure(Function &function, uint64_t level) {
    auto [entry, isNew] = sizes.try_emplace(&function);
    if (!isNew)
      return entry->second.value_or(Size{});
    Size size = measure(*function.body, level + 1);
    for (const Variable *parameter : function.parameters)
      if (parameter->kind == Variable::Local)
        size.include({parameter->type->scalars, parameter->type->scalars});
    entry->second = size;
    if (!diagnostics.hasErrors())
      function.iterations = countIterations(*function.body);
    if (function.result->kind > Type::Void && !diagnostics.hasErrors() &&
        !alwaysReturns(*function.body))
      diagnostics.warning(function.location,
                          quote(function.name) +
                              " can end without 'return', and then gives 0");
    return size;
  }

  Size measure(const Stmt &stmt, uint64_t level) {
    Size size;
    size.operations += stmt.cases.size() + stmt.locals.size();
    for (const Variable *local : stmt.locals)
      size.scalars += local->type->scalars;
    for (const Expr *expr : {stmt.expr, stmt.step})
      if (expr)
        size.include(measure(*expr, level + 1));
    for (const Stmt *child : stmt.children)
      size.include(measure(*child, level + 1));
    return size;
  }

  Size measure(const Expr &expr, uint64_t level) {
    Size size;
    limitDepth(expr.location, level);
    if (diagnostics.hasStopped())
      return size;
    // A struct is copied scalar by scalar.
    if (expr.type->kind == Type::Struct && expr.kind != Expr::Name &&
        expr.kind != Expr::Index)
      size.operations = expr.type->scalars;
    if (expr.is(Builtin::Observe))
      size.operations = limits::operationsPerObserve * observationsIn(expr);
    if (expr.is(Builtin::Emit))
      for (const Variable *output : op.outputs)
        size.operations += op.form == Form::Block ? output->type->scalars : 0;
    for (const Expr *operand : expr.operands) {
      if (expr.kind == Expr::Initialize)
        size.operations += operand->type->scalars;
      size.include(measure(*operand, level + 1));
    }
    if (expr.kind == Expr::Call)
      size.include(measureCall(expr, level));
    return size;
  }

  Size measureCall(const Expr &call, uint64_t level) {
    Function &callee = *call.function;
    called.insert(&callee);
    auto known = sizes.find(&callee);
    if (!callee.body || (known != sizes.end() && !known->second)) {
      diagnostics.error(
          call.location,
          callee.body
              ? "there is no recursion, and this call of " +
                    quote(callee.name) + " leads back to itself; use a loop"
              : quote(callee.name) + " is declared but never defined");
      return {};
    }
    Size size = measure(callee, level);
    for (size_t i = 0; i < call.operands.size(); ++i)
      if (callee.parameters[i]->kind == Variable::Reference &&
          callee.parameters[i]->writes > 0)
        checkWritable(call[i], callee);
    return size;
  }

  void checkWritable(const Expr &argument, const Function &callee) {
    Variable *root = argument.root();
    std::string problem = root ? whyReadOnly(*root) : "it is not a variable";
    if (root && root->kind == Variable::Param)
      problem = "a param must be assigned by its own name, in 'specialize'";
    if (problem.empty())
      ++root->writes;
    else
      diagnostics.error(argument.location, quote(callee.name) +
                                               " writes to this array, but " +
                                               problem);
  }

  void limitDepth(Location location, uint64_t depth) {
    diagnostics.limit(location, depth, limits::depth, "level",
                      "with its calls inlined, this is deeper");
  }

  void checkBody(Function *body, Body kind) {
    if (!body || diagnostics.hasStopped())
      return;
    called.insert(body);
    Size size = measure(*body, 0);
    limitDepth(body->location, size.depth);
    diagnostics.limit(body->location, size.operations, limits::operations,
                      "operation",
                      "with its calls inlined, this body is larger");
    diagnostics.limit(
        body->location, size.scalars, limits::scalars, "scalar",
        "with its calls inlined, this body's variables hold more");
    if (diagnostics.hasStopped())
      return;

    std::set<const Function *> seen = {body};
    for (std::vector<const Function *> work = {body}; !work.empty();) {
      const Function *function = work.back();
      work.pop_back();
      for (const Function::Use &use : function->uses) {
        if (use.bodies & kind)
          continue;
        diagnostics.error(use.location, use.message);
        if (function != body && kind != RangeBody)
          diagnostics.note(body->location,
                           quote(function->name) + " is reached from here");
      }
      walk(*function->body, [&](const Expr &expr) {
        if (expr.function && expr.function->body &&
            seen.insert(expr.function).second)
          work.push_back(expr.function);
      });
    }
  }

  void warnOfUnused() {
    for (const Variable &variable : op.variables) {
      const char *problem = nullptr;
      if (variable.kind == Variable::Output && variable.writes == 0)
        problem = " is never assigned";
      else if (variable.kind == Variable::Feature && variable.writes == 0 &&
               variable.distance == 0)
        problem = " is never observed";
      else if (!variable.isUsed && variable.kind != Variable::Output)
        problem = " is never used";
      // An included file may well offer more than one operator needs.
      if (problem && variable.location.file == 0)
        diagnostics.warning(variable.location, quote(variable.name) + problem);
    }
    for (const Function &function : op.functions)
      if (!called.contains(&function) && function.location.file == 0)
        diagnostics.warning(function.location,
                            quote(function.name) + " is never called");
    if (op.main && !op.isFlat() &&
        countIn(*op.main->body, [](const Expr &expr) {
          return expr.is(Builtin::Emit) || expr.is(Builtin::Observe);
        }) == 0)
      diagnostics.warning(op.main->location,
                          "this operator keeps nothing and observes nothing; "
                          "call emit() or observe()");
  }

  Operator &op;
  Diagnostics &diagnostics;
  /// An entry is empty while its function is being measured.
  std::map<const Function *, std::optional<Size>> sizes;
  std::set<const Function *> called;
};

} // namespace

void analyze(Operator &op, Diagnostics &diagnostics) {
  Analyzer(op, diagnostics).run();
}

uint64_t countIterations(const Stmt &stmt) {
  uint64_t total = 0;
  for (const Expr *part : {stmt.expr, stmt.step})
    if (part)
      walk(*part, [&](const Expr &expr) {
        total = capped(total + (expr.function ? expr.function->iterations : 0));
      });
  for (const Stmt *child : stmt.children)
    total = capped(total + countIterations(*child));
  if (stmt.kind != Stmt::Loop)
    return total;
  if (stmt.neverRepeats())
    return capped(total + 1);
  return stmt.counting ? capped(capped(stmt.counting->trips) * (total + 1))
                       : unbounded;
}

int countIn(const Stmt &stmt, const std::function<bool(const Expr &)> &test) {
  int count = 0;
  walk(stmt, [&](const Expr &expr) {
    count += int(test(expr));
    if (expr.kind == Expr::Call)
      count += countIn(*expr.function->body, test);
  });
  return count;
}

} // namespace ds
