#include "runtime/store/Query.h"

#include "runtime/format/Text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

namespace ds {
namespace {

/// NaN stands for "unknown", as NULL does in SQL, and spreads the same way.
using Value = long double;
constexpr Value unknown = NAN;
using Term = std::function<Value(const StepEntry &)>;

/// Terms nest as closures, so this bounds the stack.
constexpr size_t maxConditionBytes = 2000;

struct Operator {
  std::string_view spelling;
  int precedence;
  Value (*apply)(Value, Value);
};

template <class Compare>
Value compare(Value a, Value b) {
  return std::isnan(a) || std::isnan(b) ? unknown : Compare()(a, b);
}
template <class Compute>
Value compute(Value a, Value b) {
  return Compute()(a, b);
}
bool isTrue(Value value) { return !std::isnan(value) && value != 0; }
Value either(Value a, Value b) { return isTrue(a) || isTrue(b) ? 1 : a + b; }
Value both(Value a, Value b) {
  return a == 0 || b == 0 ? 0 : compare<std::logical_and<>>(a, b);
}

constexpr int comparison = 3, product = 5;
/// A spelling comes before any that it starts with.
constexpr Operator operators[] = {
    {"or", 1, either},
    {"||", 1, either},
    {"and", 2, both},
    {"&&", 2, both},
    {"<=", comparison, compare<std::less_equal<>>},
    {">=", comparison, compare<std::greater_equal<>>},
    {"==", comparison, compare<std::equal_to<>>},
    {"!=", comparison, compare<std::not_equal_to<>>},
    {"<", comparison, compare<std::less<>>},
    {">", comparison, compare<std::greater<>>},
    {"+", 4, compute<std::plus<>>},
    {"-", 4, compute<std::minus<>>},
    {"*", product, compute<std::multiplies<>>},
    {"/", product, compute<std::divides<>>}};

bool isNameCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.' ||
         (c & 0x80);
}

struct Reference {
  std::string name;
  std::optional<size_t> component;
};

Value statisticOf(const StepEntry &step, const std::string &function,
                  const Reference &wanted) {
  auto entry = std::ranges::find(step.fields, wanted.name,
                                 [](auto &each) { return each.field.name; });
  if (entry == step.fields.end() ||
      wanted.component >= entry->ranges.components.size())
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
  Parser(const std::string &text, const std::vector<StepEntry> &steps)
      : text(text), rest(text) {
    for (const StepEntry &step : steps) {
      for (const FieldEntry &entry : step.fields)
        widest(fields, entry.field.name,
               entry.field.components > maxRangedComponents
                   ? 0
                   : entry.field.components);
      for (const Attribute &attribute : step.attributes)
        widest(attributes, attribute.name, attribute.count());
    }
  }

  Expected<Term> parse() {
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

  Term fail(const std::string &message,
            std::optional<std::string_view> at = {}) {
    if (!failure)
      failure =
          Error{message + "\n  " + text + "\n  " +
                std::string(text.size() - at.value_or(rest).size(), ' ') + "^"};
    rest = {};
    return nullptr;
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
      const Operator *op =
          std::ranges::find_if(operators, [&](const Operator &each) {
            return each.precedence > above && accept(each.spelling);
          });
      if (op == std::end(operators))
        return left;
      if (std::exchange(compared, op->precedence == comparison) && compared)
        return fail("comparisons do not chain; join them with 'and'");
      left = [op, left = std::move(left),
              right = expression(op->precedence)](const StepEntry &step) {
        return op->apply(left(step), right(step));
      };
    }
  }

  // operand := ('not' | '!' | '-') expression | '(' expression ')' | NUMBER |
  // named
  Term operand() {
    if (accept("not") || accept("!"))
      return [inner = expression(comparison - 1)](const StepEntry &step) {
        return compare<std::equal_to<>>(inner(step), 0);
      };
    if (accept("-"))
      return [inner = expression(product)](const StepEntry &step) {
        return -inner(step);
      };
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
    return [value = isWhole ? Value(whole) : Value(real)](const StepEntry &) {
      return value;
    };
  }

  // named := 'step' | 'complete' | 'records' | FUNCTION '(' reference ')' |
  // reference
  Term named() {
    if (accept("step"))
      return [](const StepEntry &step) -> Value { return step.step; };
    if (accept("complete"))
      return [](const StepEntry &step) -> Value { return step.complete; };
    if (accept("records"))
      return [](const StepEntry &step) -> Value { return step.records; };

    std::string_view start = rest;
    std::string word = name();
    if (accept("(")) {
      if (word != "min" && word != "max" && word != "count" && word != "nans")
        return fail("the functions are min, max, count and nans", start);
      Reference field = reference(fields, "field");
      expect(")");
      return [word, field](const StepEntry &step) {
        return statisticOf(step, word, field);
      };
    }
    if (fields.contains(word) && !attributes.contains(word))
      return fail(quote(word) +
                      " is a field: ask for its min, max, count or nans",
                  start);
    rest = failure ? rest : start;
    Reference attribute = reference(attributes, "attribute");
    if (!attribute.component && attributes[attribute.name] > 1)
      return fail(quote(word) + " has several values: write " + word + "[0]",
                  start);
    return [attribute](const StepEntry &step) {
      return attributeOf(step, attribute);
    };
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
    std::string word(rest.substr(quoted, end - quoted));
    rest.remove_prefix(end + quoted);
    return word;
  }

  // reference := name ('[' INTEGER ']')?
  Reference reference(const Names &known, const std::string &kind) {
    skipSpace();
    std::string_view start = rest;
    Reference result{name()};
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
    if (!known.contains(result.name)) {
      std::vector<std::string> names;
      for (const auto &[each, components] : known)
        names.push_back(each);
      fail("no step has the " + kind + " " + quote(result.name) +
               didYouMean(result.name, names),
           start);
    } else if (result.component >= known.at(result.name)) {
      fail("the index has " +
               plural(known.at(result.name), "separate component") + " of " +
               quote(result.name),
           start);
    }
    return result;
  }

  const std::string &text;
  std::string_view rest;
  Names fields, attributes;
  std::optional<Error> failure;
};

} // namespace

Expected<std::vector<const StepEntry *>>
selectSteps(const std::string &condition, const std::vector<StepEntry> &steps) {
  if (condition.size() > maxConditionBytes)
    return Error{"a condition may have at most " +
                 plural(maxConditionBytes, "byte")};
  Expected<Term> term = Parser(condition, steps).parse();
  if (!term)
    return term.error();
  std::vector<const StepEntry *> matches;
  for (const StepEntry &step : steps)
    if (isTrue((*term)(step)))
      matches.push_back(&step);
  return matches;
}

} // namespace ds
