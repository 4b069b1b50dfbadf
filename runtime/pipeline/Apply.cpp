#include "runtime/pipeline/Apply.h"

#include "runtime/format/Report.h"
#include "runtime/format/Text.h"
#include "runtime/pipeline/ServiceRunner.h"
#include "runtime/pipeline/Services.h"
#include "runtime/store/FolderLock.h"
#include "runtime/store/InputFile.h"

#include <algorithm>

namespace ds {
namespace {

Expected<ServiceRef> loadService(ServiceConfig wanted,
                                 CompileWorker &compiler) {
  if (wanted.name.empty()) {
    auto operators = loadOperators(wanted.operators, {});
    if (!operators)
      return operators.error();
    wanted.name = operators->back().name;
  }
  if (Status named = checkName("service", wanted.name); !named)
    return named.error();
  Expected<note::RunBegan> checked =
      checkServices({.services = {wanted}}, compiler);
  if (!checked)
    return checked.error();
  return {std::make_shared<Service>(std::move(checked->services.front()))};
}

Expected<std::map<int64_t, InputFile>>
openSteps(const std::vector<Path> &paths) {
  std::map<int64_t, InputFile> steps;
  std::set<std::string> warned;
  for (const Path &path : paths) {
    Expected<InputFile> file = InputFile::open(path);
    if (!file)
      return file.error();
    for (const std::string &why : file->skipped)
      if (warned.insert(why).second)
        warn("in " + quote(path.native()) + ", " + why + ", and is left out");
    int64_t step = file->step.value_or(std::ssize(steps));
    if (steps.contains(step))
      return Error{quote(steps[step].path.native()) + " and " +
                   quote(path.native()) + " are both step " +
                   std::to_string(step)};
    steps[step] = std::move(*file);
  }
  return steps;
}

/// Checks that the service can read each different set of fields.
Status checkBinding(const ServiceRef &service,
                    const std::map<int64_t, InputFile> &steps,
                    CompileWorker &compiler) {
  std::vector<std::vector<Field>> checked;
  for (const auto &[step, file] : steps) {
    // One of our own files has no datasets if no rank put any.
    if (std::ranges::count(checked, file.fields) ||
        (file.fields.empty() && !file.run.empty()))
      continue;
    checked.push_back(file.fields);
    FusedKernel kernel =
        compiler.fuse({service}, packedLayout(file.fields), hostTarget());
    if (kernel.failures.empty())
      continue;
    std::string text = kernel.failures.begin()->second.render("ds");
    return Error{text + (text.ends_with('\n') ? "" : "\n") +
                     "ds: note: the input is " + quote(file.path.native()),
                 /*located=*/true};
  }
  return {};
}

Expected<Block> readBlock(const InputFile &file, int64_t step,
                          const RecordRange &range) {
  Part raw{.fields = file.fields,
           .count = file.fields.empty() ? 0 : range.count};
  Expected<std::vector<std::byte *>> columns = allocateColumns(raw, raw.count);
  if (!columns)
    return columns.error();
  if (Status read = file.read(range, *columns); !read)
    return read.error();
  return Block{.stream = file.path,
               .step = step,
               .rank = range.rank,
               .seen = raw.count,
               .inputBytes = raw.sizeBytes(),
               .attributes = file.attributes,
               .parts = {raw}};
}

Status filterStep(const InputFile &file, ServiceStep &step,
                  ServiceRunner &runner) {
  for (const RecordRange &range : file.blocks) {
    Expected<Block> raw = readBlock(file, step.step, range);
    if (!raw)
      return raw.error();
    Block block = runner.apply(std::move(*raw), {{step.service, step.params}});
    std::erase_if(block.parts, std::mem_fn(&Part::isRaw));
    step.add(range.rank, std::make_shared<Block>(std::move(block)));
  }
  std::ranges::copy(file.missingRanks, std::back_inserter(step.missingRanks));
  std::ranges::sort(step.missingRanks);
  return {};
}

} // namespace

Expected<std::vector<note::Published>>
applyToFiles(const ApplyRequest &request) {
  CompileWorker compiler;
  Expected<ServiceRef> service = loadService(request.service, compiler);
  if (!service)
    return service.error();
  Expected<std::map<int64_t, InputFile>> steps = openSteps(request.inputs);
  if (!steps)
    return steps.error();
  if (Status binds = checkBinding(*service, *steps, compiler); !binds)
    return binds.error();

  OutputFolder output{request.output};
  Expected<FileDescriptor> lock = lockOutputFolder(output);
  if (!lock)
    return lock.error();
  for (const auto &[step, file] : *steps)
    if (Status free =
            checkReplaceable(output.stepFile((*service)->key.name, step));
        !free)
      return free.error();

  ServiceRunner runner(compiler, output, "apply");
  ParamSet params = (*service)->params;
  std::vector<note::Published> written;
  for (const auto &[number, file] : *steps) {
    ServiceStep step{*service, number, params};
    if (Status filtered = filterStep(file, step, runner); !filtered)
      return filtered.error();
    if ((*service)->specializes)
      params = runner.specialize(step, params);
    written.push_back(runner.publish(step).value_or(
        note::Published{(*service)->key, number}));
  }
  return written;
}

} // namespace ds
