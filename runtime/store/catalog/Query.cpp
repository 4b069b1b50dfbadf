#include "runtime/store/catalog/Query.h"

#include "runtime/model/Encoding.h"
#include "runtime/model/Paths.h"
#include "runtime/model/StepSchema.h"
#include "runtime/model/Vectors.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

namespace ds::query {
namespace {

constexpr Value unknown = NAN;

/// Terms nest, so this bounds the stack.
constexpr size_t maxConditionBytes = 2000;

struct Infix {
  std::string_view spelling;
  int precedence;
  Operator op;
};

constexpr int comparison = 3, product = 5;
/// A spelling comes before any that it starts with.
constexpr Infix infixes[] = {{"or", 1, Operator::Or},
                             {"||", 1, Operator::Or},
                             {"and", 2, Operator::And},
                             {"&&", 2, Operator::And},
                             {"<=", comparison, Operator::AtMost},
                             {">=", comparison, Operator::AtLeast},
                             {"==", comparison, Operator::Equal},
                             {"!=", comparison, Operator::Unequal},
                             {"<", comparison, Operator::Less},
                             {">", comparison, Operator::Greater},
                             {"+", 4, Operator::Add},
                             {"-", 4, Operator::Subtract},
                             {"*", product, Operator::Multiply},
                             {"/", product, Operator::Divide}};

Term combine(Operator op, Term left, Term right) {
  Operation operation{op};
  operation.operands.push_back(std::move(left));
  operation.operands.push_back(std::move(right));
  return {std::move(operation)};
}

bool isNameCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.' ||
         (c & 0x80);
}

const FieldEntry *findField(const StepEntry &step, const std::string &name) {
  auto entry = std::ranges::find(step.fields, name,
                                 [](auto &each) { return each.field.name; });
  return entry == step.fields.end() ? nullptr : &*entry;
}

/// Those of its records, and the constants of their groups.
std::vector<Field> recordFieldsOf(const StepEntry &step) {
  std::vector<Field> all;
  std::set<std::string_view> groups;
  for (const FieldEntry &entry : step.fields)
    if (entry.kind == FieldKind::Records) {
      all.push_back(entry.field);
      groups.insert(groupOf(entry.field.name));
    }
  for (const Attribute &attribute : step.attributes)
    if (std::optional<Field> constant = constantField(attribute);
        constant && groups.contains(groupOf(constant->name)) &&
        !findField(step, constant->name))
      all.push_back(*constant);
  return all;
}

Value statisticOf(const StepEntry &step, const std::string &function,
                  const Reference &wanted) {
  const FieldEntry *entry = findField(step, wanted.name);
  if (!entry || wanted.component >= entry->ranges.components.size())
    return unknown;
  if (function == "count")
    return entry->count;
  Range range = wanted.component ? entry->ranges.components[*wanted.component]
                                 : entry->ranges.overall();
  if (function == "nans")
    return range.nans;
  const std::optional<ExactNumber> &bound =
      function == "min" ? range.min : range.max;
  return bound ? widen(*bound) : unknown;
}

Value attributeOf(const StepEntry &step, const Reference &wanted) {
  auto found =
      std::ranges::find(step.attributes, wanted.name, &Attribute::name);
  if (found == step.attributes.end() ||
      wanted.component.value_or(0) >= found->count())
    return unknown;
  return widen(numberAt(
      found->type,
      &found->value[wanted.component.value_or(0) * sizeOf(found->type)]));
}

/// Remembers its first error, and reads no more after it.
class Parser {
public:
  Parser(const std::string &text, const std::vector<StepEntry> &steps,
         bool readsRecords, std::string group = "")
      : text(text), rest(text), group(std::move(group)) {
    for (const StepEntry &step : steps) {
      for (const FieldEntry &entry : step.fields)
        widest(fields, entry.field.name,
               entry.field.components > maxRangedComponents
                   ? 0
                   : entry.field.components);
      if (readsRecords)
        for (const Field &field : recordFieldsOf(step))
          widest(recordFields, field.name, field.components);
      for (const Attribute &attribute : step.attributes)
        widest(attributes, attribute.name, attribute.count());
    }
  }

  Expected<Term> parse() {
    if (text.size() > maxConditionBytes)
      return Error{"a condition may have at most " +
                   plural(maxConditionBytes, "byte")};
    Term term = expression(0);
    skipSpace();
    if (!rest.empty())
      fail(rest.starts_with('=') ? "write == to compare"
                                 : "expected an operator");
    if (failure)
      return *failure;
    return term;
  }

private:
  /// Each name, with the number of components that can be asked for.
  using Names = std::map<std::string, size_t>;

  static void widest(Names &names, const std::string &name, size_t components) {
    names[name] = std::max(names[name], components);
  }

  /// The components of a vector that was put as a field for each.
  static std::vector<std::string> partsOf(const Names &known,
                                          const std::string &vector) {
    std::vector<std::string> parts;
    for (const char *axis : vectorComponents)
      if (!known.contains(vector) && known.contains(childOf(vector, axis)))
        parts.push_back(childOf(vector, axis));
    return parts;
  }

  static bool has(const Names &known, const std::string &name) {
    return known.contains(name) || !partsOf(known, name).empty();
  }

  bool isKnown(const std::string &name) const {
    return has(fields, name) || has(recordFields, name) ||
           attributes.contains(name);
  }

  std::string fullName(const std::string &word) const {
    std::string inGroup = childOf(group, word);
    return isKnown(inGroup) ? inGroup : word;
  }

  Term fail(const std::string &message,
            std::optional<std::string_view> at = {}) {
    if (!failure)
      failure =
          Error{message + "\n  " + text + "\n  " +
                std::string(text.size() - at.value_or(rest).size(), ' ') + "^"};
    rest = {};
    return {};
  }

  void skipSpace() {
    rest.remove_prefix(
        std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
  }

  bool accept(std::string_view token) {
    skipSpace();
    if (!rest.starts_with(token) ||
        (isNameCharacter(token.back()) && rest.size() > token.size() &&
         isNameCharacter(rest[token.size()])))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      fail("expected " + quote(token));
  }

  // expression := operand (OPERATOR expression)*
  Term expression(int above) {
    Term left = operand();
    for (bool compared = false;;) {
      const Infix *infix =
          std::ranges::find_if(infixes, [&](const Infix &each) {
            return each.precedence > above && accept(each.spelling);
          });
      if (infix == std::end(infixes))
        return left;
      if (std::exchange(compared, compares(infix->op)) && compared)
        return fail("comparisons do not chain; join them with 'and'");
      left = combine(infix->op, std::move(left), expression(infix->precedence));
    }
  }

  // operand := ('not' | '!' | '-') expression | '(' expression ')' | NUMBER |
  // named
  Term operand() {
    if (accept("not") || accept("!"))
      return combine(Operator::Equal, expression(comparison - 1), {Value(0)});
    if (accept("-"))
      return combine(Operator::Multiply, {Value(-1)}, expression(product));
    if (accept("(")) {
      Term inner = expression(0);
      expect(")");
      return inner;
    }
    if (!rest.empty() &&
        (std::isdigit(static_cast<unsigned char>(rest[0])) || rest[0] == '.'))
      return number();
    return named();
  }

  /// An integer is exact. Anything else is the double that C would make of it.
  Term number() {
    const char *end = rest.data() + rest.size();
    uint64_t whole = 0;
    double real = 0;
    auto asWhole = std::from_chars(end - rest.size(), end, whole);
    auto asReal = std::from_chars(end - rest.size(), end, real);
    if (asReal.ec != std::errc())
      return fail("this is not a number that a double can hold");
    rest = {asReal.ptr, end};
    bool isWhole = asWhole.ec == std::errc() && asWhole.ptr == asReal.ptr;
    return {isWhole ? Value(whole) : Value(real)};
  }

  // named := 'step' | 'complete' | 'records' | FUNCTION '(' reference ')' |
  // reference
  Term named() {
    if (accept("step"))
      return {OfStep(&StepEntry::step)};
    if (accept("complete"))
      return {OfStep(&StepEntry::complete)};
    if (accept("records"))
      return {OfStep(&StepEntry::records)};

    std::string_view start = rest;
    std::string word = name();
    if (accept("(")) {
      if (word != "min" && word != "max" && word != "count" && word != "nans")
        return fail("the functions are min, max, count and nans", start);
      Reference field = reference(fields, "field");
      expect(")");
      return {[word, field](const StepEntry &step) {
        return statisticOf(step, word, field);
      }};
    }
    bool isRecords = has(recordFields, fullName(word));
    if (!isRecords && fields.contains(fullName(word)) &&
        !attributes.contains(word))
      return fail(quote(word) +
                      " is a field: ask for its min, max, count or nans",
                  start);
    rest = failure ? rest : start;
    bool isMeantAsField =
        !recordFields.empty() && !attributes.contains(fullName(word));
    Names &known = isRecords || isMeantAsField ? recordFields : attributes;
    Reference value =
        reference(known, &known == &attributes ? "attribute" : "field");
    if (!value.component && known[value.name] > 1)
      return fail(quote(word) + " has several values: write " + word + "[0]",
                  start);
    if (isRecords)
      return {value};
    return {
        [value](const StepEntry &step) { return attributeOf(step, value); }};
  }

  // name := WORD | '"' TEXT '"' | "'" TEXT "'"
  std::string name() {
    skipSpace();
    bool quoted = rest.starts_with('"') || rest.starts_with('\'');
    size_t end =
        quoted ? rest.find(rest[0], 1)
               : std::ranges::find_if_not(rest, isNameCharacter) - rest.begin();
    if (end == 0 || end == std::string_view::npos) {
      fail(quoted ? "this quote is not closed" : "expected a number or a name");
      return "";
    }
    // A slash is part of a name only if that makes it a field's.
    for (size_t more = end; !quoted && rest.substr(more).starts_with('/');) {
      more = std::find_if_not(rest.begin() + more + 1, rest.end(),
                              isNameCharacter) -
             rest.begin();
      if (isKnown(fullName(std::string(rest.substr(0, more)))))
        end = more;
    }
    std::string word(rest.substr(quoted, end - quoted));
    rest.remove_prefix(end + quoted);
    return word;
  }

  // reference := name ('[' INTEGER ']')?
  Reference reference(const Names &known, const std::string &kind) {
    skipSpace();
    std::string_view start = rest;
    Reference result{name()};
    result.name = fullName(result.name);
    if (accept("[")) {
      skipSpace();
      auto [end, problem] = std::from_chars(
          rest.data(), rest.data() + rest.size(), result.component.emplace());
      rest.remove_prefix(end - rest.data());
      if (problem != std::errc())
        fail("expected a component's number");
      expect("]");
    }
    // In a folder with no steps yet, any name may be right.
    if (fields.empty() && attributes.empty())
      return result;
    if (std::vector<std::string> parts = partsOf(known, result.name);
        !parts.empty()) {
      if (result.component.value_or(parts.size()) < parts.size())
        return {parts[*result.component]};
      fail(quote(result.name) + " has the components " + join(parts) +
               ": name one",
           start);
    } else if (!known.contains(result.name)) {
      std::vector<std::string> names;
      for (const auto &[each, components] : known)
        names.push_back(each.substr(!group.empty() && groupOf(each) == group &&
                                            groupOf(result.name) != group
                                        ? group.size() + 1
                                        : 0));
      fail(&known == &attributes && result.name.find('/') != std::string::npos
               ? quote(result.name) + " is no attribute of a step or a group; "
                                      "a field's cannot be queried"
               : "no step has the " + kind + " " + quote(result.name) +
                     didYouMean(result.name, names),
           start);
    } else if (result.component >= known.at(result.name)) {
      fail((&known == &recordFields ? "the records have " : "the index has ") +
               plural(known.at(result.name), "separate component") + " of " +
               quote(result.name),
           start);
    }
    return result;
  }

  const std::string &text;
  std::string_view rest;
  const std::string group;
  Names fields, recordFields, attributes;
  std::optional<Error> failure;
};

} // namespace

Expected<Term> parseForRecords(const std::string &condition,
                               const std::vector<StepEntry> &steps,
                               const std::string &group) {
  std::vector<Field> all;
  std::set<std::string> groups;
  for (const StepEntry &step : steps)
    for (const FieldEntry &entry : step.fields)
      if (entry.kind == FieldKind::Records &&
          groups.emplace(groupOf(entry.field.name)).second)
        all.push_back(entry.field);
  groups.erase("");
  if (!group.empty() && !groups.contains(group) && !steps.empty())
    return Error{describeMissingGroup(group, all)};
  auto parseIn = [&](const std::string &name) {
    return Parser(condition, steps, /*readsRecords=*/true, name).parse();
  };
  Expected<Term> term = parseIn(group);
  if (term || !group.empty())
    return term;
  std::vector<std::string> fitting;
  for (const std::string &each : groups)
    if (Expected<Term> inGroup = parseIn(each)) {
      fitting.push_back(each);
      term = std::move(inGroup);
    }
  if (fitting.size() > 1)
    return Error{"it is unclear which group the condition is about: " +
                 join(fitting, " or ") + "; choose one with --group"};
  return term;
}

std::vector<std::string> fieldsOf(const Term &term) {
  if (const auto *field = std::get_if<Reference>(&term.form))
    return {field->name};
  std::vector<std::string> names;
  if (const auto *operation = std::get_if<Operation>(&term.form))
    for (const Term &operand : operation->operands)
      appendAll(names, fieldsOf(operand));
  return names;
}

Term settle(const Term &term, const StepEntry &step) {
  if (const auto *ofStep = std::get_if<OfStep>(&term.form))
    return {(*ofStep)(step)};
  if (const auto *wanted = std::get_if<Reference>(&term.form)) {
    bool isThere =
        std::ranges::any_of(recordFieldsOf(step), [&](const Field &field) {
          return field.name == wanted->name &&
                 wanted->component.value_or(0) < field.components;
        });
    return isThere ? term : Term{unknown};
  }
  const auto *operation = std::get_if<Operation>(&term.form);
  if (!operation)
    return term;
  Operator op = operation->op;
  Term left = settle(operation->operands[0], step),
       right = settle(operation->operands[1], step);
  const Value *a = std::get_if<Value>(&left.form),
              *b = std::get_if<Value>(&right.form);
  if (!a && !b)
    return combine(op, std::move(left), std::move(right));
  auto apply = [op](Value x, Value y) {
    return withOperator<Value>(op,
                               [=](auto function) { return function(x, y); });
  };
  if (a && b)
    return {apply(*a, *b)};
  // One side may decide it, whatever the records say.
  Value decided = apply(a ? *a : unknown, b ? *b : unknown);
  if (op <= Operator::And ? !std::isnan(decided) : std::isnan(a ? *a : *b))
    return {decided};
  return combine(op, std::move(left), std::move(right));
}

} // namespace ds::query

namespace ds {

Expected<std::vector<const StepEntry *>>
selectSteps(const std::string &condition, const std::vector<StepEntry> &steps) {
  Expected<query::Term> term =
      query::Parser(condition, steps, /*readsRecords=*/false).parse();
  if (!term)
    return term.error();
  std::vector<const StepEntry *> matches;
  for (const StepEntry &step : steps)
    if (query::isTrue(std::get<query::Value>(settle(*term, step).form)))
      matches.push_back(&step);
  return matches;
}

} // namespace ds
