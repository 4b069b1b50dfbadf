#include "runtime/offline/ApplyInputs.h"

#include "runtime/store/import/Import.h"
#include "runtime/store/import/TimeUnits.h"
#include "runtime/store/series/Series.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Lists.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>
#include <sys/stat.h>
#include <unistd.h>

namespace ds {
namespace {

/// The step files and logs that some paths stand for.
struct Found {
  /// Each with its service, if it was found in an output folder.
  std::vector<std::pair<std::string, Path>> files;
  std::vector<Path> logs;
};

/// Returns whether the path stands for any.
bool addForeignFiles(const Path &path, Found &found) {
  std::vector<Path> files = findForeignFiles(path);
  for (const Path &file : files)
    found.files.emplace_back("", file);
  return !files.empty();
}

Status expand(const Path &path, Found &found) {
  if (std::error_code ignored; !std::filesystem::is_directory(path, ignored)) {
    OutputFolder folder{path.parent_path()};
    // Another program's file may have that name too.
    Expected<std::vector<int64_t>> rows =
        path.filename() == seriesFileName ? stepsInSeries(folder, "") : Error{};
    if (rows && !rows->empty())
      for (int64_t step : *rows)
        found.files.emplace_back("", folder.stepFile("", step));
    else if (isLog(path))
      found.logs.push_back(path);
    else if (!addForeignFiles(path, found))
      found.files.emplace_back("", path);
    return {};
  }
  size_t before = found.files.size() + found.logs.size();
  OutputFolder output{path};
  for (int64_t step : storedSteps(output, ""))
    found.files.emplace_back("", output.stepFile("", step));
  if (found.files.size() + found.logs.size() > before)
    return {};
  if (Expected<std::vector<StepFileName>> names = findStepFiles(output))
    for (const auto &[service, step] : *names)
      found.files.emplace_back(service, output.stepFile(service, step));
  appendAll(found.logs, output.allLogs());
  std::ranges::copy_if(
      listFolder(path), std::back_inserter(found.logs),
      [](const Path &file) { return file.extension() == ".log"; });
  if (found.files.size() + found.logs.size() == before &&
      !addForeignFiles(path, found))
    return Error{"the folder " + quote(path.native()) +
                 " has no step files or logs, and no files of a known format"};
  return {};
}

Expected<std::string> chooseName(const InputRequest &request,
                                 const Found &found,
                                 const LoggedSteps &logged) {
  std::set<std::string> held;
  for (const auto &[service, path] : found.files)
    held.insert(service);
  for (const auto &[name, step] : logged.steps)
    held.insert(name.service);
  held.erase("");
  const std::string &asked = request.name;
  if (asked.empty() && held.contains(request.preferredName))
    return request.preferredName;
  std::vector<std::string> names(held.begin(), held.end());
  if (asked.empty() && names.size() > 1)
    return Error{"say with --input which to read: " + join(names, " or ")};
  if (!asked.empty() && !held.contains(asked))
    return Error{"the inputs have no stream or service " + quote(asked) +
                 (names.empty() ? "" : "; they have " + join(names))};
  return asked.empty() && !names.empty() ? names[0] : asked;
}

} // namespace

const Path &InputStep::path() const {
  if (const auto *file = std::get_if<InputFile>(&source))
    return file->path;
  return std::get<LoggedParts>(source).byRank.begin()->second.log;
}

uint64_t InputStep::sizeBytes() const {
  uint64_t total = 0;
  if (const auto *file = std::get_if<InputFile>(&source))
    for (const InputField &field : file->fields)
      total += field.ownedCells() * field.field.recordBytes();
  else
    for (const auto &[rank, copy] : std::get<LoggedParts>(source).byRank)
      total += copy.block.sizeBytes();
  return total;
}

uint64_t InputStep::fingerprint() const {
  RunningChecksum sum;
  if (const auto *file = std::get_if<InputFile>(&source)) {
    struct stat status{};
    stat(file->path.c_str(), &status);
    sum.add(encode(std::vector<int64_t>{
        step, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}));
    sum.add(asBytes(file->path.filename().native()));
    // A step of a series changes only by being written again.
    if (holderOf(file->path) != file->path)
      sum.add(asBytes(file->run));
    // That depends on the other inputs too.
    if (const Attribute *units = file->attributes.find("time/units");
        units && file->isImported)
      sum.add(units->value);
    for (const InputField &field : file->fields) {
      sum.add(asBytes(field.dataset));
      sum.add(encode(field.kind));
      if (field.frame)
        sum.add(encode(std::vector{*field.frame}));
      if (field.ghosts != StoredGhosts::None)
        sum.add(asBytes("ghosts"));
    }
  } else {
    for (const auto &[rank, copy] : std::get<LoggedParts>(source).byRank)
      sum.add(encode(copy.block));
  }
  return sum.value();
}

Expected<std::vector<InputStep>>
findInputs(const InputRequest &request, std::vector<std::string> &warnings) {
  Found found;
  for (const Path &path : request.paths)
    if (Status expanded = expand(path, found); !expanded)
      return expanded.error();
  for (const Path &log : found.logs)
    if (access(log.c_str(), R_OK) != 0)
      return systemError("read", log);
  LoggedSteps logged = findLoggedSteps(found.logs);
  for (const Error &error : logged.unreadable)
    warnings.push_back(error.message);
  Expected<std::string> name = chooseName(request, found, logged);
  if (!name)
    return name.error();

  std::map<int64_t, InputStep> steps;
  std::set<std::string> warned;
  std::optional<InputFile> firstImported;
  for (const auto &[service, path] : found.files) {
    if (!service.empty() && service != *name)
      continue;
    Expected<std::vector<InputFile>> files =
        importSteps(path, request.options, warnings);
    if (!files)
      return files.error();
    for (InputFile &file : *files) {
      for (const std::string &why : file.skipped)
        if (warned.insert(why).second)
          warnings.push_back("in " + quote(path.native()) + ", " + why +
                             ", and is left out");
      int64_t step = file.step.value_or(std::ssize(steps));
      if (steps.contains(step))
        return Error{
            quote(steps[step].path().native()) + " and " +
            quote(path.native()) + " are both step " + std::to_string(step) +
            (file.elements ? "; if one goes on from the other, give them "
                             "in separate commands, or join dumps with `cat`"
                           : "")};
      if (Status adopted = firstImported && file.isImported
                               ? adoptTimeUnits(file, *firstImported)
                               : Status();
          !adopted)
        return adopted.error();
      if (!firstImported && file.isImported && file.attributes.find("time"))
        firstImported = file;
      steps[step] = {step, std::move(file)};
    }
  }
  for (auto &[key, parts] : logged.steps) {
    auto stored = steps.find(key.step);
    if (key.service == *name &&
        (stored == steps.end() ||
         std::get<InputFile>(stored->second.source).blocks.size() <
             parts.byRank.size()))
      steps[key.step] = {key.step, std::move(parts)};
  }
  if (steps.empty())
    return Error{"the inputs hold no steps"};
  std::vector<InputStep> ordered;
  for (auto &[number, step] : steps)
    ordered.push_back(std::move(step));
  return ordered;
}

} // namespace ds
