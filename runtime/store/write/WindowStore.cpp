#include "runtime/store/write/WindowStore.h"

#include "runtime/store/Restart.h"
#include "runtime/store/read/InputFile.h"
#include "runtime/store/write/OpenWindow.h"
#include "runtime/support/Lists.h"

#include <charconv>
#include <fstream>
#include <ranges>
#include <unistd.h>

namespace ds {
namespace {

/// A restart from a checkpoint in a window that was finished needs its pieces
/// again. So those of the last few are kept, and of the last few that are known
/// to have a checkpoint.
constexpr int recentWindows = 2, windowsWithCheckpoints = 3;

/// What a window's file was last made from. It spares the work of making it
/// again, and so need not outlast a crash.
struct Receipt {
  std::string run;
  size_t pieces = 0;
  int64_t step = -1;
  bool hadEnded = false, isWhole = false;

  static Path pathIn(const Path &window) { return window / ".published"; }
  static Receipt in(const Path &window) {
    Receipt found;
    std::ifstream(pathIn(window)) >> found.run >> found.pieces >> found.step >>
        found.hadEnded >> found.isWhole;
    return found;
  }
  void leaveIn(const Path &window) const {
    std::ofstream(pathIn(window)) << run << ' ' << pieces << ' ' << step << ' '
                                  << hadEnded << ' ' << isWhole << '\n';
  }
};

/// By the steps of their first outputs.
std::map<int64_t, OpenWindow> listWindows(const Path &folder,
                                          const RunOrder &order) {
  std::map<int64_t, OpenWindow> windows;
  for (const Path &entry : listFolder(folder)) {
    std::string name = entry.filename();
    int64_t number = 0;
    std::from_chars(name.data(), name.data() + name.size(), number);
    if (!name.starts_with(std::to_string(number) + "_"))
      continue;
    if (OpenWindow window(entry, number, order); window.hasOutputs())
      windows.emplace(int64_t{window.allOutputs()[0].step}, std::move(window));
  }
  return windows;
}

/// Windows of two lengths may have had the same file.
ptrdiff_t countClaims(const std::map<int64_t, OpenWindow> &windows,
                      int64_t step) {
  return std::ranges::count_if(windows, [&](const auto &each) {
    return Receipt::in(each.second.folder).step == step;
  });
}

void deleteOldWindows(const std::map<int64_t, OpenWindow> &windows) {
  int recent = 0, withCheckpoints = 0;
  for (const auto &[firstStep, window] : windows | std::views::reverse) {
    Receipt receipt = Receipt::in(window.folder);
    if (!receipt.isWhole || receipt.run != window.run())
      continue;
    bool hasCheckpoint =
        window.hasRanksPiece() && ++withCheckpoints <= windowsWithCheckpoints;
    if (std::error_code ignored; ++recent > recentWindows && !hasCheckpoint)
      std::filesystem::remove_all(window.folder, ignored);
  }
}

} // namespace

WindowStore::WindowStore(OutputFolder place, std::string name)
    : output(std::move(place)), service(std::move(name)),
      folder(windowsFolder(output) / service) {}

std::vector<std::string> WindowStore::services(const OutputFolder &output) {
  return transformed(listFolder(windowsFolder(output)),
                     [](const Path &each) { return each.filename().native(); });
}

Expected<bool> WindowStore::add(const std::string &run, const ServiceStep &step,
                                MergedStep merged, FeatureSet features) const {
  if (merged.ranks.empty())
    return false;
  const Reduction &reduction = step.service->program.reduction;
  const Window &window = *reduction.window;
  Expected<double> clock = window.clockOf(step.step, merged.attributes);
  if (!clock)
    return clock.error();
  if (!reduction.isHeldInRank()) {
    std::vector<Sample> samples = merged.sums.samples;
    Expected<Results> results =
        finish(reduction, std::move(merged.sums), merged.attributes);
    Expected<Tables> sums =
        results ? startWindow(window, *results) : results.error();
    if (!sums)
      return sums.error();
    merged.sums = std::move(*sums);
    merged.sums.samples = std::move(samples);
    merged.attributes = std::move(results->attributes);
  }
  auto [number, isLast] = window.placeOf(*clock);
  Path own = windowFolder(output, service, window, number);
  bool isNew = access((own / (".begun." + run)).c_str(), F_OK) != 0;
  bool sync = step.service->sync;
  Status written = RunOrder::noteOutput(folder, run, step.step, sync);
  if (written)
    written =
        WindowPiece{std::move(merged.sums),
                    WindowOutput{*step.service, merged.ordinal, *clock,
                                 merged.ranks.size() + step.missingRanks.size(),
                                 merged.summary.seen, step.params,
                                 std::move(features),
                                 std::move(merged.attributes), step.placement,
                                 step.every ? step.every
                                            : step.service->selection.every}}
            .write(own,
                   {run, step.step,
                    std::string(isLast ? WindowPiece::Name::ofLast
                                       : WindowPiece::Name::ofOutput)},
                   sync);
  if (!written)
    return written.error();
  if (isNew)
    std::ofstream(own / (".begun." + run)).flush();
  // It may have taken the place of a piece that lacked a rank.
  Receipt receipt = Receipt::in(own);
  bool isLate = receipt.run == run && receipt.hadEnded;
  if (std::exchange(receipt.pieces, 0) > 0)
    receipt.leaveIn(own);
  return isLast || isNew || isLate;
}

std::vector<WindowStore::Published> WindowStore::publish(bool isOver) const {
  std::vector<Published> published;
  std::map<int64_t, OpenWindow> windows =
      listWindows(folder, RunOrder(output, service));
  std::map<int64_t, Path> outputs;
  for (const auto &[firstStep, window] : windows)
    for (const WindowPiece::Name &name : window.allOutputs())
      outputs[name.step] = window.folder / name.spelling();
  for (const auto &[firstStep, window] : windows) {
    auto first = outputs.find(firstStep),
         next = outputs.upper_bound(window.allOutputs().back().step);
    Path before = first == outputs.begin() ? Path() : std::prev(first)->second,
         after = next == outputs.end() ? Path() : next->second;
    Receipt last = Receipt::in(window.folder),
            now{window.run(), window.pieceCount(), last.step,
                window.hasLast() || !after.empty()};
    bool isKnown = last.run == now.run && last.pieces == now.pieces &&
                   last.hadEnded == now.hadEnded;
    // Its neighbour may have been late, and so left it in doubt.
    if ((!now.hadEnded && !isOver) || (isKnown && (last.isWhole || !isOver)))
      continue;
    Expected<OpenWindow::Sum> sum = window.sum(before, after);
    if (!sum) {
      published.push_back({nullptr, sum.error()});
      now.leaveIn(window.folder);
      continue;
    }
    now.isWhole = !sum->isPartial;
    now.step = sum->step.step;
    Path path = output.stepFile(service, now.step);
    Expected<InputFile> old = InputFile::open(path);
    bool isSettled = old && old->complete && !isPartialWindow(path);
    if (isSettled && old->run != now.run && sum->isPartial) {
      // A restart takes nothing away until it has a whole window to put there.
      now.isWhole = isRestart(output, now.run) && now.hadEnded;
    } else if (isSettled && old->run == now.run) {
      now.isWhole = true;
    } else if (!isKnown || now.isWhole || now.step != last.step) {
      if (Path stale = output.stepFile(service, last.step);
          last.step >= 0 && last.step != now.step && isPartialWindow(stale) &&
          countClaims(windows, last.step) == 1)
        unlink(stale.c_str());
      published.push_back(
          {sum->step.service,
           writeStep(output, now.run, sum->step, std::move(sum->features)),
           sum->isPartial});
      if (!published.back().file)
        continue;
    }
    now.leaveIn(window.folder);
  }
  deleteOldWindows(windows);
  return published;
}

void WindowStore::forgetOthers(const std::string &run) const {
  for (const Path &file : listFolder(folder))
    if (std::optional<WindowPiece::Name> mark = WindowPiece::Name::of(file);
        mark && mark->run != run) {
      std::error_code ignored;
      std::filesystem::remove_all(folder, ignored);
      return;
    }
}

} // namespace ds
