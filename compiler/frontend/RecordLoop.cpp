#include "compiler/frontend/RecordLoop.h"

#include "compiler/frontend/Analysis.h"
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/Loops.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

/// The most scalars that one iteration of a flat body may read.
constexpr int64_t maxStep = 64;

bool isField(const Expr &expr, Variable::Kind kind) {
  return expr.kind == Expr::Name && expr.variable->kind == kind;
}

/// Whether `expr` means something else for one record than for a block.
bool dependsOnForm(const Expr &expr) {
  return isField(expr, Variable::Input) || isField(expr, Variable::Output) ||
         expr.is(Builtin::Emit) || expr.is(Builtin::Marshal) ||
         expr.is(Builtin::Random) || expr.is(Builtin::ElementCount);
}

/// What `expr` converts, if that is to an integer type that holds the count of
/// a block below 2^31 records.
const Expr &withoutWideCast(const Expr *expr) {
  bool keepsValue = expr->kind == Expr::Cast && expr->type->isInteger() &&
                    expr->type->bits() >= 32;
  return keepsValue ? (*expr)[0] : *expr;
}

class Finder {
public:
  explicit Finder(const Operator &op) : op(op) {}

  Expected<RecordLoop> run() {
    if (findLoop(*op.main->body)) {
      if (countIterations(*found.loop->children[0]) >= limits::fuelPerElement)
        refuse(found.loop->location, "an inner loop has no small, fixed count");
      Assigned assigned;
      statement(*found.loop->children[0], assigned, 0, 0);
    }
    if (op.isFlat() && !found.keeps)
      refuse(op.main->location, "no iteration keeps whole records");
    if (problem)
      return *problem;
    return std::move(found);
  }

private:
  /// The outputs' scalars that this iteration has certainly assigned.
  using Assigned = std::set<std::pair<const Variable *, uint64_t>>;

  void refuse(Location location, const std::string &reason) {
    if (!problem)
      problem = Error{reason + " (line " +
                      std::to_string(op.sources.position(location).line) + ")"};
  }

  /// Such a statement cannot fault, and may as well run for every record.
  static bool isSharedValue(const Stmt &stmt) {
    if (stmt.kind != Stmt::Expression)
      return false;
    const Expr &expr = *stmt.expr;
    bool isSafe = expr.kind == Expr::Initialize ||
                  (expr.kind == Expr::Assign && expr.op == Op::None &&
                   isField(expr[0], Variable::Local));
    walk(stmt, [&](const Expr &part) {
      bool divides = (part.op == Op::Divide || part.op == Op::Remainder) &&
                     part.type->isInteger();
      bool mayBeOutside =
          part.kind == Expr::Index &&
          (part[1].kind != Expr::Constant ||
           uint64_t(part[1].value.integer) >= part[0].type->extent);
      isSafe &= !dependsOnForm(part) && !divides && !mayBeOutside &&
                part.kind != Expr::Call && !part.is(Builtin::Observe) &&
                (part.kind != Expr::Assign || &part == &expr);
    });
    return isSafe;
  }

  bool isCount(const Expr &expr) const {
    return expr.is(Builtin::ElementCount) ||
           (expr.kind == Expr::Name && counts.contains(expr.variable));
  }

  /// A raised loop runs only on whole groups of `step`, and there `i + 2 < n`
  /// and `i < n - 2` mean `i < n` if the step is 3.
  bool stopsAtCount(const Induction &induction) const {
    const Expr &bound = (*induction.test)[1];
    if (isCount(withoutWideCast(&bound)))
      return induction.lead < induction.step;
    return bound.kind == Expr::Binary && bound.op == Op::Subtract &&
           !bound.type->isUnsigned() && isCount(bound[0]) &&
           bound[1].kind == Expr::Constant && bound[1].value.integer >= 0 &&
           bound[1].value.integer < induction.step - induction.lead;
  }

  bool findLoop(const Stmt &scope) {
    std::span<const Stmt *const> before = scope.children;
    if (scope.kind != Stmt::Compound || before.empty()) {
      refuse(scope.location, "the body does not end in a loop over records");
      return false;
    }
    const Stmt &last = *before.back();
    before = before.first(before.size() - 1);
    shared.insert(scope.locals.begin(), scope.locals.end());
    for (const Stmt *stmt : before) {
      if (stmt->kind == Stmt::Expression &&
          stmt->expr->kind == Expr::Initialize &&
          stmt->expr->type->isInteger() && stmt->expr->operands.size() == 1 &&
          withoutWideCast(stmt->expr->operands[0]).is(Builtin::ElementCount)) {
        counts.insert(stmt->expr->variable);
        continue;
      }
      bool usesCount = false;
      walk(*stmt, [&](const Expr &part) { usesCount |= isCount(part); });
      if (usesCount || !isSharedValue(*stmt)) {
        refuse(stmt->location, "there is work before the loop");
        return false;
      }
      preamble.push_back(stmt);
    }
    if (last.kind != Stmt::Loop)
      return findLoop(last);

    std::optional<Induction> induction = findInduction(before, last, maxStep);
    // An `int` counter would wrap only in a block of 2^31 records.
    if (!induction || !last.testsFirst || induction->first != 0 ||
        induction->test->op != Op::Less || induction->step < 1 ||
        induction->step > (op.isFlat() ? maxStep : 1) ||
        induction->counter->type->bits() < 32 || !stopsAtCount(*induction)) {
      refuse(last.location, "the loop does not count from 0 to element_count");
      return false;
    }
    found.loop = &last;
    found.counter = induction->counter;
    found.start = before.back()->expr;
    found.readScalars = induction->step;
    if (op.form == Form::Filter)
      findCursor();
    return true;
  }

  /// The variable that indexes a filter's output: it must start at zero.
  void findCursor() {
    walk(*found.loop, [&](const Expr &expr) {
      if (expr.kind == Expr::Index && isField(expr[0], Variable::Output))
        walk(expr[1], [&](const Expr &part) {
          if (part.kind == Expr::Name && !cursor)
            cursor = part.variable;
        });
    });
    if (!cursor || cursor == found.counter || !shared.contains(cursor) ||
        !cursor->type->isInteger() || cursor->type->bits() < 32)
      return refuse(found.loop->location, "the output has no index of its own");
    for (const Stmt *stmt : preamble) {
      const Expr &expr = *stmt->expr;
      const Variable *target =
          (expr.kind == Expr::Assign ? expr[0] : expr).root();
      if (target == cursor && !expr.operands.empty() &&
          (expr.operands.back()->kind != Expr::Constant ||
           expr.operands.back()->value.isTrue()))
        refuse(expr.location, "the output does not start at index 0");
    }
  }

  /// `loops` and `switches` count those inside the record loop.
  void statement(const Stmt &stmt, Assigned &assigned, int loops,
                 int switches) {
    if (stmt.kind == Stmt::Return ||
        (stmt.kind == Stmt::Break && loops + switches == 0))
      refuse(stmt.location, "the loop can end early");
    loops += int(stmt.kind == Stmt::Loop);
    switches += int(stmt.kind == Stmt::Switch);
    if (stmt.kind == Stmt::Expression) {
      if (loops > 0 || !op.isFlat() || keptGroup({&stmt}, assigned) == 0)
        fullExpression(*stmt.expr, assigned, loops > 0);
      return;
    }
    for (const Expr *expr : {stmt.expr, stmt.step})
      if (expr)
        expression(*expr, assigned);

    if (stmt.kind == Stmt::If) {
      Assigned taken = assigned, other = assigned;
      statement(*stmt.children[0], taken, loops, switches);
      if (stmt.children.size() == 2)
        statement(*stmt.children[1], other, loops, switches);
      std::ranges::set_intersection(taken, other,
                                    std::inserter(assigned, assigned.end()));
      return;
    }
    for (size_t i = 0; i < stmt.children.size(); ++i) {
      size_t grouped = 0;
      if (op.isFlat() && loops == 0 && stmt.kind == Stmt::Compound &&
          stmt.children[i]->kind == Stmt::Expression && !found.keeps)
        grouped = keptGroup({stmt.children.begin() + i, stmt.children.end()},
                            assigned);
      Assigned uncertain = assigned;
      if (grouped > 0)
        i += grouped - 1;
      else
        statement(*stmt.children[i],
                  stmt.kind == Stmt::Compound ? assigned : uncertain, loops,
                  switches);
    }
  }

  /// Matches the statements that append an iteration's scalars, and returns
  /// how many there are:
  ///   FFMarshalArrayElement(a); FFMarshalArrayElement(b);
  ///   output.x[j] = a; output.x[j + 1] = b; j += 2;
  ///   output.x[j++] = a; output.x[j++] = b;
  size_t keptGroup(const std::vector<const Stmt *> &stmts, Assigned &assigned) {
    std::map<const Expr *, uint32_t> components;
    std::vector<const Expr *> values;
    int64_t advanced = 0;
    size_t length = 0;
    for (; length < stmts.size() && stmts[length]->kind == Stmt::Expression;
         ++length) {
      const Expr &expr = *stmts[length]->expr;
      if (expr.is(Builtin::Marshal)) {
        components[&expr] = advanced++;
        values.push_back(&expr[0]);
      } else if (auto step =
                     cursor ? incrementOf(expr, *cursor) : std::nullopt) {
        advanced += *step;
      } else if (cursor && expr.kind == Expr::Assign && expr.op == Op::None &&
                 expr[0].kind == Expr::Index &&
                 isField(expr[0][0], Variable::Output)) {
        const Expr &index = expr[0][1];
        const Expr &inner = index.kind == Expr::Cast ? index[0] : index;
        bool steps = inner.yieldsOldValue && incrementOf(inner, *cursor) == 1;
        if ((steps ? 0 : offsetFrom(index, *cursor)) !=
            int64_t(values.size()) - advanced)
          return 0;
        advanced += int(steps);
        components[&expr[0]] = values.size();
        values.push_back(&expr[1]);
      } else {
        break;
      }
    }
    if (found.keeps || values.empty() || advanced != int64_t(values.size()) ||
        values.size() > found.readScalars)
      return 0;
    found.components.merge(components);
    found.keptScalars = values.size();
    found.keeps = stmts[length - 1]->expr;
    for (const Expr *value : values)
      expression(*value, assigned);
    return length;
  }

  void fullExpression(const Expr &expr, Assigned &assigned, bool repeats) {
    std::optional<uint64_t> scalar;
    if (expr.kind == Expr::Assign && expr.op == Op::None && !op.isFlat() &&
        expr[0].root()->kind == Variable::Output)
      scalar = constantOffset(expr[0]);
    if (scalar && !found.keeps) {
      expression(expr[1], assigned);
      assigned.emplace(expr[0].root(), *scalar);
    } else if (expr.is(Builtin::Emit) && !repeats && !found.keeps &&
               offsetFrom(expr[0], *found.counter) == 0) {
      found.keeps = &expr;
      for (const Variable *output : op.outputs)
        requireAssigned(*output, assigned, expr.location);
    } else {
      expression(expr, assigned);
    }
  }

  void requireAssigned(const Variable &output, const Assigned &assigned,
                       Location location) {
    for (uint64_t i = 0; i < output.type->scalars && output.writes > 0; ++i)
      if (!assigned.contains({&output, i}))
        refuse(location, "'output." + std::string(output.name) +
                             "' is not assigned in full, by constant indices, "
                             "on every path to here");
  }

  void checkWrite(const Expr &target) {
    const Variable *root = target.root();
    if (root && shared.contains(root))
      refuse(target.location,
             quote(root->name) + " carries a value from record to record");
    if (root && root->kind == Variable::Output && found.keeps)
      refuse(target.location, "an output is assigned after emit()");
  }

  void expression(const Expr &expr, const Assigned &assigned) {
    if (expr.kind == Expr::Index && isField(expr[0], Variable::Input)) {
      std::optional<int64_t> offset = offsetFrom(expr[1], *found.counter);
      if (!offset || *offset < 0 || *offset >= found.readScalars)
        return refuse(expr.location, "it reads another iteration's record");
      found.components[&expr] = *offset;
      return;
    }
    if (isField(expr, Variable::Output) && !op.isFlat())
      requireAssigned(*expr.variable, assigned, expr.location);
    else if (expr.is(Builtin::Random) || expr.is(Builtin::ElementCount))
      refuse(expr.location, "it uses " + quote(expr.name));
    else if (isCount(expr))
      refuse(expr.location, "it uses the number of elements");
    else if (expr.is(Builtin::Emit) && found.keeps)
      refuse(expr.location,
             "it has a second emit(); join the conditions with ||");
    else if (dependsOnForm(expr) ||
             (expr.kind == Expr::Name && expr.variable == cursor))
      refuse(expr.location, "an iteration does not keep just its own record");
    if (expr.kind == Expr::Assign)
      checkWrite(expr[0]);
    if (op.isFlat() && expr.is(Builtin::Observe))
      refuse(expr.location, "it observes");
    if (expr.kind == Expr::Call) {
      if (countIn(*expr.function->body, [&](const Expr &inner) {
            return dependsOnForm(inner) ||
                   (op.isFlat() && inner.is(Builtin::Observe));
          }) > 0)
        refuse(expr.location, quote(expr.name) + " works on the whole block");
      for (size_t i = 0; i < expr.operands.size(); ++i)
        if (const Variable *parameter = expr.function->parameters[i];
            parameter->kind == Variable::Reference && parameter->writes > 0)
          checkWrite(expr[i]);
    }
    for (const Expr *operand : expr.operands)
      expression(*operand, assigned);
  }

  const Operator &op;
  RecordLoop found;
  std::set<const Variable *> shared;  ///< Declared outside the loop.
  std::set<const Variable *> counts;  ///< Set to element_count before the loop.
  std::vector<const Stmt *> preamble; ///< Gives `shared` their values.
  const Variable *cursor = nullptr;
  std::optional<Error> problem;
};

} // namespace

Expected<RecordLoop> findRecordLoop(const Operator &op) {
  return Finder(op).run();
}

} // namespace ds
