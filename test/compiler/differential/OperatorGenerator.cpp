#include "test/compiler/differential/OperatorGenerator.h"

#include "abi/Image.h"

#include <algorithm>

namespace ds::test {
namespace {

using Text = std::string;

/// Braces fix the order in which the pieces, and so the dice, are evaluated.
Text cat(std::initializer_list<Text> pieces) {
  Text text;
  for (const Text &piece : pieces)
    text += piece;
  return text;
}

struct Name {
  Text text;
  ScalarType type = ScalarType::I32;
  uint32_t extent = 0; ///< 0 for a scalar.
  bool isWritable = false;
};

class Generator {
public:
  Generator(Dice &dice, bool isPlain, Text prefix, bool forGpu)
      : dice(dice), isPlain(isPlain), prefix(std::move(prefix)),
        forGpu(forGpu) {}

  GeneratedOperator generate(const std::vector<Field> &offered) {
    unsigned form = isPlain ? 0 : dice.below(10);
    // Of the other forms, only loops that are raised run on a GPU.
    form = forGpu && form >= 7 && dice.percent(50) ? 0 : form;
    declareGlobals();
    if (form == 9) {
      result.isFlat = true;
      result.code += flatBody(dice.among(offered));
      return result;
    }
    isBlock = form >= 7;
    declareFields(offered);
    result.code +=
        isBlock ? blockBody() : "record {\n" + work("emit();") + "}\n";
    return result;
  }

private:
  Text number(uint64_t below) { return std::to_string(dice.below(below)); }
  Text fresh() { return prefix + "v" + std::to_string(names++); }

  Text integerLiteral() {
    if (dice.percent(70))
      return number(9);
    return dice.among({"(-1)", "(-7)", "31", "64", "255", "3u", "5L", "'a'",
                       "0x7fffffff", "(-2147483647 - 1)", "0xffffffff",
                       "9223372036854775807", "0x8000000000000000",
                       "9007199254740993", "sizeof(short)"});
  }

  Text realLiteral() {
    return dice.among({"0.0", "(-0.0)", "0.5", "1.0", "(-2.5)", "0.1", "3.0f",
                       "0.1f", "1e300", "5e-324", "65504.0", "0x1p31", "1e19",
                       "INFINITY", "NAN", "1.5f16"});
  }

  Text convertible(ScalarType type, int depth) {
    return isFloat(type) ? any(depth) : integer(depth);
  }

  Text initializer(const Name &name, bool isConstant) {
    auto one = [&] {
      if (!isConstant)
        return convertible(name.type, 1);
      return isFloat(name.type) ? realLiteral() : integerLiteral();
    };
    if (name.extent == 0)
      return one();
    Text list = "{" + one();
    for (uint32_t i = dice.below(std::min(name.extent, 4U)); i > 0; --i)
      list += ", " + one();
    return list + "}";
  }

  Text declare(const char *storage) {
    Name name{fresh(), randomType(dice), 0, *storage == '\0'};
    if (dice.percent(35))
      name.extent = dice.among<uint32_t>({2, 3, 4, 20});
    bool isBool = name.type == ScalarType::U8 && dice.percent(50);
    Text text =
        cat({storage, isBool ? "bool" : nameOf(name.type), " ", name.text,
             name.extent ? "[" + std::to_string(name.extent) + "]" : ""});
    if (isPlain || !name.isWritable || dice.percent(80))
      text += " = " + initializer(name, !name.isWritable);
    scope.push_back(name);
    return text + ";\n";
  }

  void declareGlobals() {
    for (unsigned i = dice.below(3); i > 0; --i)
      result.code += declare(dice.percent(70) ? "param " : "const ");
    if (!dice.percent(25))
      return;
    // One function with every kind of parameter and a struct for a result.
    pair = prefix + "Pair";
    result.code +=
        cat({"typedef struct { int n; double r[2]; } ", pair, ";\n", pair, " ",
             prefix, "f(", pair, " p, short s[2], float w) {\n"});
    size_t globals = scope.size();
    scope.insert(scope.end(), {{"p.n", ScalarType::I32, 0, true},
                               {"p.r", ScalarType::F64, 2, true},
                               {"s", ScalarType::I16, 2, true},
                               {"w", ScalarType::F32, 0, true}});
    returns = "return p;";
    result.code += statement(1) + "return p;\n}\n";
    scope.resize(globals);
    returns = "return;";
    canCall = true;
  }

  void declareFields(const std::vector<Field> &offered) {
    Text inputs, outputs;
    for (Field field : offered) {
      if (ScalarType wider = randomType(dice); widens(field.type, wider))
        field.type = wider;
      result.inputs.push_back(field);
      inputs += describe(field) + "; ";
      // Listed twice, so that most of the work depends on the record.
      scope.insert(scope.end(), 2,
                   {"input." + field.name + (isBlock ? "[i]" : ""), field.type,
                    field.components > 1 ? field.components : 0});
    }
    for (unsigned i = 1 + dice.below(2); i > 0; --i) {
      Field field{i == 2 && dice.percent(30) ? offered[0].name : fresh(),
                  randomType(dice), dice.percent(20) ? 2U : 1U};
      result.outputs.push_back(field);
      outputs += describe(field) + "; ";
    }
    if (!isPlain && dice.percent(20)) {
      inputs += "attr double time; ";
      scope.push_back({"input.time", ScalarType::F64});
    }
    result.fields = "input { " + inputs + "}\noutput { " + outputs + "}\n";
    if (!isPlain && dice.percent(35)) {
      feature = {"seen", ScalarType::F64, dice.percent(30) ? 3U : 0U};
      Text kind = dice.among({"moments", "quantiles", "histogram"});
      if (kind != "histogram") {
        observesWhole = feature.extent > 0 && dice.percent(60);
        labelLength = dice.below(3);
      }
      result.fields +=
          cat({"feature ", kind, feature.extent ? " seen[3]" : " seen",
               kind == "histogram"
                   ? cat({"(5, ", realLiteral(), ", ", integerLiteral(), ")"})
                   : "",
               ";\n"});
    }
  }

  Text use(const Name &name, int depth) {
    if (name.extent == 0)
      return name.text;
    if (depth <= 0 || dice.percent(50))
      return cat({name.text, "[", number(name.extent), "]"});
    // Now and then one past the end.
    uint32_t range = name.extent + (!isPlain && dice.percent(8) ? 1 : 0);
    return cat({name.text, "[(unsigned)", integer(depth - 1), " % ",
                std::to_string(range), "]"});
  }

  std::vector<Name> visible(bool (*wanted)(const Name &)) {
    std::vector<Name> found;
    std::ranges::copy_if(scope, std::back_inserter(found), wanted);
    return found;
  }

  Text any(int depth) {
    return dice.percent(50) ? integer(depth) : real(depth);
  }

  Text test(int depth) {
    if (depth > 0 && dice.percent(25))
      return cat({"(", test(depth - 1), dice.among({" && ", " || ", " && !"}),
                  test(depth - 1), ")"});
    return cat({"(", any(depth),
                dice.among({" < ", " <= ", " > ", " >= ", " == ", " != "}),
                any(0), ")"});
  }

  Text integer(int depth) {
    std::vector<Name> found =
        visible([](const Name &n) { return !isFloat(n.type); });
    if (depth <= 0 || dice.percent(15))
      return found.empty() || dice.percent(25) ? integerLiteral()
                                               : use(dice.among(found), depth);
    --depth;
    switch (dice.below(isPlain ? 10 : 12)) {
    case 0:
      return test(depth);
    case 1:
      return cat(
          {"(", test(0), " ? ", integer(depth), " : ", integer(depth), ")"});
    case 2:
      return cat({"(",
                  dice.among({"- ", "~", "!", "(bool)", "(char)", "(uint16_t)",
                              "(unsigned)", "(long)"}),
                  integer(depth), ")"});
    case 3:
      return cat({"TO(",
                  dice.among({"int8_t", "uint8_t", "int16_t", "int32_t",
                              "uint32_t", "int64_t", "uint64_t"}),
                  ", ", real(depth), ")"});
    case 4:
      return cat({dice.among({"SHL(", "SHR("}), integer(depth), ", ",
                  integer(0), ")"});
    case 5:
      return cat({dice.among({"DIV(", "REM("}), integer(depth), ", ",
                  integer(0), isPlain || dice.percent(70) ? " | 1)" : ")"});
    case 6:
      return cat({"(0 != ", dice.among({"isnan(", "isinf(", "isfinite("}),
                  real(depth), "))"});
    case 10:
      return cat(
          {dice.among({"hash(step, ", "hash(rank, ", "abs((int)",
                       "signbit(-1.0 * ", "isnormal(1.0f * ", "lround("}),
           integer(depth), ")"});
    case 11:
      return "(" + assignment(depth, true) + ")";
    default:
      return cat({"(", integer(depth),
                  dice.among({" + ", " - ", " * ", " & ", " | ", " ^ "}),
                  integer(depth), ")"});
    }
  }

  Text real(int depth) {
    std::vector<Name> found =
        visible([](const Name &n) { return isFloat(n.type); });
    if (depth <= 0 || dice.percent(15))
      return found.empty() || dice.percent(25) ? realLiteral()
                                               : use(dice.among(found), depth);
    --depth;
    switch (dice.below(isPlain ? 8 : 11)) {
    case 0:
      return cat({"(", test(0), " ? ", real(depth), " : ", any(depth), ")"});
    case 1:
      return cat({"(",
                  dice.among({"(double)", "(float)", "(_Float16)", "-(float)"}),
                  any(depth), ")"});
    case 2:
      return cat({dice.among({"sqrt", "fabs", "floor", "ceil", "trunc", "round",
                              "rint"}),
                  dice.among({"(", "f("}), real(depth), ")"});
    case 3:
      return cat({dice.among({"fmod(", "fdim(", "fma(0.1, ", "fmaf(3, "}),
                  real(depth), ", ", real(0), ")"});
    case 8:
      if (forGpu)
        return cat({"logb(", any(depth), ")"});
      return cat(
          {dice.among({"exp",  "log",   "sin",   "cos",   "tan",   "asin",
                       "acos", "atan",  "tanh",  "atanh", "cbrt",  "erf",
                       "exp2", "exp10", "expm1", "log2",  "log10", "log1p",
                       "sinh", "asinh", "lgamma"}),
           dice.among({"(", "f("}), any(depth), ")"});
    case 9:
      return cat({forGpu ? dice.among({"remainder", "fmin", "fmax", "copysign",
                                       "ldexp", "nextafter"})
                         : dice.among({"pow", "atan2", "hypot", "fmin", "fmax",
                                       "copysign", "ldexp", "nextafter"}),
                  dice.among({"(", "f("}), real(depth), ", ", any(0), ")"});
    case 10:
      return "random()";
    default:
      return cat({"(", real(depth), dice.among({" + ", " - ", " * ", " / "}),
                  any(depth), ")"});
    }
  }

  Text assignment(int depth, bool wantsInteger) {
    std::vector<Name> found =
        visible([](const Name &n) { return n.isWritable; });
    if (wantsInteger)
      std::erase_if(found, [](const Name &n) { return isFloat(n.type); });
    if (found.empty())
      return "0";
    Name name = dice.among(found);
    Text target = use(name, depth);
    if (dice.percent(15))
      return dice.percent(50) ? target + "++" : "--" + target;
    return cat({target, dice.among({" = ", " = ", " += ", " -= ", " *= "}),
                isPlain ? convertible(name.type, depth) : any(depth)});
  }

  Text braced(int depth, const Text &counter = "") {
    size_t outer = scope.size();
    if (!counter.empty())
      scope.insert(scope.end(), 2, {counter});
    loops += int(!counter.empty());
    Text text = "{\n" + statement(depth);
    if (dice.percent(40))
      text += statement(depth);
    loops -= int(!counter.empty());
    scope.resize(outer);
    return text + "}\n";
  }

  Text loop(int depth) {
    Text i = fresh();
    switch (dice.below(4)) {
    case 0:
      return cat({"for (int ", i, " = 0; ", i, " < ",
                  dice.among({"0", "2", "3", "18"}), "; ", i, "++) ",
                  braced(depth, i)});
    case 1:
      return cat({"for (short ", i, " = 4; ", i, " >= 1; ", i, " -= 2) ",
                  braced(depth, i)});
    case 2:
      return cat({"for (int ", i, " = ", integer(1), " & 3; ", i, " < 4 && ",
                  test(0), "; ++", i, ") ", braced(depth, i)});
    default:
      return cat({"{ int ", i, " = 0; do ", braced(depth, i), "while (++", i,
                  " < (", integer(0), " & 3)); }\n"});
    }
  }

  Text call() {
    Text p = fresh(), s = fresh();
    Text text = cat({pair,       " ",
                     p,          " = {",
                     integer(0), ", {",
                     any(0),     "}}; short ",
                     s,          "[2] = {1, 2};\n",
                     p,          " = ",
                     test(0),    " ? ",
                     prefix,     "f(",
                     p,          ", ",
                     s,          ", ",
                     any(0),     ") : (",
                     pair,       "){.r = {1, 2}};\n"});
    scope.insert(scope.end(), {{p + ".n", ScalarType::I32, 0, true},
                               {p + ".r", ScalarType::F64, 2, true},
                               {s, ScalarType::I16, 2, true}});
    return text;
  }

  Text observation() {
    auto vector = [&](uint32_t length) {
      Text list = "((double[" + std::to_string(length) + "]){" + any(1);
      while (--length > 0)
        list += ", " + any(0);
      return list + "})";
    };
    Text text = observesWhole
                    ? cat({feature.text, ", ", vector(feature.extent)})
                    : cat({use(feature, 1), ", ", any(1)});
    if (dice.percent(30))
      text += ", " + any(0);
    else if (labelLength > 0)
      text += ", 1";
    if (labelLength > 0)
      text += ", " + (labelLength > 1 ? vector(labelLength) : any(1));
    return "observe(" + text + ");\n";
  }

  Text statement(int depth) {
    unsigned choice = dice.below(depth > 0 ? 14 : 7);
    if (choice == 0)
      return declare("");
    if (choice == 1 && !feature.text.empty())
      return observation();
    if (choice == 2 && (loops > 0 || dice.percent(30)))
      return cat({"if ", test(0), " ",
                  loops > 0 && dice.percent(80)
                      ? dice.among({"break;", "continue;"})
                      : returns,
                  "\n"});
    if (choice < 7)
      return assignment(2, false) + ";\n";
    if (choice < 10)
      return cat({"if ", test(1), " ", braced(depth - 1),
                  dice.percent(40) ? "else " + braced(depth - 1) : ""});
    if (choice == 10)
      return cat({"switch (", integer(1), " & 3) {\ncase 1: ", braced(0),
                  dice.among({"break; ", ""}), "default: ", braced(0),
                  dice.among({"break; ", ""}), "case 0: case 7: ", braced(0),
                  "}\n"});
    return loop(depth - 1);
  }

  /// Computes the outputs from some work, and may keep the record.
  Text work(const Text &keep) {
    Text text = declare("");
    if (canCall)
      text += call();
    for (const Field &field : result.outputs) {
      Name name{"output." + field.name, field.type,
                field.components > 1 ? field.components : 0, true};
      if (isBlock && dice.percent(85))
        for (uint32_t c = 0; c < field.components; ++c)
          text += name.text +
                  (name.extent ? "[" + std::to_string(c) + "]" : "") +
                  " = 0;\n";
      scope.push_back(name);
    }
    for (unsigned i = 1 + dice.below(2); i > 0; --i)
      text += statement(2);
    if (!feature.text.empty())
      text += observation();
    // Make the work visible: add up variables into the first output.
    const Field &first = result.outputs[0];
    for (const Name &name : visible([](const Name &n) { return n.isWritable; }))
      if (!name.text.starts_with("output.") &&
          (!isPlain || isFloat(first.type) || !isFloat(name.type)))
        text += cat({"output.", first.name,
                     first.components > 1 ? "[1] += " : " += ", use(name, 0),
                     ";\n"});
    return cat(
        {text, dice.percent(60) ? "if (!" + test(1) + ") " : "", keep, "\n"});
  }

  Text blockBody() {
    Text before = dice.percent(20) ? "long total = 0;\n" : "";
    if (!before.empty())
      scope.push_back({"total", ScalarType::I64, 0, true});
    scope.push_back({"i", ScalarType::I64});
    Text keep = dice.percent(80)
                    ? "emit(i);"
                    : dice.among({"emit(element_count - 1 - i);",
                                  "emit(i + 1);", "{ emit(i); emit(0); }"});
    return cat({"block {\n", before,
                "for (long i = 0; i < element_count; i++) {\n", work(keep),
                "}\n}\n"});
  }

  Text flatBody(const Field &field) {
    uint32_t group = dice.percent(60) ? field.components : 1 + dice.below(3);
    Text x = "input." + field.name, out = "output." + field.name;
    auto at = [&] { return "i + " + number(group); };
    for (int i = 0; i < 3; ++i)
      scope.push_back({cat({x, "[", at(), "]"}), field.type});
    bool samples = dice.percent(50);
    uint32_t kept = 1 + dice.below(group + (dice.percent(10) ? 1 : 0));
    Text keep;
    for (uint32_t i = 0; i < kept; ++i)
      keep +=
          samples
              ? cat({"FFMarshalArrayElement(", at(), "); "})
              : cat({out, "[j + ", std::to_string(i), "] = ", any(1), "; "});
    if (!samples)
      keep +=
          "j += " + (dice.percent(85) ? std::to_string(kept) : number(3)) + ";";
    return cat({samples ? "sample:" : "filter:", field.name,
                ":{\nfor (i = 0; i < element_count; i = i + ",
                std::to_string(group), ")\nif ", test(1), " { ", keep,
                " }\n}\n"});
  }

  Dice &dice;
  bool isPlain;
  Text prefix;
  bool forGpu;
  GeneratedOperator result;
  std::vector<Name> scope;
  Name feature;
  bool observesWhole = false;
  uint32_t labelLength = 0;
  Text pair, returns = "return;";
  bool isBlock = false, canCall = false;
  int loops = 0;
  unsigned names = 0;
};

} // namespace

std::string GeneratedOperator::source() const {
  return "#define TO(type, x) ((type)(x))\n"
         "#define DIV(a, b) ((a) / (b))\n#define REM(a, b) ((a) % (b))\n"
         "#define SHL(a, b) ((a) << (b))\n#define SHR(a, b) ((a) >> (b))\n" +
         fields + code;
}

ScalarType randomType(Dice &dice) {
  using enum ScalarType;
  return dice.among<ScalarType>({I8, I16, I32, I32, I64, U8, U16, U32, U64, F16,
                                 F32, F32, F64, F64, F64, Char});
}

GeneratedOperator generateOperator(Dice &dice,
                                   const std::vector<Field> &offered,
                                   bool isPlain, const std::string &prefix,
                                   bool forGpu) {
  return Generator(dice, isPlain, prefix, forGpu).generate(offered);
}

} // namespace ds::test
