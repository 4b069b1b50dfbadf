#include "compiler/frontend/ScatterOperator.h"

#include "compiler/frontend/Frontend.h"
#include "runtime/model/Paths.h"
#include "runtime/reduce/Bins.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>

namespace ds {
namespace {

static_assert(axisNumbers == 11 && Bins::FirstBinSlot == 2);

/// As BinAxis and BinBox::wrap do for a `partition`.
constexpr const char *placing = R"(
enum { LO, HI, START, WIDTH, ENDS, GREATEST_IMAGE, IS_SHEARED, PERIOD };
enum { LEAVE_OUT, WRAP, CLAMP };
enum { MISSING_SLOT, OUTSIDE_SLOT, FIRST_BIN_SLOT };
#define AXIS(d, number) input.axes[11 * (d) + (number)]

bool contains(double x, int d) { return x >= AXIS(d, LO) && x < AXIS(d, HI); }
double clamp(double x, double lo, double hi) { return x < lo ? lo : x > hi ? hi : x; }

double scale(double x, int d) {
  return ((HAS_LOG && isLog[d] ? log10(x) : x) - AXIS(d, START)) * cells[d] / AXIS(d, WIDTH);
}

void wrap(double x[DIMS], int d) {
  if (AXIS(d, PERIOD + d) != 0)
    if (!contains(x[d], d)) {
      double periods = floor((x[d] - AXIS(d, LO)) / AXIS(d, PERIOD + d));
      for (int e = 0; e < DIMS; e++)
        if (AXIS(d, PERIOD + e) != 0) x[e] -= periods * AXIS(d, PERIOD + e);
      x[d] = clamp(x[d], AXIS(d, LO), AXIS(d, GREATEST_IMAGE));
    }
}

// In cells from LO. NaN if it is left out.
double place(double x, int d) {
  double scaled = scale(x, d), other = NAN;
  if (AXIS(d, ENDS) == CLAMP) {
    other = isfinite(scaled) ? clamp(scaled, 0, cells[d]) : NAN;
  } else if (AXIS(d, ENDS) == WRAP) {
    if (!contains(x, d)) {
      other = fmod(scaled, cells[d]);
      other = other < 0 ? other + cells[d] : other;
    }
  }
  return contains(x, d) ? scaled : other;
}

double cellAt(double x, int d) { return clamp(floor(place(x, d)), 0, cells[d] - 1); }

// The same, if the axis contains x. Whether it does is found meanwhile.
double cellWithin(double x, int d) {
  double cell = floor(scale(x, d)), last = cells[d] - 1;
  cell = cell < last ? cell : last;
  return isLog[d] && cell < 0 ? 0 : cell;
}
)";

/// Cloud in cell.
constexpr const char *spreading = R"(
// The cells whose centres are on either side; NaN for one that is left out.
struct straddle { double lower, upper, upperShare; };

struct straddle straddle(double x, int d) {
  double pastCentre = (AXIS(d, IS_SHEARED) != 0 ? scale(x, d) : place(x, d)) + 0.5;
  double upper = floor(pastCentre), lower = upper - 1, last = cells[d] - 1;
  double upperShare = pastCentre - upper;
  if (AXIS(d, IS_SHEARED) != 0) {
    lower = lower >= 0 && lower <= last ? lower : NAN;
    upper = upper >= 0 && upper <= last ? upper : NAN;
  } else {
    lower = lower < 0 ? (AXIS(d, ENDS) == WRAP ? last : 0) : lower;
    upper = upper > last ? (AXIS(d, ENDS) == WRAP ? 0 : last) : upper;
  }
  return (struct straddle){lower, upper, upperShare};
}

// Crosses the nearer face, by the box's own length, so that the shares add up.
void cross(double x[DIMS], int d) {
  double sign = x[d] - AXIS(d, LO) < AXIS(d, HI) - x[d] ? 1 : -1;
  for (int e = 0; e < DIMS; e++)
    x[e] += sign * (e == d ? AXIS(d, HI) - AXIS(d, LO) : AXIS(d, PERIOD + e));
}

void spread(double x[DIMS], long image) {
  struct straddle along[DIMS];
  for (int d = 0; d < DIMS; d++) along[d] = straddle(x[d], d);
  for (int corner = 0; corner < 1 << DIMS; corner++) {
    double cell = 0, share = 1;
    for (int d = 0; d < DIMS; d++) {
      bool isUpper = corner >> d & 1;
      cell = cell * cells[d] + (isUpper ? along[d].upper : along[d].lower);
      share *= isUpper ? along[d].upperShare : 1 - along[d].upperShare;
    }
    scatter((image << DIMS) + corner, FIRST_BIN_SLOT, cell, isnan(cell) ? 0 : share VALUES);
  }
}
)";

/// Finds the fields that a reduction names, as they leave the chain.
class FieldFinder {
public:
  FieldFinder(const Layout &block, const BoundService &service)
      : block(block), service(service) {
    for (const StridedField &given : block)
      if (isWithin(given.field.name, service.group))
        known.push_back(given.field);
    for (const BoundOperator &bound : service.chain)
      for (const Variable *output : bound.op->outputs) {
        Field made = bound.outputField(*output);
        if (bound.op->isFlat())
          made.type = find(made.name) ? find(made.name)->type : made.type;
        std::erase_if(known, [&](const Field &old) {
          return isWithin(old.name, made.name);
        });
        known.push_back(std::move(made));
      }
  }

  Expected<std::vector<FieldComponent>>
  componentsOf(const std::string &name) const {
    std::vector<FieldComponent> components;
    for (const std::string &full : service.reduced.at(name)) {
      std::optional<Field> field = find(full);
      if (!field && full == service.coordinatesName())
        field = coordinates();
      if (!field)
        return Error{describeMissingField(full, known)};
      for (uint32_t i = 0; i < field->components; ++i)
        components.push_back({*field, i});
    }
    return components;
  }

private:
  std::optional<Field> find(const std::string &name) const {
    auto found = std::ranges::find(known, name, &Field::name);
    return found == known.end() ? std::nullopt : std::optional(*found);
  }

  /// Of the cells that the chain and the reduction will run on.
  std::optional<Field> coordinates() const {
    auto isRead = [&](const std::string &name) {
      return std::ranges::any_of(service.chain,
                                 [&](auto &op) { return op.reads(name); }) ||
             std::ranges::any_of(service.reduced, [&](const auto &each) {
               return std::ranges::count(each.second, name) > 0;
             });
    };
    auto grid = std::ranges::max_element(block, {}, [&](const auto &each) {
      return std::tuple(isWithin(each.field.name, service.group),
                        isRead(each.field.name), each.space.dims);
    });
    if (grid == block.end() || !grid->space.isGrid())
      return std::nullopt;
    return Field{service.coordinatesName(),
                 grid->space.isWide ? ScalarType::I64 : ScalarType::I32,
                 grid->space.dims};
  }

  const Layout &block;
  const BoundService &service;
  std::vector<Field> known;
};

class SourceWriter {
public:
  /// If `isBounded`, no axis wraps or clamps.
  SourceWriter(const Bins &bins, const BinnedFields &fields, bool isBounded)
      : bins(bins), fields(fields), wrapOrder(bins.wrapOrder(fields)),
        isBounded(isBounded) {}

  std::string write(bool keyMayBeMissing) {
    std::string values, parameters;
    for (const std::vector<FieldComponent> &value : fields.values)
      for (const FieldComponent &each : value) {
        values += ", " + readReal(each);
        parameters += ", double v" + std::to_string(parameters.size());
      }
    std::vector<std::string> position;
    for (size_t d = 0; d < fields.axes.size(); ++d)
      position.push_back(d == bins.keyAxis ? "0" : readReal(fields.axes[d]));
    std::string body = bins.sharesPerRecord() > 1
                           ? clouds(join(position))
                           : nearest(join(position), keyMayBeMissing);
    // Not every loop over the axes is unrolled, and log10() is long.
    bool hasLog = std::ranges::any_of(countTo(bins.shape.size()),
                                      [&](size_t d) { return bins.isLog(d); });
    return "#define DIMS " + std::to_string(bins.shape.size()) +
           "\n#define HAS_LOG " + std::to_string(hasLog) + "\n#define VALUES " +
           values + "\ninput {" + declarations +
           " attr double axes[11 * DIMS]; }\nconst double cells[DIMS] = {" +
           forEachAxis([&](size_t d) { return bins.shape[d]; }) +
           "};\nconst bool isLog[DIMS] = {" +
           forEachAxis([&](size_t d) { return bins.isLog(d); }) +
           "};\nvoid scatter(long share, long base, double slot, double "
           "weight" +
           parameters + ") {}\n" + placing +
           (bins.sharesPerRecord() > 1 ? spreading : "") + "record {\n" + body +
           "}\n";
  }

  /// The axis that is wrapped last has no tilt, and so needs no image.
  uint64_t images() const {
    return bins.sharesPerRecord() > 1 && !wrapOrder.empty()
               ? 1 << (wrapOrder.size() - 1)
               : 1;
  }

  std::vector<std::string> inputs; ///< The field that each reads.

private:
  std::string forEachAxis(auto number) const {
    return join(transformed(countTo(bins.shape.size()), [&](size_t d) {
      return std::to_string(number(d));
    }));
  }

  std::string read(const FieldComponent &key, ScalarType as) {
    std::string name = "f" + std::to_string(inputs.size());
    inputs.push_back(key.field.name);
    declarations += " " + describe(Field{name, as, key.field.components}) + ";";
    return "input." +
           FieldComponent{{name, as, key.field.components}, key.index}.name();
  }

  std::string readReal(const FieldComponent &key) {
    ScalarType own = key.field.type;
    return "(double)" +
           read(key, widens(own, ScalarType::F64) ? ScalarType::F64 : own);
  }

  std::string wrapAll(const std::string &position) const {
    std::string text = "double x[DIMS] = {" + position + "};\n";
    for (size_t d : wrapOrder)
      text += "wrap(x, " + std::to_string(d) + ");\n";
    return text;
  }

  std::string nearest(const std::string &position, bool keyMayBeMissing) {
    std::string text = wrapAll(position) + "double weight = " +
                       (fields.weight ? readReal(*fields.weight) : "1") +
                       ";\nlong base = 0;\n";
    std::string cell;
    std::vector<std::string> isMissing, isInside;
    for (size_t d = 0; d < bins.shape.size(); ++d) {
      if (d == bins.keyAxis)
        continue;
      std::string axis = std::to_string(d), x = "x[" + axis + "]";
      std::string arguments = "(" + x + ", " + axis + ")";
      if (!cell.empty())
        cell = "(" + cell + ") * cells[" + axis + "] + ";
      cell += (isBounded ? "cellWithin" : "cellAt") + arguments;
      isMissing.push_back("isnan(" + x + ")");
      isInside.push_back("contains" + arguments);
    }
    if (bins.keyAxis)
      text += key(fields.axes[*bins.keyAxis], keyMayBeMissing);
    if (cell.empty())
      return text + "scatter(0, base, 0, weight VALUES);\n";
    return text + "double cell = " + cell +
           ";\ndouble spare = " + join(isMissing, " || ") +
           " ? MISSING_SLOT - FIRST_BIN_SLOT : OUTSIDE_SLOT - "
           "FIRST_BIN_SLOT;\n" +
           "scatter(0, base + FIRST_BIN_SLOT, " +
           (isBounded ? join(isInside, " && ") : "!isnan(cell)") +
           " ? cell : spare, weight VALUES);\n";
  }

  std::string key(const FieldComponent &component, bool mayBeMissing) {
    std::string text = "base = " +
                       read(component, component.field.type == ScalarType::U64
                                           ? ScalarType::U64
                                           : ScalarType::I64) +
                       ";\n";
    if (mayBeMissing)
      text += "if (isnan(" + readReal(component) + ")) weight = 0;\n";
    if (bins.slots == 1)
      return text;
    std::string most = std::to_string(-Bins::overflowKey / bins.slots);
    std::string least =
        component.field.type == ScalarType::U64 ? "-1" : "-" + most;
    return text + "base = base > " + least + " && base < " + most +
           " ? base * " + std::to_string(bins.slots) + " : INT64_MIN;\n";
  }

  std::string clouds(const std::string &position) const {
    std::string moves, isWanted = "true";
    for (size_t i = 0; i < wrapOrder.size(); ++i) {
      std::string axis = std::to_string(wrapOrder[i]),
                  crosses = "(image >> " + std::to_string(i) + " & 1)";
      moves += "wrap(y, " + axis + ");\nif " + crosses + " cross(y, " + axis +
               ");\n";
      isWanted +=
          " && (!" + crosses + " || AXIS(" + axis + ", IS_SHEARED) != 0)";
    }
    std::string text = wrapAll(position);
    return text + "for (int image = 0; image < " + std::to_string(images()) +
           "; image++) if (" + isWanted +
           ") {\ndouble y[DIMS];\nfor (int d = 0; d < DIMS; d++) y[d] = x[d];\n"
           "if (image > 0) {\n" +
           moves + "}\nspread(y, image);\n}\n";
  }

  const Bins &bins;
  const BinnedFields &fields;
  const std::vector<size_t> wrapOrder;
  const bool isBounded;
  std::string declarations;
};

} // namespace

Status appendScatter(const Reduction &reduction, const Layout &block,
                     BoundService &service) {
  Bins bins(reduction);
  FieldFinder finder(block, service);
  Expected<BinnedFields> fields = bins.resolve(
      service.group, [&](auto &name) { return finder.componentsOf(name); });
  if (!fields)
    return errorAt(reduction.origin, fields.error().message);
  bool keyMayBeMissing =
      bins.keyAxis && std::ranges::any_of(block, [&](const StridedField &each) {
        return each.field == fields->axes[*bins.keyAxis].field &&
               each.decoding.missingValues > 0;
      });
  const auto *binning = reduction.as<Binning>();
  SourceWriter writer(
      bins, *fields,
      binning && std::ranges::all_of(binning->by, [](const Binning::By &by) {
        return by.bins == 0 || by.lo;
      }));
  auto op = parseOperator({reduction.name(),
                           {std::string("<") + reduction.name() + ">",
                            writer.write(keyMayBeMissing)}});
  if (!op)
    return op.error();
  BoundOperator &bound =
      service.chain.emplace_back(BoundOperator{std::move(*op)});
  for (const std::string &field : writer.inputs)
    bound.inputFields.push_back({field});
  bound.inputNames = writer.inputs;
  bound.bindingOrigins.assign(writer.inputs.size(), reduction.origin);
  bound.group = service.group;
  bound.scatter = {bins.layout(*fields),
                   writer.images() * bins.sharesPerRecord()};
  service.projection.binned = std::move(*fields);
  return {};
}

} // namespace ds
