#include "runtime/store/write/OpenWindow.h"

#include "runtime/journal/RestartMark.h"
#include "runtime/store/write/Draft.h"
#include "runtime/store/write/ReducedStep.h"
#include "runtime/support/Lists.h"

#include <algorithm>
#include <fcntl.h>
#include <functional>

namespace ds {
namespace {

constexpr std::string_view firstKind = "first";

/// When an output came.
struct Beat {
  std::string run;
  uint64_t ordinal = 0;
  double clock = 0;
  uint64_t every = 1;

  static Beat of(const WindowPiece::Name &name, const WindowOutput &output) {
    return {name.run, output.ordinal, output.clock, output.every};
  }

  /// By that window's clock, whichever kind of window the piece is of.
  static std::optional<Beat> read(const Path &file, const Window &window) {
    std::optional<WindowPiece::Name> name = WindowPiece::Name::of(file);
    if (!name)
      return std::nullopt;
    Expected<WindowPiece> piece = WindowPiece::read(file, /*withRows=*/false);
    Expected<double> clock =
        piece ? window.clockOf(name->step, piece->output.value().attributes)
              : piece.error();
    if (!clock)
      return std::nullopt;
    Beat beat = of(*name, *piece->output);
    beat.clock = *clock;
    return beat;
  }
};

/// Within a run, the ordinals show a missing output. Between two, and before
/// the first that is known, only a longer wait than usual can.
bool lacksOutputs(const std::vector<Beat> &beats, std::optional<double> start) {
  double longest = 0, longestBetweenRuns = 0;
  for (size_t i = 1; i < beats.size(); ++i) {
    const Beat &last = beats[i - 1], &next = beats[i];
    bool isOneRun = next.run == last.run;
    double &most = isOneRun ? longest : longestBetweenRuns;
    most = std::max(most, next.clock - last.clock);
    // A command may have changed `every` between the two.
    uint64_t stride =
        next.every == last.every ? next.every : last.every + next.every - 1;
    if (isOneRun && next.ordinal - last.ordinal > stride)
      return true;
  }
  constexpr double slack = 1.5;
  return (longest > 0 && longestBetweenRuns > slack * longest) ||
         (start && beats[0].clock - *start >
                       std::max(longest, longestBetweenRuns) * (1 + 1e-9));
}

/// A histogram whose range has moved has no sum, and is left out.
FeatureSet mergeOverTime(std::span<const WindowOutput> outputs) {
  FeatureSet merged;
  for (size_t i = 0; i < outputs[0].features.size(); ++i) {
    auto alone = [&](const WindowOutput &output) {
      return i < output.features.size() ? FeatureSet{output.features[i]}
                                        : FeatureSet();
    };
    std::vector<FeatureSet> samples = transformed(outputs, alone);
    FeatureSet empty = samples[0];
    std::ranges::fill(empty[0].elements, Summary());
    if (Expected<FeatureSet> sum = mergeFeatures(
            empty,
            transformed(samples, [](const FeatureSet &each) { return &each; })))
      merged.push_back(std::move(sum->front()));
  }
  return merged;
}

Attribute wholeNumber(std::string name, int64_t value) {
  return {std::move(name), ScalarType::I64, copyBytes(&value, sizeof(value))};
}

} // namespace

RunOrder::RunOrder(const OutputFolder &output, const std::string &service) {
  for (const Path &file : listFolder(windowsFolder(output) / service))
    if (std::optional<WindowPiece::Name> mark = WindowPiece::Name::of(file);
        mark && !isAbandoned(output, mark->run)) {
      int64_t &first =
          firstSteps.try_emplace(mark->run, mark->step).first->second;
      first = std::min(first, mark->step);
    }
}

Status RunOrder::noteOutput(const Path &serviceFolder, const std::string &run,
                            int64_t step, bool sync) {
  for (const Path &file : listFolder(serviceFolder))
    if (std::optional<WindowPiece::Name> mark = WindowPiece::Name::of(file);
        mark && mark->run == run && mark->step <= step)
      return {};
  Path mark = serviceFolder /
              WindowPiece::Name{run, step, std::string(firstKind)}.spelling();
  if (Status made = makeFolders(serviceFolder); !made)
    return made;
  if (!FileDescriptor(open(mark.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)))
    return systemError("write", mark);
  return sync ? syncPath(serviceFolder) : Status();
}

/// Runs' names sort by age.
bool RunOrder::stands(const WindowPiece::Name &piece) const {
  return firstSteps.contains(piece.run) &&
         std::all_of(
             firstSteps.upper_bound(piece.run), firstSteps.end(),
             [&](const auto &later) { return piece.step < later.second; });
}

bool RunOrder::isRepeated(const WindowPiece::Name &piece) const {
  return !stands(piece) && stands({piece.run, piece.step - 1}) &&
         firstSteps.at(piece.run) < piece.step;
}

OpenWindow::OpenWindow(Path place, int64_t number, const RunOrder &order)
    : folder(std::move(place)), number(number) {
  std::vector<WindowPiece::Name> all;
  for (const Path &file : listFolder(folder))
    if (std::optional<WindowPiece::Name> name = WindowPiece::Name::of(file))
      all.push_back(std::move(*name));
  std::ranges::copy_if(all, std::back_inserter(pieces),
                       std::bind_front(&RunOrder::stands, &order));
  for (const WindowPiece::Name &name : all)
    if (name.isOutput() && order.isRepeated(name))
      undoRepeat(name, all);
  std::ranges::sort(pieces, {}, [](const WindowPiece::Name &each) {
    return std::tie(each.step, each.kind);
  });
  std::ranges::copy_if(pieces, std::back_inserter(outputs),
                       &WindowPiece::Name::isOutput);
}

/// A restart may begin by writing its checkpoint's step again. The ranks had
/// added that to the steps before it, so the first time must be the one to
/// count. That can be if the second time has a piece to itself.
void OpenWindow::undoRepeat(const WindowPiece::Name &repeated,
                            std::span<const WindowPiece::Name> all) {
  auto isAtStep = [&](const WindowPiece::Name &each) {
    return each.step == repeated.step;
  };
  auto isOfFirstTime = [&](const WindowPiece::Name &each) {
    return isAtStep(each) && each.run == repeated.run;
  };
  auto again = std::ranges::find_if(pieces, [&](const auto &each) {
    return isAtStep(each) && each.isOutput();
  });
  if (again == pieces.end() || std::ranges::count_if(all, isOfFirstTime) == 1)
    return;
  Expected<WindowPiece> own =
      WindowPiece::read(folder / again->spelling(), /*withRows=*/false);
  if (!own || own->sums.samples.size() != 1 ||
      own->sums.samples[0].ranks != own->output.value().ranks)
    return;
  std::erase_if(pieces, isAtStep);
  std::ranges::copy_if(all, std::back_inserter(pieces), isOfFirstTime);
}

Expected<OpenWindow::Sum> OpenWindow::sum(const Path &before,
                                          const Path &after) const {
  // Only the outputs that were made as the newest was can be merged with it.
  std::vector<WindowOutput> samples;
  std::vector<Beat> beats;
  std::map<int64_t, std::string> runOfStep;
  for (auto name = outputs.rbegin(); name != outputs.rend(); ++name) {
    Expected<WindowPiece> piece =
        WindowPiece::read(folder / name->spelling(), /*withRows=*/false);
    if (!piece)
      return piece.error();
    WindowOutput &output = piece->output.value();
    if (!samples.empty() && !output.service.doesTheSameAs(samples[0].service))
      break;
    beats.push_back(Beat::of(*name, output));
    runOfStep[name->step] = name->run;
    samples.push_back(std::move(output));
  }
  std::ranges::reverse(samples);
  std::ranges::reverse(beats);
  const WindowOutput &newest = samples.back();
  const Reduction reduction = newest.service.program.reduction.overTime();
  const Window &window = *reduction.window;

  Expected<Tables> sums = mergeRanks(
      reduction, countTo(int32_t(pieces.size())),
      [&](size_t i) -> Expected<Tables> {
        Expected<WindowPiece> piece =
            WindowPiece::read(folder / pieces[i].spelling(), /*withRows=*/true);
        if (!piece)
          return piece.error();
        auto isSample = [&](int64_t step) {
          return runOfStep.contains(step) &&
                 runOfStep.at(step) == pieces[i].run;
        };
        return isSample(pieces[i].step) &&
                       std::ranges::all_of(piece->sums.samples, isSample,
                                           &Sample::step)
                   ? std::move(piece->sums)
                   : Tables();
      },
      /*areLater=*/true);
  if (!sums)
    return sums.error();

  std::optional<Beat> earlier = Beat::read(before, window),
                      later =
                          hasLast() ? std::nullopt : Beat::read(after, window);
  // A clock that has gone back does not show that the window is over.
  if (later && window.placeOf(later->clock).number < number)
    later.reset();
  // An output within its span is in another window if the length was changed.
  auto isWithin = [&](const std::optional<Beat> &beat) {
    return beat && window.placeOf(beat->clock).number == number;
  };
  if (later)
    beats.push_back(*later);
  double length = window.steps > 0 ? double(window.steps) : window.time;
  // With no sign of how often outputs come, it could be at every step.
  double start =
      double(number - 1) * length + (beats.size() == 1 && window.steps > 0);
  bool hasGaps = lacksOutputs(beats, start);
  // What is missing before its very first step is no output of this window.
  bool startsWhole = window.steps > 0 &&
                     beats[0].clock == double(number - 1) * length + 1 &&
                     beats[0].run == beats.back().run;
  if (earlier && !startsWhole) {
    // The windows in between may have been finished and deleted.
    bool isNext = window.placeOf(earlier->clock).number >= number - 1;
    beats.insert(beats.begin(), *earlier);
    hasGaps = (isNext || hasGaps) && lacksOutputs(beats, std::nullopt);
  }
  bool isPartial = hasGaps || isWithin(earlier) || isWithin(later) ||
                   (!hasLast() && !later) || samples.size() < outputs.size() ||
                   !std::ranges::equal(sums->samples, samples, {},
                                       &Sample::ranks, &WindowOutput::ranks);

  std::vector<int64_t> steps = transformed(sums->samples, &Sample::step);
  std::vector<Attribute> attributes = {
      wholeNumber("samples", std::ssize(steps)),
      wholeNumber("partial", isPartial)};
  uint64_t seen = 0;
  // The fields' attributes may have come with an output that had their cells.
  for (auto sample = samples.rbegin(); sample != samples.rend(); ++sample) {
    seen += sample->seen;
    for (Attribute &each : sample->attributes.all())
      if (sample == samples.rbegin() ||
          each.name.find('/') != std::string::npos)
        attributes.push_back(std::move(each));
  }
  Expected<Results> results =
      finish(reduction, std::move(*sums), Attributes(std::move(attributes)));
  if (!results)
    return results.error();
  ServiceStep step{
      .service = std::make_shared<Service>(newest.service),
      .step = window.steps > 0 && !isWithin(later) ? number * window.steps
                                                   : outputs.back().step,
      .params = newest.params,
      .placement = newest.placement,
      .auxiliaries = {
          {windowStepsName, ScalarType::I64,
           copyBytes(steps.data(), steps.size() * sizeof(int64_t))}}};
  setResults(step, std::move(*results), 0, seen);
  return Sum{std::move(step), mergeOverTime(samples), isPartial};
}

} // namespace ds
