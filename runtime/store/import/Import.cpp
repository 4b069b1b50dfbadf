#include "runtime/store/import/Import.h"

#include "runtime/store/import/Importers.h"
#include "runtime/store/read/InputFields.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <unistd.h>

namespace ds {
namespace {

using hdf5::Handle;

enum class InputFormat : uint8_t { Hdf5, OpenPmd, H5md, NetCdf, LammpsDump };

InputFormat formatOfHdf5(hid_t file) {
  if (hdf5::exists(file, "/ds/blocks"))
    return InputFormat::Hdf5;
  if (H5Aexists(file, "openPMD") > 0 && H5Aexists(file, "basePath") > 0)
    return InputFormat::OpenPmd;
  if (hdf5::exists(file, "/h5md"))
    return InputFormat::H5md;
  // The library has written the first since version 4.4.1, and
  // `ds convert` writes the second.
  bool isNetCdf =
      H5Aexists(file, "_NCProperties") > 0 ||
      (H5Aexists(file, "ds_source") > 0 && !hdf5::exists(file, "/VTKHDF")) ||
      std::ranges::any_of(hdf5::listLinks(file, "/"), [&](const auto &name) {
        return H5Aexists_by_name(file, name.c_str(), "_Netcdf4Dimid",
                                 H5P_DEFAULT) > 0;
      });
  return isNetCdf ? InputFormat::NetCdf : InputFormat::Hdf5;
}

InputFormat formatOf(const Path &path) {
  if (Expected<Handle> file = hdf5::openFile(path))
    return formatOfHdf5(*file);
  std::string magic(4, '\0');
  std::ifstream(path).read(magic.data(), std::ssize(magic));
  if (magic == "CDF\1" || magic == "CDF\2" || magic == "CDF\5")
    return InputFormat::NetCdf;
  return isLammpsDump(path) ? InputFormat::LammpsDump : InputFormat::Hdf5;
}

/// Absent if the file is to be read as plain HDF5.
std::optional<ImportedSteps> importByFormat(const Path &path,
                                            const InputOptions &options,
                                            std::vector<std::string> &notes) {
  InputFormat format = formatOf(path);
  if (format == InputFormat::NetCdf)
    return importNetCdf(path, options);
  if (format == InputFormat::LammpsDump)
    return importLammpsDump(path, notes);
  Expected<Handle> file =
      format == InputFormat::Hdf5 ? Error{} : hdf5::openFile(path);
  if (!file || (!options.group.empty() &&
                hdf5::exists(*file, (Path("/") / options.group).native())))
    return std::nullopt;
  ImportedSteps steps =
      format == InputFormat::OpenPmd ? importOpenPmd(*file) : importH5md(*file);
  if (std::optional<std::string> failure = hdf5::takeFailure())
    return Error{*failure};
  return steps;
}

/// A code may go back in time, or write one step twice.
void makeStepsRise(std::vector<InputFile> &steps,
                   std::vector<std::string> &notes) {
  int64_t last = -1;
  bool isNoted = false;
  for (InputFile &each : steps) {
    if (!each.step)
      continue;
    if (*each.step <= last && !std::exchange(isNoted, true))
      notes.push_back("step " + std::to_string(*each.step) +
                      " does not follow those before it, so it becomes step " +
                      std::to_string(last + 1) +
                      "; any more such are treated alike");
    each.step = last = std::max(*each.step, last + 1);
  }
}

Status finishImport(const Path &path, InputFile &step) {
  step.path = path;
  step.isImported = true;
  std::ranges::sort(step.fields, {}, [](const InputField &each) {
    return std::string_view(each.field.name);
  });
  auto twin =
      std::ranges::adjacent_find(step.fields, {}, [](const InputField &each) {
        return std::string_view(each.field.name);
      });
  if (twin != step.fields.end())
    return Error{"two of its fields would be " + quote(twin->field.name)};
  for (const InputField &each : step.fields)
    if (Status named = checkFieldName(each.field.name); !named)
      return named;
  step.blocks = {{0, 0, step.records(), step.records()}};
  return checkGroups(step);
}

/// "%T", or "%06T", stands for a number.
bool matchesPattern(std::string_view name, std::string_view pattern) {
  size_t mark = pattern.find('%');
  size_t end = pattern.find_first_not_of("0123456789", mark + 1);
  if (mark == std::string_view::npos || end == std::string_view::npos ||
      pattern[end] != 'T')
    return false;
  std::string_view before = pattern.substr(0, mark),
                   after = pattern.substr(end + 1);
  return name.size() > before.size() + after.size() &&
         name.starts_with(before) && name.ends_with(after) &&
         std::all_of(name.begin() + before.size(), name.end() - after.size(),
                     [](char c) { return c >= '0' && c <= '9'; });
}

} // namespace

InputField importedField(Field field, Shape shape,
                         std::optional<std::string> recordsOf) {
  if (recordsOf && shape.size() == 2) {
    field.components = uint32_t(shape[1]);
    shape.pop_back();
  }
  InputField made{{.field = std::move(field),
                   .kind = recordsOf ? FieldKind::Records : FieldKind::Grid,
                   .shape = std::move(shape),
                   .group = std::move(recordsOf)}};
  if (ownedCells(wholeOf(made.shape)) > 0)
    made.patches = {{0, wholeOf(made.shape)}};
  return made;
}

Expected<bool> importDataset(hid_t file, const std::string &path,
                             const std::string &name,
                             std::optional<std::string> recordsOf,
                             InputFile &step, std::optional<int64_t> frame) {
  Handle dataset(H5Dopen2(file, path.c_str(), H5P_DEFAULT));
  std::vector<uint64_t> extents = hdf5::shapeOf(Handle(H5Dget_space(dataset)));
  Shape shape(extents.begin() + (frame && !extents.empty()), extents.end());
  std::optional<ScalarType> type =
      hdf5::scalarTypeOf(Handle(H5Dget_type(dataset)));
  if (!type || shape.empty() || shape.size() > (recordsOf ? 2 : maxDims) ||
      (recordsOf && shape.size() == 2 &&
       (shape[1] == 0 || shape[1] > UINT32_MAX))) {
    step.skipped.push_back(quote(name) + " is not " +
                           (recordsOf ? "numbers for each particle"
                                      : "a grid of real numbers or integers"));
    return false;
  }
  if (Status readable = checkFilters(dataset, name); !readable)
    return readable.error();
  InputField &field = step.fields.emplace_back(
      importedField({name, *type}, std::move(shape), std::move(recordsOf)));
  field.dataset = path;
  field.frame = frame;
  return true;
}

Expected<std::vector<InputFile>>
importSteps(const Path &path, const InputOptions &options,
            std::vector<std::string> &warnings) {
  std::vector<std::string> notes;
  std::optional<ImportedSteps> steps = importByFormat(path, options, notes);
  if (!steps) {
    Expected<InputFile> file = InputFile::open(path, options);
    if (!file)
      return Error{
          file.error().message +
          (access(path.c_str(), R_OK) == 0 && !hdf5::openFile(path)
               ? "; nor is it netCDF-3, or a LAMMPS dump as text or gzip"
               : "")};
    if (file->fields.empty() && file->run.empty())
      return hdf5::unreadable(path, describeGroups(path, options.group));
    return std::vector{std::move(*file)};
  }
  if (!*steps)
    return hdf5::unreadable(path, steps->error().message);
  for (InputFile &step : **steps)
    if (Status finished = finishImport(path, step); !finished)
      return hdf5::unreadable(path, finished.error().message);
  makeStepsRise(**steps, notes);
  if ((*steps)->empty() && notes.empty())
    notes.emplace_back("there are no steps");
  for (const std::string &note : notes)
    warnings.push_back("in " + quote(path.native()) + ", " + note);
  return std::move(*steps);
}

Expected<InputFile> importSample(const Path &path) {
  std::vector<Path> files = findForeignFiles(path);
  if (files.empty())
    files = {path};
  std::vector<std::string> warnings;
  ImportedSteps steps = std::vector<InputFile>();
  for (; steps && steps->empty() && !files.empty(); files.pop_back())
    steps = importSteps(files.back(), {}, warnings);
  if (!steps || steps->empty())
    return steps ? Error{warnings.front()} : steps.error();
  auto full = std::find_if(steps->rbegin(), steps->rend(), [](auto &step) {
    return std::ranges::any_of(step.fields, &InputField::ownedCells);
  });
  return std::move(full == steps->rend() ? steps->back() : *full);
}

std::vector<Path> findForeignFiles(const Path &folderOrPattern) {
  std::error_code ignored;
  Path whole = absolutePath(folderOrPattern);
  bool isFolder = is_directory(whole, ignored);
  if (!isFolder && exists(whole, ignored))
    return {};
  std::vector<Path> files = listFolder(isFolder ? whole : whole.parent_path());
  std::erase_if(files, [&](const Path &file) {
    std::string name = file.filename();
    return isFolder
               ? name.starts_with('.') || !is_regular_file(file, ignored) ||
                     formatOf(file) == InputFormat::Hdf5
               : !matchesPattern(name, whole.filename().native());
  });
  std::ranges::sort(files, [](const Path &a, const Path &b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return files;
}

} // namespace ds
