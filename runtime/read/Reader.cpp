#include "runtime/read/Reader.h"

#include "runtime/read/Announcements.h"
#include "runtime/store/series/Series.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <array>
#include <unistd.h>

namespace ds::reading {
namespace {

/// False for a file that is damaged, so that opening it can say so.
bool isMarkedIncomplete(const Path &path) {
  Hdf5Turn turn;
  Expected<hdf5::Handle> file = hdf5::openFile(path);
  int64_t complete = 1;
  if (file)
    if (hdf5::Handle mark(H5Aopen(*file, "complete", H5P_DEFAULT));
        H5Sget_simple_extent_npoints(hdf5::Handle(H5Aget_space(mark))) == 1)
      H5Aread(mark, H5T_NATIVE_INT64, &complete);
  return complete == 0;
}

/// What one rank's try at opening a step came to.
struct Attempt {
  std::unique_ptr<Step> step;
  Refusal refusal{DS_OK};

  template <class Open>
  explicit Attempt(Open open) {
    try {
      step = open();
    } catch (const Refusal &thrown) {
      refusal = thrown;
    } catch (const std::exception &failure) {
      refusal = {DS_ERR_SYSTEM, failure.what()};
    }
  }
};

} // namespace

/// A folder that may not be read must not pass for one with no checkpoint.
std::vector<int64_t> Reader::files() const {
  Path folder = output.root / service / "";
  if (access(folder.c_str(), R_OK | X_OK) != 0 && errno != ENOENT)
    throw Refusal{DS_ERR_IO, systemError("read the folder", folder).message};
  Hdf5Turn turn;
  Expected<std::vector<int64_t>> stored = listSteps(output, service);
  if (!stored)
    throw Refusal{DS_ERR_IO, stored.error().message};
  return std::move(*stored);
}

std::unique_ptr<Step> Reader::openFile(int64_t number) const {
  return Step::open(output.stepFile(service, number), number);
}

Refusal Reader::notFound(const std::string &what) const {
  std::vector<std::string> services;
  for (const Path &folder : listFolder(output.root))
    services.push_back(folder.filename());
  bool exists = std::ranges::count(services, service) > 0;
  return {DS_ERR_NOT_FOUND, quote(output.root.native()) + " has no " + what +
                                " of " + quote(service) +
                                (exists ? "" : didYouMean(service, services))};
}

Expected<std::shared_ptr<Stagers>> Reader::connect() const {
  std::lock_guard lock(mutex);
  if (stagers && !stagers->isBroken())
    return stagers;
  Expected<std::shared_ptr<Stagers>> made = Stagers::connect(output, service);
  stagers = made ? *made : nullptr;
  return made;
}

std::shared_ptr<Stagers> Reader::holders() const {
  if (std::lock_guard lock(mutex); stagers && !stagers->isBroken())
    return stagers;
  Expected<std::shared_ptr<Stagers>> found =
      isServedFromMemory(output, service) ? connect() : Error{};
  return found ? *found : nullptr;
}

// A step leaves memory only once it has its file, so memory comes first.

std::vector<int64_t> Reader::steps() const {
  std::shared_ptr<Stagers> live = holders();
  std::vector<int64_t> held = live ? live->list() : std::vector<int64_t>(), all;
  std::ranges::set_union(held, files(), std::back_inserter(all));
  return all;
}

std::unique_ptr<Step> Reader::openAnywhere(int64_t number) const {
  std::shared_ptr<Stagers> live = holders();
  std::unique_ptr<Step> step = live ? live->open(number) : nullptr;
  return step ? std::move(step) : openFile(number);
}

std::vector<int64_t> Reader::list() const {
  std::vector<int64_t> numbers = steps();
  if (!takesIncomplete)
    std::erase_if(numbers, [&](int64_t number) {
      return isMarkedIncomplete(output.stepFile(service, number));
    });
  return numbers;
}

StepTable Reader::table() const {
  (void)files();
  Hdf5Turn turn;
  Expected<StepTable> read = readStepTable(output, service, {takesIncomplete});
  if (!read)
    throw Refusal{DS_ERR_IO, read.error().message};
  if (read->steps.empty())
    throw notFound(takesIncomplete ? "step" : "complete step");
  return std::move(*read);
}

std::unique_ptr<Step> Reader::open(int64_t number) const {
  std::unique_ptr<Step> step = openAnywhere(number);
  if (!step)
    throw notFound("step " + std::to_string(number));
  if (takes(*step))
    return step;
  const std::vector<int32_t> &missing = step->description().missingRanks;
  throw Refusal{
      DS_ERR_INCOMPLETE,
      quote(step->info().path) + " lacks the " +
          (missing.size() == 1 ? "block of rank " : "blocks of ranks ") +
          listNumbers({missing.begin(), missing.end()}) +
          "; `ds recover` may complete it"};
}

std::unique_ptr<Step> Reader::openNewest() const {
  // A file is retired only once a newer one is there, so when one has gone, or
  // a listing has missed both, the next listing differs.
  std::vector<int64_t> numbers = steps(), before;
  do {
    for (auto number = numbers.rbegin(); number != numbers.rend(); ++number) {
      std::unique_ptr<Step> step = openAnywhere(*number);
      if (!step)
        break;
      if (takes(*step))
        return step;
    }
    before = std::exchange(numbers, steps());
  } while (numbers != before);

  throw notFound(takesIncomplete ? "step" : "complete step");
}

std::unique_ptr<Step> openNewestAgreed(const Reader *reader, int rank,
                                       const Minimum &minimum) {
  constexpr int64_t none = INT64_MAX;
  // Every rank fails as the lowest one that did.
  auto firstFailure = [&](const Attempt &own) {
    int64_t both = own.step ? none : int64_t{rank} << 8 | own.refusal.code;
    minimum({&both, 1});
    return both;
  };
  for (int64_t tried = -1;;) {
    // Rank 0 alone lists the folder, which spares the metadata server.
    Attempt attempt([&] {
      const Reader &own = required(reader, "reader");
      return rank == 0 ? own.openNewest() : nullptr;
    });
    std::array<int64_t, 2> choice = {none, none};
    if (attempt.step)
      choice[0] = attempt.step->info().number;
    else if (rank == 0)
      choice[1] = attempt.refusal.code;
    minimum(choice);

    int64_t failure = choice[1];
    if (failure == none) {
      if (rank != 0)
        attempt =
            Attempt([&] { return required(reader, "reader").open(choice[0]); });
      failure = firstFailure(attempt);
      if (failure == none)
        return std::move(attempt.step);
    }
    int code = int(failure & 0xff);
    std::string who = "rank " + std::to_string(failure >> 8);
    if (code == DS_ERR_NOT_FOUND && choice[1] == none) {
      if (std::exchange(tried, choice[0]) != choice[0])
        continue; // It may have been retired just now.
      throw Refusal{DS_ERR_IO, who + " does not see step " +
                                   std::to_string(tried) +
                                   ", which rank 0 does; do all ranks share "
                                   "the output folder?"};
    }
    if (attempt.refusal.code == code)
      throw Refusal(attempt.refusal);
    throw Refusal{code, who + (code == DS_ERR_NOT_FOUND
                                   ? " found no step"
                                   : " could not open the step, and has the "
                                     "reason")};
  }
}

} // namespace ds::reading
