#include "test/device/emulator/Ptx.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace ds::ptx {
namespace {

using Words = std::vector<std::string>;

[[noreturn]] void refuse(const std::string &what) {
  throw std::runtime_error("cannot emulate " + what);
}

Words tokenize(const std::string &text) {
  auto isInWord = [](char c) {
    return std::isalnum(c) || std::strchr("_$%.:", c);
  };
  Words words;
  for (size_t at = 0; at < text.size();) {
    size_t end = at + 1;
    if (text.compare(at, 2, "//") == 0) {
      at = text.find('\n', at);
      continue;
    }
    while (isInWord(text[at]) && end < text.size() && isInWord(text[end]))
      ++end;
    if (!std::isspace(text[at]))
      words.push_back(text.substr(at, end - at));
    at = end;
  }
  return words;
}

Type typeNamed(const std::string &name) {
  if (name == "pred")
    return {'p', 1};
  for (uint8_t bits : {8, 16, 32, 64})
    if (std::strchr("busf", name[0]) && name.substr(1) == std::to_string(bits))
      return {name[0], bits};
  return {};
}

uint64_t numberIn(const std::string &word) {
  bool isReal =
      word.size() > 2 && word[0] == '0' && std::strchr("fFdD", word[1]);
  return isReal ? std::stoull(word.substr(2), nullptr, 16)
                : std::stoull(word, nullptr, 0);
}

void applyModifier(Instruction &to, const std::string &name) {
  static const std::map<std::string, Space> spaces = {{"global", Space::Global},
                                                      {"shared", Space::Shared},
                                                      {"local", Space::Local},
                                                      {"param", Space::Param}};
  static const std::map<std::string, Mode> modes = {
      {"lo", Mode::Lo},        {"hi", Mode::Hi},
      {"wide", Mode::Wide},    {"l", Mode::Left},
      {"r", Mode::Right},      {"to", Mode::ToSpace},
      {"rn", Mode::Nearest},   {"rni", Mode::NearestInteger},
      {"rzi", Mode::Truncate}, {"rmi", Mode::Floor},
      {"rpi", Mode::Ceiling},  {"add", Mode::Add},
      {"or", Mode::Or},        {"max", Mode::Max},
      {"cas", Mode::Cas}};
  static const std::map<std::string, uint8_t> comparisons = {
      {"eq", Equal},
      {"ne", Less | Greater},
      {"lt", Less},
      {"le", Less | Equal},
      {"gt", Greater},
      {"ge", Greater | Equal},
      {"num", Less | Equal | Greater},
      {"nan", Unordered}};
  // They change nothing where one thread runs at a time.
  static const std::set<std::string> idle = {
      "uni",  "nc",     "volatile", "relaxed", "sys", "gpu",
      "sync", "ballot", "wrap",     "v2",      "v4"};
  if (Type type = typeNamed(name); type.kind)
    (to.type.kind ? to.from : to.type) = type;
  else if (to.opcode == Opcode::Setp && comparisons.contains(name.substr(0, 2)))
    to.outcomes =
        comparisons.at(name.substr(0, 2)) | (name.size() > 2 ? Unordered : 0);
  else if (comparisons.contains(name))
    to.outcomes = comparisons.at(name);
  else if (spaces.contains(name))
    to.space = spaces.at(name);
  else if (modes.contains(name))
    to.mode = modes.at(name);
  else if (!idle.contains(name))
    refuse(to.text);
}

Instruction decode(const std::string &mnemonic) {
  // In the order of Opcode.
  static const Words names = tokenize(
      "mov ld st atom cvt cvta setp selp bra ret bar vote add sub mul mad div "
      "rem "
      "min max neg abs and or xor not shl shr shf popc clz bfe bfi prmt "
      "fma sqrt rcp copysign exit");
  size_t dot = mnemonic.find('.');
  auto name = std::ranges::find(names, mnemonic.substr(0, dot));
  if (name == names.end())
    refuse(mnemonic);
  Instruction made{.opcode = Opcode(name - names.begin()), .text = mnemonic};
  while (dot != std::string::npos) {
    size_t first = dot + 1;
    dot = mnemonic.find('.', first);
    applyModifier(made, mnemonic.substr(first, dot - first));
  }
  using enum Opcode;
  if (made.type.kind == 'f' && made.mode != Mode::Nearest &&
      std::set{Add, Sub, Mul, Mad, Div, Fma, Sqrt, Rcp}.contains(made.opcode))
    refuse(mnemonic + ", whose rounding is not fixed");
  return made;
}

class Parser {
public:
  Parser(const std::string &text, const Placer &place)
      : words(tokenize(text)), place(place) {}

  Module parse() {
    while (at < words.size()) {
      std::string word = next();
      if (word == ".target")
        module.target = std::stoul(next().substr(3));
      else if (word == ".version" || word == ".address_size")
        next();
      else if (word == ".global")
        parseGlobal();
      else if (word == ".shared")
        sharedOutside.push_back(parseVariable());
      else if (word == ".entry")
        parseKernel(module.kernels[next()]);
      else if (word != ".visible")
        refuse(word);
    }
    return std::move(module);
  }

private:
  struct Variable {
    std::string name;
    std::vector<std::byte> value;
  };

  const std::string &next() { return words.at(at++); }
  bool skip(const char *word) {
    bool isThere = words.at(at) == word;
    at += isThere;
    return isThere;
  }
  uint64_t parseNumber() {
    return skip("-") ? -numberIn(next()) : numberIn(next());
  }

  Variable parseVariable() {
    if (skip(".align"))
      next();
    size_t size = typeNamed(next().substr(1)).bits / 8;
    Variable variable{next(), std::vector<std::byte>(size)};
    if (skip("[")) {
      variable.value.resize(size * parseNumber());
      next();
    }
    for (size_t i = 0; !skip(";");)
      if (!skip("=") && !skip("{") && !skip("}") && !skip(",")) {
        uint64_t number = parseNumber();
        std::memcpy(&variable.value.at(size * i++), &number, size);
      }
    return variable;
  }

  void parseGlobal() {
    Variable variable = parseVariable();
    globals[variable.name] = place(variable.value);
  }

  void addVariable(const Variable &variable, uint64_t &usedBytes) {
    usedBytes = (usedBytes + 15) / 16 * 16;
    symbols[variable.name] = usedBytes;
    usedBytes += variable.value.size();
  }

  void parseKernel(Kernel &kernel) {
    symbols = globals;
    registers = {{"%tid.x", Thread}, {"%ctaid.x", Block}, {"%laneid", Lane}};
    for (const Variable &variable : sharedOutside)
      addVariable(variable, kernel.sharedBytes);
    for (next(); !skip(")"); ++at)
      if (words[at + 1] == "," || words[at + 1] == ")")
        symbols[words[at]] = sizeof(uint64_t) * kernel.parameters++;
    if (skip(".maxntid"))
      kernel.mostThreads = parseNumber();
    std::map<std::string, uint64_t> labels;
    std::vector<std::pair<size_t, std::string>> branches;
    int depth = 0;
    do {
      if (skip("{") || skip("}"))
        depth += words[at - 1] == "{" ? 1 : -1;
      else if (skip(".reg") || skip(".pragma"))
        while (next() != ";") {
        }
      else if (skip(".local"))
        addVariable(parseVariable(), kernel.localBytes);
      else if (skip(".shared"))
        addVariable(parseVariable(), kernel.sharedBytes);
      else if (words[at].ends_with(":"))
        labels[next()] = kernel.code.size();
      else if (kernel.code.emplace_back(parseInstruction(kernel)).opcode ==
               Opcode::Bra)
        branches.emplace_back(kernel.code.size() - 1, words[at - 2] + ":");
    } while (depth > 0);
    for (const auto &[index, label] : branches)
      kernel.code[index].operands[0] = {Zero, labels.at(label)};
  }

  Operand parseOperand(Kernel &kernel) {
    if (words[at] == "-" || std::isdigit(words[at][0]))
      return {Zero, parseNumber()};
    const std::string &name = next();
    Operand operand;
    if (symbols.contains(name))
      operand.constant = symbols[name];
    else if (registers.contains(name))
      operand.reg = registers[name];
    else if (name.find('.') != std::string::npos)
      refuse(name);
    else
      operand.reg = registers[name] = kernel.registers++;
    if (skip("+"))
      operand.constant += parseNumber();
    return operand;
  }

  Instruction parseInstruction(Kernel &kernel) {
    bool isGuarded = skip("@"), runsIf = isGuarded && !skip("!");
    uint32_t guard = isGuarded ? parseOperand(kernel).reg : +Zero;
    Instruction made = decode(next());
    made.guard = guard;
    made.runsIf = runsIf;
    for (size_t listStart = 0; !skip(";");)
      if (skip("{"))
        made.listIsFirst = (listStart = made.operands.size()) == 0;
      else if (skip("}"))
        made.listed = made.operands.size() - listStart;
      else if (!skip(",") && !skip("[") && !skip("]"))
        made.operands.push_back(parseOperand(kernel));
    return made;
  }

  const Words words;
  const Placer &place;
  size_t at = 0;
  Module module;
  std::vector<Variable> sharedOutside;
  std::map<std::string, uint64_t> globals, symbols;
  std::map<std::string, uint32_t> registers;
};

} // namespace

Module parse(const std::string &text, const Placer &place) {
  return Parser(text, place).parse();
}

} // namespace ds::ptx
