#include "runtime/store/export/Convert.h"

#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/export/FieldCopy.h"
#include "runtime/store/export/Formats.h"
#include "runtime/store/export/VtkHdf.h"
#include "runtime/store/series/Series.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace ds {
namespace {

using hdf5::Handle;
using Warnings = std::vector<std::string>;

/// A root attribute that says what a file was made from.
constexpr const char *sourceAttribute = "ds_source";
constexpr std::string_view incompleteMark = ", incomplete";

Path targetOf(const ConvertRequest &request, const StepFileName &name) {
  Path path = OutputFolder{request.output}.stepFile(name.service, name.step);
  if (request.format != ForeignFormat::OpenPmd)
    return path.replace_extension(
        request.format == ForeignFormat::VtkHdf ? ".vtkhdf" : ".nc");
  std::string file(openPmdPattern), stem = path.stem();
  return path.replace_filename(
      file.replace(file.find("%T"), 2, stem.substr(stem.find('-') + 1)));
}

/// Empty if the file is not one that this command wrote.
std::string recordedSource(const Path &path) {
  Expected<Handle> file = hdf5::openFile(path);
  if (!file || H5Aexists(*file, sourceAttribute) <= 0)
    return "";
  Handle attribute(H5Aopen(*file, sourceAttribute, H5P_DEFAULT));
  Handle type(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0)
    return "";
  std::string text(H5Aget_storage_size(attribute), '\0');
  H5Aread(attribute, type, text.data());
  return text;
}

Expected<Warnings> writeFormat(const ConvertRequest &request,
                               const StepFileName &name, const InputFile &input,
                               FieldSource stepFile, hid_t target) {
  std::vector<Attribute> attributes = input.attributes.all();
  std::erase_if(attributes, [](const Attribute &attribute) {
    return attribute.name == sourceAttribute;
  });
  StepContents step{stepFile,
                    name.step,
                    {},
                    Attributes(std::move(attributes)),
                    request.positionFields,
                    input.complete};
  for (const InputField &field : input.fields)
    step.fields.push_back(&field);
  Expected<Quantities> quantities = Quantities::of(step);
  if (!quantities)
    return quantities.error();
  if (!quantities->unplaced.empty())
    return quantities->unplaced[0];
  if (request.format == ForeignFormat::VtkHdf)
    return writeVtkHdf(step, *quantities, target);
  if (request.format == ForeignFormat::OpenPmd)
    return writeOpenPmd(step, *quantities, name.service, target);
  writeNetCdf(step, *quantities, target);
  return Warnings();
}

/// Has `fill` write a new HDF5 file, which then takes the name `path`.
Status writeAtomically(const Path &path,
                       const std::function<Status(hid_t)> &fill) {
  if (Status made = makeFolders(path.parent_path()); !made)
    return made;
  // If this is cut short, the next attempt writes over it.
  Path draft = path.parent_path() / (".draft-" + path.filename().native());
  // netCDF lists variables and attributes in their order of creation.
  Handle properties = hdf5::timeless(H5P_FILE_CREATE);
  constexpr unsigned ordered = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;
  H5Pset_link_creation_order(properties, ordered);
  H5Pset_attr_creation_order(properties, ordered);
  Status written;
  if (Handle file(H5Fcreate(draft.c_str(), H5F_ACC_TRUNC, properties,
                            hdf5::fileAccess()));
      file.valid())
    written = fill(file);
  if (std::optional<std::string> failure = hdf5::takeFailure())
    written = Error{*failure};
  if (written)
    written = syncPath(draft);
  if (written && rename(draft.c_str(), path.c_str()) != 0)
    written = systemError("write", path);
  if (!written)
    unlink(draft.c_str());
  return written;
}

Status convertStep(const ConvertRequest &request, const StepFileName &name,
                   ConvertResult &result) {
  Path from = request.input.stepFile(name.service, name.step);
  Path to = targetOf(request, name);
  Expected<InputFile> input = InputFile::open(from);
  if (!input)
    return input.error();
  if (input->run.empty())
    return Error{quote(from.native()) + " is not a step file of ours; " +
                 "`ds apply` makes one of any HDF5 file"};
  std::string source = name.service + ", step " + std::to_string(name.step) +
                       ", run " + input->run;
  if (!request.positionFields.empty())
    source += ", positions in " + join(request.positionFields);
  if (access(to.c_str(), F_OK) == 0) {
    std::string old = recordedSource(to);
    if (old == source) {
      ++result.alreadyDone;
      return {};
    }
    if (old != source + std::string(incompleteMark))
      return Error{quote(to.native()) +
                   " was made from something else, and is not replaced; move "
                   "it away, or write to another folder"};
  }

  Expected<Handle> stepFile = openStep(from);
  Expected<StepReader> reader =
      stepFile ? StepReader::open(*input) : stepFile.error();
  if (!reader)
    return reader.error();
  Warnings warnings;
  Status written = writeAtomically(to, [&](hid_t target) -> Status {
    writeLabel(target, sourceAttribute,
               source + std::string(input->complete ? "" : incompleteMark));
    Expected<Warnings> filled =
        writeFormat(request, name, *input, {*stepFile, &*reader}, target);
    if (!filled)
      return filled.error();
    warnings = std::move(*filled);
    return {};
  });
  if (!written)
    return Error{"cannot convert " + quote(from.native()) + ": " +
                 written.error().message};
  ++result.written;
  if (!input->complete)
    warnings.push_back("step " + std::to_string(name.step) + " is incomplete");
  for (const std::string &warning : warnings)
    if (std::string line = "in " + quote(name.service) + ", " + warning;
        std::ranges::count(result.warnings, line) == 0)
      result.warnings.push_back(line);
  return {};
}

Expected<std::vector<StepFileName>> chooseSteps(const ConvertRequest &request) {
  Expected<std::vector<StepFileName>> names = findStepFiles(request.input);
  if (!names || request.service.empty())
    return names;
  std::vector<std::string> services;
  for (const StepFileName &name : *names)
    if (services.empty() || services.back() != name.service)
      services.push_back(name.service);
  std::erase_if(*names, [&](const StepFileName &name) {
    return name.service != request.service;
  });
  if (names->empty())
    return Error{quote(request.input.root.native()) + " has no step of " +
                 quote(request.service) +
                 didYouMean(request.service, services)};
  return names;
}

} // namespace

Expected<ConvertResult> convertFolder(const ConvertRequest &request) {
  Expected<std::vector<StepFileName>> names = chooseSteps(request);
  if (!names)
    return names.error();
  if (Status made = makeFolders(request.output); !made)
    return made.error();
  FileDescriptor lock(open(request.output.c_str(), O_RDONLY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return Error{"another `ds convert` is writing to " +
                 quote(request.output.native()) + "; it runs as one process"};
  std::vector<uint64_t> ends = {0};
  for (const auto &[service, step] : *names) {
    std::error_code gone;
    uint64_t sizeBytes =
        std::filesystem::file_size(request.input.stepFile(service, step), gone);
    ends.push_back(ends.back() + (gone ? 0 : sizeBytes));
  }

  ConvertResult result;
  if (!request.input.allLogs().empty())
    result.warnings.emplace_back("blocks in logs are not converted; `ds "
                                 "recover` makes step files of them");
  for (size_t i = 0; i < names->size(); ++i) {
    const StepFileName &name = (*names)[i];
    // A running job's keep_last may have retired it.
    if (Status converted = convertStep(request, name, result);
        !converted && std::ranges::binary_search(
                          storedSteps(request.input, name.service), name.step))
      result.failures.push_back(converted.error());
    if (request.onProgress)
      request.onProgress(ends[i + 1], ends.back());
  }
  return result;
}

} // namespace ds
