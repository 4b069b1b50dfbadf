#include "compiler/frontend/Ast.h"

#include "runtime/model/Grid.h"
#include "runtime/support/Checksum.h"

#include <algorithm>

namespace ds {
namespace {

/// Bodies and functions, one node a line.
class Dumper {
public:
  std::string text;

  void declaration(std::string_view keyword, const Variable &variable) {
    line(0, std::string(keyword) + " " + std::string(variable.name) + " : " +
                variable.type->spelling());
  }

  void function(const Function &function) {
    line(0, std::string(function.name) + " : " + function.result->spelling());
    for (const Variable *parameter : function.parameters)
      line(1, "parameter " + std::string(parameter->name) + " : " +
                  parameter->type->spelling());
    statement(1, *function.body);
  }

private:
  void line(size_t depth, const std::string &content) {
    text.append(2 * depth, ' ').append(content).append("\n");
  }

  void statement(size_t depth, const Stmt &stmt) {
    static constexpr const char *names[] = {
        "", "compound", "if", "loop", "switch", "break", "continue", "return"};
    if (stmt.kind != Stmt::Expression)
      line(depth++,
           names[stmt.kind] +
               (stmt.counting ? " of " + std::to_string(stmt.counting->trips)
                              : ""));
    for (const Expr *expr : {stmt.expr, stmt.step})
      if (expr)
        expression(depth, *expr);
    auto label = stmt.cases.begin();
    for (size_t i = 0; i < stmt.children.size(); ++i) {
      for (; label != stmt.cases.end() && label->child == i; ++label)
        line(depth, label->value ? "case " + std::to_string(*label->value)
                                 : "default");
      statement(depth, *stmt.children[i]);
    }
  }

  static std::string head(const Expr &expr) {
    std::string op(spellingOf(expr.op));
    switch (expr.kind) {
    case Expr::Constant:
      return toString(expr.value, *expr.type);
    case Expr::Name:
      return std::string(expr.variable->name);
    case Expr::Initialize:
      return "initialize " + std::string(expr.variable->name);
    case Expr::Index:
      return "[]";
    case Expr::Member:
      return "." + std::string(expr.name);
    case Expr::Conditional:
      return "?:";
    case Expr::Comma:
      return ",";
    case Expr::Cast:
      return "cast";
    case Expr::Assign:
      return op + (expr.yieldsOldValue ? "= (old value)" : "=");
    case Expr::Call:
    case Expr::BuiltinCall:
      return "call " + std::string(expr.name);
    default:
      return op;
    }
  }

  void expression(size_t depth, const Expr &expr) {
    line(depth, head(expr) + " : " + expr.type->spelling());
    for (const Expr *operand : expr.operands)
      expression(depth + 1, *operand);
  }
};

} // namespace

std::optional<uint64_t> constantOffset(const Expr &expr) {
  if (expr.kind == Expr::Name)
    return 0;
  if (expr.kind != Expr::Index && expr.kind != Expr::Member)
    return std::nullopt;
  std::optional<uint64_t> base = constantOffset(expr[0]);
  if (base && expr.kind == Expr::Member)
    return *base + expr.offsets[0];
  if (!base || expr[1].kind != Expr::Constant ||
      uint64_t(expr[1].value.integer) >= expr[0].type->extent)
    return std::nullopt;
  return *base + expr[1].value.integer * expr.type->scalars;
}

Variable *Expr::root() const {
  if (kind == Index || kind == Member)
    return operands[0]->root();
  return kind == Name || kind == Initialize ? variable : nullptr;
}

Field Operator::fieldOf(const Variable &variable) const {
  const Type *type = variable.type;
  if (type->kind == Type::Array && type->extent == 0)
    type = type->element;
  return {std::string(variable.name), type->innermost().scalar,
          uint32_t(type->scalars)};
}

ParamSet Operator::initialParams() const {
  ParamSet set;
  for (const Variable *param : params) {
    const Type &type = param->type->innermost();
    Bytes value(param->type->sizeBytes);
    for (size_t i = 0; i < param->values.size(); ++i)
      storeNumber(param->values[i], type.scalar, &value[i * type.sizeBytes]);
    set.push_back({name, std::string(param->name), type.scalar,
                   param->type->shape(), std::move(value), type.isBool,
                   param->recalls, param->writes > 0});
  }
  return set;
}

uint64_t Operator::randomKey() const { return checksum(asBytes(name)); }

Variable *findNamed(const std::vector<Variable *> &list,
                    std::string_view name) {
  auto found = std::ranges::find(list, name, &Variable::name);
  return found == list.end() ? nullptr : *found;
}

void walk(const Expr &expr, const std::function<void(const Expr &)> &visit) {
  visit(expr);
  for (const Expr *operand : expr.operands)
    walk(*operand, visit);
}

void walk(const Stmt &stmt, const std::function<void(const Expr &)> &visit) {
  for (const Expr *expr : {stmt.expr, stmt.step})
    if (expr)
      walk(*expr, visit);
  for (const Stmt *child : stmt.children)
    walk(*child, visit);
}

// The parser folds as it builds, so an operand is constant only if it is
// already a Constant.
std::optional<Number> evaluateConstant(const Expr &expr) {
  if (!expr.type->isScalar())
    return std::nullopt;
  if (const Variable *root = expr.root()) {
    std::optional<uint64_t> offset =
        root->kind == Variable::Constant ? constantOffset(expr) : std::nullopt;
    return offset ? std::optional(root->values[*offset]) : std::nullopt;
  }
  std::vector<Number> known;
  for (const Expr *operand : expr.operands) {
    if (operand->kind != Expr::Constant)
      break;
    known.push_back(operand->value);
  }
  if (!known.empty() && expr.kind == Expr::Binary &&
      expr.op == (known[0].isTrue() ? Op::Or : Op::And))
    return Number{known[0].isTrue() ? 1 : 0};
  if (!known.empty() && expr.kind == Expr::Conditional) {
    const Expr &chosen = expr[known[0].isTrue() ? 1 : 2];
    return chosen.kind == Expr::Constant ? std::optional(chosen.value)
                                         : std::nullopt;
  }
  if (known.size() != expr.operands.size())
    return std::nullopt;
  if (expr.kind == Expr::Constant)
    return expr.value;
  if (expr.kind == Expr::Cast)
    return convert(known[0], *expr[0].type, *expr.type);
  if (expr.kind == Expr::Unary || expr.kind == Expr::Binary)
    return apply(expr.op, *expr[0].type, known.front(), known.back());
  if (expr.is(Builtin::Math))
    return applyMath(expr.name, *expr[0].type, known);
  return std::nullopt;
}

std::string neighborName(const std::string &field,
                         const std::vector<int64_t> &shift) {
  return field + "/" + describe(shift);
}

std::string centreName(const std::string &name) {
  return name.substr(0, name.find("/("));
}

std::string dump(const Operator &op) {
  Dumper dumper;
  for (const auto &[keyword, variables] : {std::pair{"input", &op.inputs},
                                           {"attr", &op.attributes},
                                           {"output", &op.outputs},
                                           {"param", &op.params}})
    for (const Variable *variable : *variables)
      dumper.declaration(variable->recalls ? "history" : keyword, *variable);
  for (const FeatureDeclaration &feature : op.features)
    dumper.declaration("feature", *feature.variable);
  for (const Function &function : op.functions)
    if (function.body)
      dumper.function(function);
  return dumper.text;
}

} // namespace ds
