#include "runtime/store/export/Convert.h"

#include "runtime/store/catalog/Catalog.h"
#include "runtime/store/export/FieldCopy.h"
#include "runtime/store/export/Formats.h"
#include "runtime/store/export/SeriesFormats.h"
#include "runtime/store/export/Stack.h"
#include "runtime/store/export/VtkHdf.h"
#include "runtime/store/read/InputAttributes.h"
#include "runtime/store/series/Series.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace ds {
namespace {

using hdf5::Handle;

/// A root attribute that says what a file was made from.
constexpr const char *sourceAttribute = "ds_source";
constexpr std::string_view incompleteMark = ", incomplete";

/// A format that has a file for each step and no other form.
class SingleStep final : public SeriesSink {
public:
  SingleStep(ForeignFormat format, std::string service, hid_t target)
      : format(format), service(std::move(service)), target(target) {}

  Status add(const StepContents &step, const Quantities &quantities) override {
    if (format == ForeignFormat::VtkHdf)
      warnings = writeVtkHdf(step, quantities, target);
    else if (format == ForeignFormat::OpenPmd)
      warnings = writeOpenPmd(step, quantities, service, target);
    else
      writeNetCdf(step, quantities, target);
    return {};
  }

private:
  const ForeignFormat format;
  const std::string service;
  const hid_t target;
};

/// Makes one file, of one step or of a series.
class Conversion {
public:
  Conversion(const ConvertRequest &request, std::span<const StepFileName> names,
             std::function<void()> onStep)
      : request(request), service(names[0].service), names(names),
        onStep(std::move(onStep)), path(targetPath()) {}

  Status run(ConvertResult &result) {
    std::string old = recordedSource();
    bool mayReplace = access(path.c_str(), F_OK) != 0;
    for (const StepFileName &name : names) {
      if (Status noted = note(name.step); !noted)
        return noted;
      mayReplace |=
          old == source || old == source + std::string(incompleteMark);
    }
    if (!mayReplace)
      return Error{quote(path.native()) +
                   " was made from something else, and is not replaced; move "
                   "it away, or write to another folder"};
    if (old == source) {
      result.alreadyDone += names.size();
      return {};
    }
    if (!isComplete)
      source += incompleteMark;
    if (Status written = write(); !written)
      return written;
    result.written += names.size();
    for (const std::string &warning : warnings)
      if (std::string line = "in " + quote(service) + ", " + warning;
          std::ranges::count(result.warnings, line) == 0)
        result.warnings.push_back(line);
    return {};
  }

private:
  bool isText() const { return request.format == ForeignFormat::LammpsDump; }
  Path beside(const std::string &prefix) const {
    return path.parent_path() / (prefix + path.filename().native());
  }

  Path targetPath() const {
    constexpr std::array extensions = {".vtkhdf", ".h5", ".nc", ".h5md",
                                       ".dump"};
    const char *extension = extensions[size_t(request.format)];
    if (request.makesSeries)
      return request.output / (service + extension);
    Path file = OutputFolder{request.output}.stepFile(service, names[0].step);
    if (request.format != ForeignFormat::OpenPmd)
      return file.replace_extension(extension);
    std::string name(openPmdPattern), stem = file.stem();
    return file.replace_filename(
        name.replace(name.find("%T"), 2, stem.substr(stem.find('-') + 1)));
  }

  /// Empty if the file is not one that this command wrote.
  std::string recordedSource() const {
    if (isText()) {
      auto text = access(path.c_str(), F_OK) == 0
                      ? readFile(beside(".source-"), maxAttributeBytes)
                      : Error{};
      return text ? *text : "";
    }
    Expected<Handle> file = hdf5::openFile(path);
    auto found = file && H5Aexists(*file, sourceAttribute) > 0
                     ? readAttribute(*file, sourceAttribute)
                     : std::nullopt;
    return std::string(found ? found->text() : "");
  }

  /// Makes `source` that of the steps up to this one.
  Status note(int64_t step) {
    Expected<InputFile> input =
        InputFile::open(request.input.stepFile(service, step));
    if (!input)
      return input.error();
    if (input->run.empty())
      return Error{quote(input->path.native()) +
                   " is not a step file of ours; " +
                   "`ds apply` makes one of any HDF5 file"};
    std::string own = "step " + std::to_string(step) + ", run " + input->run;
    allSoFar.add(asBytes(own));
    source = service + ", " +
             (request.makesSeries ? "series " + std::to_string(allSoFar.value())
                                  : own);
    if (!request.positionFields.empty())
      source += ", positions in " + join(request.positionFields);
    if (!input->complete)
      warnings.insert("step " + std::to_string(step) + " is incomplete");
    isComplete &= input->complete;
    return {};
  }

  /// If this is cut short, the next attempt writes over its draft.
  Status write() {
    Path draft = beside(".draft-"), scratch = beside(".scratch-");
    Status written = makeFolders(path.parent_path());
    if (written)
      written = writeDraft(draft, scratch);
    if (std::optional<std::string> failure = hdf5::takeFailure();
        failure && written)
      written = Error{"cannot write " + quote(path.native()) + ": " + *failure};
    if (written)
      written = syncPath(draft);
    if (written && rename(draft.c_str(), path.c_str()) != 0)
      written = systemError("write", path);
    if (ByteSpan text = asBytes(source); written && isText())
      written = writeWhole(beside(".source-"), {&text, 1}, /*sync=*/false);
    unlink(draft.c_str());
    unlink(scratch.c_str());
    return written;
  }

  Status writeDraft(const Path &draft, const Path &scratch) {
    Handle target = isText() ? Handle() : createOrderedFile(draft);
    if (target.valid())
      writeLabel(target, sourceAttribute, source);
    std::unique_ptr<SeriesSink> sink = makeSink(target, draft, scratch);
    if (hdf5::takeFailure())
      return systemError("write", draft);
    for (const StepFileName &name : names) {
      Path from = request.input.stepFile(service, name.step);
      Status added = addStep(*sink, from, name.step);
      if (std::optional<std::string> failure = hdf5::takeFailure())
        added = Error{*failure};
      if (!added)
        return Error{"cannot convert " + quote(from.native()) + ": " +
                     added.error().message};
      onStep();
    }
    if (Status finished = sink->finish(); !finished)
      return Error{"cannot convert " + quote(service) + ": " +
                   finished.error().message};
    warnings.insert(sink->warnings.begin(), sink->warnings.end());
    return {};
  }

  std::unique_ptr<SeriesSink> makeSink(hid_t target, const Path &draft,
                                       const Path &scratch) const {
    if (isText())
      return makeLammpsDump(draft);
    if (request.format == ForeignFormat::H5md)
      return makeH5md(target);
    if (!request.makesSeries)
      return std::make_unique<SingleStep>(request.format, service, target);
    return request.format == ForeignFormat::NetCdf
               ? makeNetCdfSeries(target, scratch)
               : makeVtkHdfSeries(target, scratch);
  }

  Status addStep(SeriesSink &sink, const Path &from, int64_t number) const {
    Expected<InputFile> input = InputFile::open(from);
    Expected<StepReader> reader =
        input ? StepReader::open(*input) : input.error();
    if (!reader)
      return reader.error();
    std::vector<Attribute> attributes = input->attributes.all();
    std::erase_if(attributes, [](const Attribute &attribute) {
      return attribute.name == sourceAttribute;
    });
    StepContents step{{reader->handle(), &*reader},
                      number,
                      {},
                      Attributes(std::move(attributes)),
                      request.positionFields,
                      input->complete};
    for (const InputField &field : input->fields)
      step.fields.push_back(&field);
    Expected<Quantities> quantities = Quantities::of(step);
    if (!quantities)
      return quantities.error();
    if (!quantities->unplaced.empty())
      return quantities->unplaced[0];
    return sink.add(step, *quantities);
  }

  const ConvertRequest &request;
  const std::string service;
  const std::span<const StepFileName> names;
  const std::function<void()> onStep;
  const Path path;
  std::string source;
  RunningChecksum allSoFar;
  bool isComplete = true;
  std::set<std::string> warnings;
};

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
  if (request.makesSeries && request.format == ForeignFormat::OpenPmd)
    return Error{
        "openPMD's files are a series as they are, so leave out --series"};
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
  auto showProgress = [&](size_t steps) {
    if (request.onProgress)
      request.onProgress(ends[steps], ends.back());
  };
  for (size_t first = 0, end = 0; first < names->size(); first = end) {
    const StepFileName &name = (*names)[first];
    for (++end; request.makesSeries && end < names->size() &&
                (*names)[end].service == name.service;)
      ++end;
    Status converted =
        Conversion(request, std::span(*names).subspan(first, end - first),
                   [&, done = first]() mutable { showProgress(++done); })
            .run(result);
    // A running job's keep_last may have retired it.
    if (!converted &&
        (request.makesSeries ||
         std::ranges::binary_search(storedSteps(request.input, name.service),
                                    name.step)))
      result.failures.push_back(converted.error());
    showProgress(end);
  }
  return result;
}

} // namespace ds
