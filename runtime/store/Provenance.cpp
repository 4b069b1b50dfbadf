#include "runtime/store/Provenance.h"

#include "runtime/config/Reductions.h"
#include "runtime/store/series/Series.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <map>

namespace ds {
namespace {

using hdf5::Handle;
using Texts = std::vector<std::string>;

/// Far above what the compiler takes.
constexpr uint64_t maxTextBytes = 64 << 20;

void writeText(hid_t parent, const std::string &name, std::string text) {
  // HDF5 has no string of length 0.
  text.resize(std::max<size_t>(text.size(), 1));
  hdf5::writeDataset(parent, name, hdf5::stringType(text.size()), {},
                     text.data());
}

/// It keeps the first thing that was wrong, and reads nothing in its place.
class RecordReader {
public:
  RecordReader(hid_t file, Path path) : file(file), path(std::move(path)) {}

  Expected<Service> read() {
    Service service;
    ServiceProgram &program = service.program;
    service.key.name = program.name = attribute("/ds/service", "name");
    note(checkName("service", program.name));
    service.input = attribute("/ds/service", "input");
    for (const std::string &name : texts("/ds/service/operators"))
      program.operators.push_back(readOperator(name));
    if (has("/ds/service/bind"))
      for (const std::string &input : hdf5::listLinks(file, "/ds/service/bind"))
        program.bindings.push_back({input, texts("/ds/service/bind/" + input)});
    if (has("/ds/service/keep"))
      program.keep = texts("/ds/service/keep");
    service.storesSeries = has("/ds/service/store");
    if (has("/ds/service/group"))
      program.group = text("/ds/service/group");
    if (has("/ds/service/slice")) {
      if (Expected<Slice> slice = Slice::parse(text("/ds/service/slice")))
        program.slice = *slice;
      else
        note(slice.error());
    }
    if (has("/ds/service/reduction")) {
      if (Expected<Reduction> reduction =
              parseReduction(text("/ds/service/reduction")))
        program.reduction = *reduction;
      else
        note(reduction.error());
    }
    if (std::optional<std::string> failure = hdf5::takeFailure())
      note(Error{*failure});
    if (!status)
      return hdf5::unreadable(path, status.error().message);
    return service;
  }

private:
  OperatorSource readOperator(const std::string &name) {
    note(checkName("operator", name));
    std::string group = "/ds/operators/" + name;
    // No folder has the step file's path, so no include comes from the disk.
    OperatorSource source{
        name, {attribute(group, "file"), text(group + "/source")}, path};
    if (has(group + "/includes"))
      for (const std::string &included : texts(group + "/includes/paths"))
        source.includes.push_back(
            {included, text(group + "/includes/" +
                            std::to_string(source.includes.size()))});
    return source;
  }

  Texts texts(const std::string &name) {
    if (!has(name)) {
      note(Error{"it lacks " + name});
      return {};
    }
    Handle dataset(H5Dopen2(file, name.c_str(), H5P_DEFAULT));
    Handle type(H5Dget_type(dataset));
    uint64_t width = H5Tget_size(type);
    uint64_t count =
        H5Sget_simple_extent_npoints(Handle(H5Dget_space(dataset)));
    if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0 ||
        width == 0 || count > maxTextBytes / width) {
      note(Error{name + " is not text of a fixed length, within " +
                 formatBytes(maxTextBytes)});
      return {};
    }
    std::string padded(width * count, '\0');
    if (count > 0)
      hdf5::readDataset(dataset, type, padded.data());
    Texts found;
    for (uint64_t i = 0; i < count; ++i) {
      std::string &text = found.emplace_back(padded, i * width, width);
      text.resize(text.find_last_not_of('\0') + 1);
    }
    return found;
  }

  std::string text(const std::string &name) {
    Texts found = texts(name);
    if (found.size() == 1)
      return found.front();
    note(Error{name + " is not one string"});
    return "";
  }

  /// Empty if there is none.
  std::string attribute(const std::string &owner, const char *name) {
    if (!has(owner) ||
        H5Aexists_by_name(file, owner.c_str(), name, H5P_DEFAULT) <= 0)
      return "";
    Handle stored(
        H5Aopen_by_name(file, owner.c_str(), name, H5P_DEFAULT, H5P_DEFAULT));
    Handle type(H5Aget_type(stored));
    if (H5Tget_class(type) != H5T_STRING || H5Tis_variable_str(type) != 0 ||
        !hdf5::shapeOf(Handle(H5Aget_space(stored))).empty()) {
      note(Error{"the " + quote(name) + " of " + owner +
                 " is not one string of a fixed length"});
      return "";
    }
    std::string value(H5Tget_size(type), '\0');
    H5Aread(stored, type, value.data());
    return value;
  }

  bool has(const std::string &name) const { return hdf5::exists(file, name); }
  void note(const Status &outcome) {
    if (status)
      status = outcome;
  }

  hid_t file;
  Path path;
  Status status;
};

} // namespace

void writeServiceRecord(hid_t group, const Service &service) {
  const ServiceProgram &program = service.program;
  Handle record = hdf5::makeGroup(group, "service");
  // Labels are attributes, so that the datasets are the same by any route.
  hdf5::writeAttribute(record, "name", service.key.name);
  if (!service.input.empty())
    hdf5::writeAttribute(record, "input", service.input);
  Texts chain;
  for (const OperatorSource &source : program.operators)
    chain.push_back(source.name);
  hdf5::writeNames(record, "operators", chain);
  if (program.keep)
    hdf5::writeNames(record, "keep", *program.keep);
  if (!program.slice.ranges.empty())
    writeText(record, "slice", program.slice.spelling());
  if (!program.group.empty())
    writeText(record, "group", program.group);
  if (service.storesSeries)
    writeText(record, "store", "series");
  if (!program.reduction.isEmpty())
    writeText(record, "reduction", program.reduction.spelling());
  if (program.bindings.empty())
    return;
  // Of two for one input, the later holds.
  std::map<std::string, Texts> bindings;
  for (const Binding &binding : program.bindings)
    bindings[binding.input] = binding.fields;
  Handle bind = hdf5::makeGroup(record, "bind");
  for (const auto &[input, fields] : bindings)
    hdf5::writeNames(bind, input, fields);
}

void writeSources(hid_t group, const OperatorSource &source) {
  writeText(group, "source", source.file.text);
  hdf5::writeAttribute(group, "file",
                       Path(source.file.path).filename().native());
  if (source.includes.empty())
    return;
  Handle includes = hdf5::makeGroup(group, "includes");
  Texts paths;
  for (const SourceFile &included : source.includes) {
    writeText(includes, std::to_string(paths.size()), included.text);
    paths.push_back(included.path);
  }
  hdf5::writeNames(includes, "paths", paths);
}

Expected<Service> readServiceRecord(const Path &stepFile) {
  Expected<Handle> file = openStep(stepFile);
  if (!file)
    return file.error();
  if (!hdf5::exists(*file, "/ds/service"))
    return Error{
        quote(stepFile.native()) +
        " does not record the service that made it: it has no /ds/service"};
  if (hdf5::exists(*file, "/ds/stage"))
    return Error{
        quote(stepFile.native()) +
        " was not made by operators alone; /ds/stage says what made it"};
  return RecordReader(*file, stepFile).read();
}

} // namespace ds
