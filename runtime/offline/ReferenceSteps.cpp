#include "runtime/offline/ReferenceSteps.h"

#include "runtime/plan/Services.h"
#include "runtime/store/Provenance.h"
#include "runtime/store/series/Series.h"
#include "runtime/store/write/ReducedStep.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

Expected<std::vector<Path>> listStepFiles(const Path &like) {
  if (std::error_code ignored; !std::filesystem::is_directory(like, ignored))
    return std::vector{like};
  OutputFolder folder{like};
  std::vector<Path> files;
  for (int64_t step : storedSteps(folder, ""))
    files.push_back(folder.stepFile("", step));
  if (!files.empty())
    return files;
  std::vector<std::string> services;
  for (const Path &inner : listFolder(like))
    if (!storedSteps(folder, inner.filename()).empty())
      services.push_back(quote(inner.native()));
  return Error{"the folder " + quote(like.native()) + " has no step files" +
               (services.empty() ? ""
                                 : "; give --like a service's folder: " +
                                       join(services, " or "))};
}

/// Two runs that wrote to one folder may each have had a version 1, so versions
/// are told apart by all that they hold.
Bytes identityOf(Service service) {
  for (OperatorSource &source : service.program.operators)
    source.directory.clear();
  return encode(service);
}

Expected<ServiceRef> checkRecorded(Service draft, const Path &path,
                                   CompileWorker &compiler) {
  // The user saw these when the step was first made.
  std::string warnings;
  Expected<Service> service =
      checkService(std::move(draft), compiler, warnings);
  if (!service) {
    std::string text = service.error().render("ds");
    return Error{text + (text.ends_with('\n') ? "" : "\n") +
                     "ds: note: that is in the service recorded in " +
                     quote(path.native()),
                 /*located=*/true};
  }
  service->specializes = false;
  return {std::make_shared<Service>(std::move(*service))};
}

/// Empty if any step kept every field.
std::vector<std::string> fieldsKept(const ReferenceSteps &references) {
  std::set<std::string> fields;
  for (const auto &[step, reference] : references) {
    const auto &keep = reference.service->program.keep;
    if (!keep)
      return {};
    fields.insert(keep->begin(), keep->end());
  }
  return {fields.begin(), fields.end()};
}

std::string listSteps(const std::vector<int64_t> &steps) {
  return (steps.size() == 1 ? "step " : "steps ") + listNumbers(steps);
}

} // namespace

uint64_t ReferenceStep::fingerprint() const {
  return checksum(
      encode(std::vector{encode(params), encode(ranks), encode(missingRanks)}));
}

Expected<ReferenceSteps> readReferenceSteps(const Path &like,
                                            const ServiceConfig &settings,
                                            CompileWorker &compiler) {
  if (Status named = settings.name.empty()
                         ? Status()
                         : checkName("service", settings.name);
      !named)
    return named.error();
  Expected<std::vector<Path>> paths = listStepFiles(like);
  if (!paths)
    return paths.error();
  ReferenceSteps references;
  std::map<Bytes, ServiceRef> versions;
  for (const Path &path : *paths) {
    Expected<Service> draft = readServiceRecord(path);
    Expected<InputFile> file = draft ? InputFile::open(path) : draft.error();
    if (!file)
      return file.error();
    if (!file->step || references.contains(*file->step))
      return Error{quote(path.native()) +
                   " has no 'step' attribute, or that of another file"};
    if (holderOf(path) != path)
      return Error{quote(holderOf(path).native()) +
                   " does not record which ranks made its steps; run the "
                   "service with `ds apply -c`"};
    if (const Reduction &reduction = draft->program.reduction;
        reduction.window || reduction.track)
      return Error{quote(path.native()) +
                   " depends on other steps, through its " +
                   quote(reduction.track ? "track" : "window") +
                   "; run its service with -c instead"};
    draft->key.version = file->version;
    draft->compression = settings.compression;
    draft->codecs = settings.codecs;
    if (!settings.name.empty())
      draft->key.name = draft->program.name = settings.name;
    ServiceRef &service = versions[identityOf(*draft)];
    if (!service) {
      Expected<ServiceRef> checked =
          checkRecorded(std::move(*draft), path, compiler);
      if (!checked)
        return checked.error();
      service = *checked;
    }
    ReferenceStep &reference = references[*file->step];
    reference = {service, service->params, {}, file->missingRanks};
    if (Status read = file->readParams(reference.params); !read)
      return read.error();
    for (const RecordRange &block : file->blocks) {
      reference.ranks.push_back(block.rank);
      reference.seen += block.seen;
    }
    if (service->program.reduction)
      reference.ranks = readReducedRanks(path);
  }
  return references;
}

Expected<std::vector<InputStep>>
findInputsLike(const Path &like, const ReferenceSteps &references,
               InputRequest request, std::vector<std::string> &warnings) {
  request.preferredName = references.begin()->second.service->input;
  request.options.kept = fieldsKept(references);
  Expected<std::vector<InputStep>> inputs = findInputs(request, warnings);
  if (!inputs)
    return inputs;
  std::vector<InputStep> matched;
  std::vector<int64_t> onlyInput, onlyRecorded;
  for (InputStep &input : *inputs) {
    if (references.contains(input.step))
      matched.push_back(std::move(input));
    else
      onlyInput.push_back(input.step);
  }
  for (const auto &[step, reference] : references)
    if (!std::ranges::binary_search(matched, step, {}, &InputStep::step))
      onlyRecorded.push_back(step);
  std::string name = quote(like.native());
  if (matched.empty())
    return Error{"no step is in both: " + name + " has " +
                 listSteps(onlyRecorded) + ", and the inputs have " +
                 listSteps(onlyInput)};
  if (!onlyInput.empty())
    warnings.push_back("left out, since " + name +
                       " has none like them: " + listSteps(onlyInput));
  if (!onlyRecorded.empty())
    warnings.push_back("the inputs lack " + listSteps(onlyRecorded) + " of " +
                       name);
  return matched;
}

} // namespace ds
