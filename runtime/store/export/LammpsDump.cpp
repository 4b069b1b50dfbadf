// A text dump, as `dump custom` writes it with `dump_modify sort id`.
#include "runtime/store/DumpVectors.h"
#include "runtime/store/export/Atoms.h"
#include "runtime/store/export/Carried.h"
#include "runtime/store/export/SeriesFormats.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <fstream>

namespace ds {
namespace {

/// With as few digits as give the same number again.
template <class Number>
void appendWord(std::string &line, Number value) {
  std::array<char, 32> digits{};
  line.append(digits.begin(),
              std::to_chars(digits.begin(), digits.end(), value).ptr);
  line += ' ';
}

void appendValue(std::string &line, uint64_t bits, ScalarType type) {
  if (type == ScalarType::I64)
    appendWord(line, int64_t(bits));
  else if (type == ScalarType::U64)
    appendWord(line, bits);
  else if (type == ScalarType::F32)
    appendWord(line, float(std::bit_cast<double>(bits)));
  else
    appendWord(line, std::bit_cast<double>(bits));
}

std::vector<std::string> dumpColumnsOf(const Atoms::Property &property) {
  std::string name = property.name == "velocity"  ? "v"
                     : property.name == "force"   ? "f"
                     : property.name == "species" ? "type"
                                                  : property.name;
  size_t count = property.columns.size();
  for (const DumpVector &vector : dumpVectors)
    if (vector.field == name && count == spaceDims)
      return vector.columns();
  std::ranges::replace_if(name, [](unsigned char c) { return c <= ' '; }, '_');
  return transformed(countTo(count), [&](size_t i) {
    return count == 1 ? name : name + "[" + std::to_string(i + 1) + "]";
  });
}

/// For atoms that have no cell.
PeriodicCell cellAround(const std::vector<uint64_t> &positions) {
  PeriodicCell cell;
  for (size_t d = 0; d < spaceDims; ++d) {
    double lo = INFINITY, hi = -INFINITY;
    for (size_t i = d; i < positions.size(); i += spaceDims)
      if (auto x = std::bit_cast<double>(positions[i]); std::isfinite(x))
        std::tie(lo, hi) = std::pair(std::min(lo, x), std::max(hi, x));
    cell.lo[d] = lo < hi ? lo : (lo == hi ? lo : 0) - 0.5;
    cell.hi[d] = lo < hi ? hi : cell.lo[d] + 1;
  }
  return cell;
}

/// A tilted cell is given by the upright box around it.
std::string boxItem(const PeriodicCell &cell) {
  auto [xy, xz, yz] = cell.tilt;
  bool isTilted = cell.tilt != PeriodicCell::Vector{};
  std::string text =
      isTilted ? "ITEM: BOX BOUNDS xy xz yz" : "ITEM: BOX BOUNDS";
  for (bool isPeriodic : cell.isPeriodic)
    text += isPeriodic ? " pp" : " ff";
  text += '\n';
  const std::array<std::pair<double, double>, spaceDims> leans = {
      std::minmax({0.0, xy, xz, xy + xz}), std::minmax({0.0, yz})};
  for (size_t d = 0; d < spaceDims; ++d) {
    appendWord(text, cell.lo[d] + leans[d].first);
    appendWord(text, cell.hi[d] + leans[d].second);
    if (isTilted)
      appendWord(text, cell.tilt[d]);
    text.back() = '\n';
  }
  return text;
}

class DumpWriter final : public SeriesSink {
public:
  explicit DumpWriter(const Path &path) : path(path), file(path) {}

  Status add(const StepContents &step, const Quantities &quantities) override {
    warnOfOthers(quantities, warnings);
    if (quantities.species.empty()) {
      warnings.emplace_back("steps with no records are left out");
      return {};
    }
    if (quantities.species.size() > 1)
      return Error{"a dump has one set of atoms, and this has the groups " +
                   join(transformed(
                       quantities.species,
                       [](const Species &each) { return quote(each.group); })) +
                   "; take one with `ds apply --group`, or use h5md"};
    Expected<Atoms> atoms = Atoms::of(step, quantities.species[0]);
    if (!atoms)
      return atoms.error();
    writeFrame(step.step, *atoms);
    return file ? Status() : systemError("write", path);
  }

  Status finish() override {
    if (file.tellp() == 0)
      return Error{"no step has records"};
    file.close();
    return file ? Status() : systemError("write", path);
  }

private:
  void writeFrame(int64_t step, const Atoms &atoms) {
    std::vector<Atoms::Property> all = atoms.others;
    auto place = std::ranges::find_if(all, [](const Atoms::Property &each) {
      return each.name != "id" && each.name != "type";
    });
    size_t position = place - all.begin();
    all.insert(place, atoms.position);
    auto values = transformed(all, std::bind_front(&Atoms::read, &atoms));
    file << "ITEM: TIMESTEP\n"
         << step << "\nITEM: NUMBER OF ATOMS\n"
         << atoms.count() << '\n'
         << boxItem(atoms.cell ? *atoms.cell : cellAround(values[position]))
         << "ITEM: ATOMS";
    Names names;
    for (const std::string &name : dumpColumnsOf(atoms.position))
      names.take(name);
    for (size_t i = 0; i < all.size(); ++i)
      for (const std::string &name : dumpColumnsOf(all[i]))
        file << ' ' << (i == position ? name : names.take(name));
    file << '\n';
    std::string line;
    for (int64_t atom = 0; atom < atoms.count(); ++atom) {
      line.clear();
      for (size_t i = 0; i < all.size(); ++i)
        for (size_t width = all[i].columns.size(), k = 0; k < width; ++k)
          appendValue(line, values[i][atom * width + k], all[i].type);
      line.back() = '\n';
      file << line;
    }
  }

  const Path path;
  std::ofstream file;
};

} // namespace

std::unique_ptr<SeriesSink> makeLammpsDump(const Path &target) {
  return std::make_unique<DumpWriter>(target);
}

} // namespace ds
