#include "tools/ds/report/Services.h"

#include "runtime/store/Provenance.h"
#include "runtime/store/series/Series.h"
#include "tools/ds/report/FeatureSeries.h"
#include "tools/ds/report/FieldCharts.h"
#include "tools/ds/report/Thinning.h"

#include <nlohmann/json.hpp>

namespace ds {
namespace {

constexpr size_t maxPoints = 400, maxSpans = 300, maxFrames = 48,
                 maxKeyFrames = 8;
constexpr size_t maxVersions = 24, maxSourceBytes = 32768;

Json addUp(std::span<const ReportedStep> steps) {
  uint64_t seen = 0, kept = 0, stored = 0, input = 0, storedOfInput = 0;
  uint64_t measured = 0;
  for (const ReportedStep &step : steps) {
    seen += step.seen;
    kept += step.kept;
    stored += step.storedBytes;
    if (step.inputBytes) {
      ++measured;
      input += *step.inputBytes;
      storedOfInput += step.storedBytes;
    }
  }
  Json sum = {{"first", steps.front().step},
              {"last", steps.back().step},
              {"steps", steps.size()},
              {"seen", seen},
              {"kept", kept},
              {"stored", stored}};
  if (measured > 0)
    sum.update({{"input", input}, {"saved", int64_t(input - storedOfInput)}});
  return sum;
}

/// Stretches of steps that were made alike.
Json describeSpans(const std::vector<ReportedStep> &steps) {
  auto manner = [](const ReportedStep &step) {
    return std::tie(step.run, step.version, step.placement, step.spell);
  };
  std::vector<std::span<const ReportedStep>> spans;
  for (size_t first = 0, end = 1; end <= steps.size(); ++end)
    if (end == steps.size() || manner(steps[end]) != manner(steps[first])) {
      spans.emplace_back(&steps[first], end - first);
      first = end;
    }
  Json list = Json::array();
  for (auto piece : piecesOf(spans, maxSpans)) {
    const ReportedStep &first = piece.front().front(),
                       &last = piece.back().back();
    bool isMixed = std::ranges::any_of(piece, [&](const auto &span) {
      return span.front().placement != first.placement;
    });
    list.push_back({{"first", first.step},
                    {"last", last.step},
                    {"steps", &last - &first + 1},
                    {"run", first.run},
                    {"version", first.version},
                    {"lastVersion", last.version},
                    {"placement", isMixed ? "mixed" : first.placement}});
  }
  return list;
}

void addSources(Json &sources, const Path &path, const ReportedStep &step) {
  Expected<Service> service = readServiceRecord(path);
  if (!service)
    return;
  for (const OperatorSource &source : service->program.operators) {
    std::string text = source.file.text.substr(0, maxSourceBytes);
    if (std::none_of(sources.begin(), sources.end(), [&](const Json &old) {
          return old["operator"] == source.name && old["text"] == text;
        }))
      sources.push_back({{"operator", source.name},
                         {"version", step.version},
                         {"step", step.step},
                         {"text", text},
                         {"cut", text.size() < source.file.text.size()}});
  }
}

} // namespace

Json describeService(const OutputFolder &output, const std::string &name,
                     std::vector<ReportedStep> steps, size_t samples,
                     std::vector<Error> &problems) {
  std::vector<ReportedStep *> files;
  for (ReportedStep &step : steps)
    if (step.hasFile)
      files.push_back(&step);
  // A version that held only briefly is still shown.
  std::set<size_t> starts;
  for (size_t i = 0; i < files.size() && starts.size() < maxVersions; ++i)
    if (i == 0 || files[i]->version != files[i - 1]->version ||
        files[i]->run != files[i - 1]->run)
      starts.insert(i);
  std::vector<size_t> spread = spreadOver(files.size(), samples);
  std::set<size_t> chosen = starts, framed = starts;
  chosen.insert(spread.begin(), spread.end());
  for (size_t i : spreadOver(spread.size(), maxFrames))
    framed.insert(spread[i]);
  std::set<size_t> keyFrames;
  for (size_t i : spreadOver(spread.size(), maxKeyFrames))
    keyFrames.insert(spread[i]);

  FeatureSeries series;
  FieldCharts charts;
  Json sources = Json::array();
  for (size_t i : chosen) {
    ReportedStep &step = *files[i];
    Path path = output.stepFile(name, step.step);
    Expected<hdf5::Handle> file = openStep(path);
    if (!file) {
      // A running job may have retired it since.
      if (isStepStored(path))
        problems.push_back(file.error());
      continue;
    }
    series.add(*file, step.step, framed.contains(i));
    if (std::string place = readLabel(*file, "placement"); !place.empty())
      step.placement = place;
    if (Path holder = holderOf(path);
        holder != path || hdf5::exists(*file, "/ds/grids")) {
      Expected<InputFile> input = InputFile::open(path);
      if (Status drawn = input ? charts.add(*input, framed.contains(i),
                                            keyFrames.contains(i))
                               : input.error();
          !drawn && isStepStored(path) && holderOf(path) == holder)
        problems.push_back(drawn.error());
    }
    if (starts.contains(i) || i + 1 == files.size())
      addSources(sources, path, step);
  }

  Json points = Json::array();
  for (std::span<const ReportedStep> piece : piecesOf(steps, maxPoints))
    points.push_back(addUp(piece));
  Json service = {
      {"name", name},
      {"total", addUp(steps)},
      {"files", files.size()},
      {"sampled", chosen.size()},
      {"incomplete", std::ranges::count(steps, false, &ReportedStep::complete)},
      {"points", std::move(points)},
      {"spans", describeSpans(steps)},
      {"sources", std::move(sources)}};
  series.describe(service);
  charts.describe(service);
  return service;
}

} // namespace ds
