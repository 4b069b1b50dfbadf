// LAMMPS's text dumps. One pass finds the frames; each is parsed when its atoms
// are first asked for, so only one is in memory.
#include "runtime/store/import/DumpAtoms.h"
#include "runtime/store/import/Importers.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>

namespace ds {
namespace {

struct DumpFrame {
  Path path;
  DumpText::Mark atoms;
  int64_t count = 0;
  PeriodicCell cell;
  std::shared_ptr<const DumpColumns> columns;

  Expected<std::map<std::string, Bytes>> read() const {
    // Kept open, since frames are read in order and gzip cannot skip.
    thread_local std::optional<std::pair<Path, DumpText>> last;
    if (!last || last->first != path)
      last.emplace(path, path);
    last->second.seek(atoms);
    return columns->read(last->second, count, cell);
  }
};

ElementReader readerOf(const DumpFrame &frame) {
  return [frame, fields = std::optional<std::map<std::string, Bytes>>()](
             const InputField &field, const Patch &box,
             std::byte *to) mutable -> Status {
    if (!fields) {
      auto read = frame.read();
      if (!read)
        return read.error();
      fields = std::move(*read);
    }
    uint64_t recordBytes = field.field.recordBytes();
    std::memcpy(to, &fields->at(field.field.name)[box[0].offset * recordBytes],
                box[0].count * recordBytes);
    return {};
  };
}

class DumpScanner {
public:
  explicit DumpScanner(const Path &path) : text(path), frame{path} {}

  ImportedSteps scan(std::vector<std::string> &notes) && {
    bool isInFrame = false;
    Status read;
    while (read && text.next()) {
      size_t before = steps.size();
      read = readItem();
      isInFrame = steps.size() == before;
    }
    if (std::optional<Error> failure = text.failure())
      return *failure;
    // Whatever is wrong with the last line, the cause is that it was cut.
    if (!read && !text.isCutOff())
      return read.error();
    if (isInFrame) {
      std::string which =
          timestep ? ", of timestep " + std::to_string(*timestep) + "," : "";
      notes.push_back("the last frame" + which +
                      " is cut off, and is left out");
    }
    return std::move(steps);
  }

private:
  Status nextLine() {
    if (!text.next() || text.isCutOff())
      return Error{"it is cut off"};
    return {};
  }

  template <class T>
  Status readNumbers(std::span<T> values, const std::string &what) {
    if (Status read = nextLine(); !read)
      return read;
    const std::vector<std::string_view> &words = text.words();
    bool fits = words.size() == values.size();
    for (size_t i = 0; fits && i < values.size(); ++i)
      fits = parseNumber(words[i], values[i]);
    return fits ? Status() : text.errorHere("there should be " + what);
  }

  Status readItem() {
    std::vector<std::string> words(text.words().begin(), text.words().end());
    if (words.size() < 2 || words[0] != "ITEM:" || text.isCutOff())
      return text.errorHere("there should be an ITEM; has the frame more atoms "
                            "than it says?");
    std::string item = words[1];
    words.erase(words.begin(), words.begin() + 2);
    if (item == "TIMESTEP") {
      int64_t number = 0;
      Status read = readNumbers<int64_t>({&number, 1}, "a timestep");
      timestep = read ? std::optional(number) : std::nullopt;
      return read;
    }
    if (item == "TIME")
      return readNumbers<double>({&time.emplace(), 1}, "a time");
    if (item == "UNITS") {
      Status read = nextLine();
      units = read ? text.words()[0] : "";
      return read;
    }
    if (item == "NUMBER" && words == std::vector<std::string>{"OF", "ATOMS"})
      return readNumbers<int64_t>({&count.emplace(), 1}, "a number of atoms");
    if (item == "BOX")
      return readBox(words);
    if (item == "ATOMS")
      return readAtoms(words);
    return text.errorHere(quote(item + " " + join(words, " ")) +
                          " is no item of a dump of atoms");
  }

  /// A tilted cell is given by the upright box around it.
  Status readBox(const std::vector<std::string> &words) {
    if (std::ranges::count(words, "abc") > 0)
      return text.errorHere("the cell is general triclinic; write the dump "
                            "without 'triclinic/general'");
    bool isTilted = std::ranges::count(words, "xy") > 0;
    PeriodicCell &cell = frame.cell = {};
    for (size_t d = 0; d < 3; ++d) {
      std::array<double, 3> row{};
      if (Status read = readNumbers<double>({row.data(), 2U + isTilted},
                                            isTilted ? "two bounds and a tilt"
                                                     : "two bounds");
          !read)
        return read;
      std::tie(cell.lo[d], cell.hi[d], cell.tilt[d]) = std::tuple_cat(row);
      size_t flag = 1 + 3 * size_t{isTilted} + d;
      cell.isPeriodic[d] = flag >= words.size() || words[flag] == "pp";
    }
    auto [xy, xz, yz] = cell.tilt;
    cell.lo[0] -= std::min({0.0, xy, xz, xy + xz});
    cell.hi[0] -= std::max({0.0, xy, xz, xy + xz});
    cell.lo[1] -= std::min(0.0, yz);
    cell.hi[1] -= std::max(0.0, yz);
    hasBox = true;
    return {};
  }

  Status readAtoms(const std::vector<std::string> &names) {
    if (!timestep || count.value_or(-1) < 0 || !hasBox || names.empty())
      return text.errorHere("the atoms lack the names of their columns, or a "
                            "timestep, a count or a box before them");
    frame.atoms = text.mark();
    frame.count = *count;
    for (int64_t atom = 0; atom < frame.count; ++atom) {
      if (Status read = nextLine(); !read)
        return read;
      if (text.line().find("ITEM:") != std::string_view::npos)
        return text.errorHere("the frame of timestep " +
                              std::to_string(*timestep) + " ends after " +
                              std::to_string(atom) + " of its " +
                              plural(frame.count, "atom"));
      if (atom == 0)
        chooseColumns(names, text.words());
    }
    if (frame.count == 0)
      chooseColumns(names, {});
    addStep(*timestep);
    timestep = count = std::nullopt;
    time.reset();
    hasBox = false;
    return {};
  }

  void chooseColumns(const std::vector<std::string> &names,
                     std::span<const std::string_view> sample) {
    if (!frame.columns || frame.columns->names != names || !hasSample)
      frame.columns = std::make_shared<DumpColumns>(names, sample);
    hasSample = !sample.empty();
  }

  void addStep(int64_t number) {
    InputFile &step = steps.emplace_back();
    step.step = number;
    step.skipped = frame.columns->skipped;
    for (const Field &field : frame.columns->fields())
      step.fields.push_back(importedField(field, {frame.count}, ""));
    std::vector<Attribute> attributes = frame.cell.asAttributes().all();
    attributes.push_back(
        {"timestep", ScalarType::I64, copyBytes(&number, sizeof(number))});
    if (time)
      attributes.push_back(Attribute::ofNumbers("time", {&*time, 1}));
    if (!units.empty())
      attributes.push_back(Attribute::ofText("units", units));
    step.attributes = Attributes(std::move(attributes));
    step.elements = readerOf(frame);
  }

  DumpText text;
  DumpFrame frame;
  std::vector<InputFile> steps;
  std::optional<int64_t> timestep, count;
  std::optional<double> time;
  std::string units; ///< Only the first frame has them.
  bool hasBox = false, hasSample = false;
};

} // namespace

bool isLammpsDump(const Path &path) {
  DumpText text(path);
  return text.next() && text.words()[0] == "ITEM:";
}

ImportedSteps importLammpsDump(const Path &path,
                               std::vector<std::string> &notes) {
  return DumpScanner(path).scan(notes);
}

} // namespace ds
