// Checks operators, and shows what the compiler makes of them.
#include "abi/AttributeInput.h"
#include "abi/Image.h"
#include "compiler/Compiler.h"
#include "compiler/Inspect.h"
#include "compiler/frontend/Binder.h"
#include "compiler/frontend/Frontend.h"
#include "runtime/config/Operators.h"
#include "runtime/jit/Kernel.h"
#include "runtime/store/import/Import.h"
#include "runtime/store/read/StepReader.h"
#include "runtime/support/Text.h"
#include "runtime/support/Warnings.h"
#include "tools/ReductionOptions.h"

#include <CLI/CLI.hpp>

#include <cstring>
#include <unistd.h>

namespace ds {
namespace {

const std::map<std::string, EmitStage> stages = {{"ds", EmitStage::Dialect},
                                                 {"vector", EmitStage::Vector},
                                                 {"llvm", EmitStage::Llvm},
                                                 {"asm", EmitStage::Assembly},
                                                 {"obj", EmitStage::Object}};

struct Options {
  std::vector<std::string> operators, assignments, bindings;
  std::string emit, cpu, triple, against, group, output;
  std::optional<Pattern> pattern;
  ReductionOptions reduction;
  bool explain = false;
  bool listStandard = false;
};

/// A standard operator's first line says what it does.
Expected<std::string> listStandard() {
  std::string text;
  for (const std::string &name : standardOperators()) {
    auto source = loadOperators({{"std:" + name}}, {});
    if (!source)
      return source.error();
    auto op = parseOperator(source->front());
    if (!op)
      return op.error();
    const std::string &code = source->front().file.text;
    text += "std:" + name + "\n  " + code.substr(3, code.find('\n') - 3) + "\n";
    for (const auto &[label, variables] : {std::pair{"input", &(*op)->inputs},
                                           {"attr", &(*op)->attributes},
                                           {"output", &(*op)->outputs},
                                           {"param", &(*op)->params}}) {
      std::vector<std::string> declared;
      for (const Variable *variable : *variables)
        declared.push_back(describe((*op)->fieldOf(*variable)));
      if (!declared.empty())
        text += std::string("  ") + label + ": " + join(declared) + "\n";
    }
  }
  return text;
}

Expected<ServiceProgram> loadProgram(const Options &options) {
  std::vector<OperatorReference> references;
  for (const std::string &spelling : options.operators)
    references.push_back({spelling});
  auto sources = loadOperators(references, {});
  if (!sources)
    return sources.error();
  ServiceProgram program{sources->back().name, *sources};
  program.group = options.group;
  Expected<Reduction> reduction = options.reduction.parse();
  if (!reduction)
    return reduction.error();
  program.reduction = *reduction;
  for (const std::string &text : options.bindings) {
    size_t equals = text.find('=');
    if (equals == std::string::npos || equals + 1 == text.size())
      return Error{"expected INPUT=FIELD after --bind, not " + quote(text)};
    program.bindings.push_back(
        {text.substr(0, equals),
         CLI::detail::split(text.substr(equals + 1), ',')});
  }
  return program;
}

/// Checks each file by itself, which is all that a pull policy allows. Returns
/// their syntax trees.
Expected<std::string> checkEach(const ServiceProgram &program) {
  std::string trees;
  std::vector<std::string> errors;
  for (const OperatorSource &source : program.operators) {
    std::vector<SourceFile> includes;
    auto op = parseOperator(source, {&includes});
    if (!op)
      errors.push_back(op.error().message);
    else if (!(*op)->warnings.empty())
      printDiagnostic((*op)->warnings);
    trees += op ? dump(**op) : "";
  }
  if (!errors.empty())
    return Error{join(errors, "\n"), true};
  return trees;
}

Expected<Layout> readLayout(const std::string &path,
                            const ServiceProgram &program) {
  Expected<InputFile> file = importSample(path);
  Expected<StepReader> reader = file ? StepReader::open(*file) : file.error();
  if (!reader)
    return reader.error();
  Layout layout =
      reader->page(file->blocks.empty() ? 0 : file->blocks[0].rank).layout();
  Expected<BoundService> service = bindService(program, layout);
  if (!service)
    return service.error();
  for (const BoundOperator &bound : service->chain) {
    // Its one attribute comes from the reduction.
    if (bound.scatter)
      continue;
    for (const Variable *attribute : bound.op->attributes) {
      auto fits = readAttributeInput(bound.op->fieldOf(*attribute),
                                     file->attributes, service->group);
      if (!fits)
        return errorAt(bound.op->sources.origin(attribute->location),
                       fits.error().message);
    }
  }
  return layout;
}

Expected<KernelRequest> makeRequest(const Options &options,
                                    const ServiceProgram &program) {
  Expected<CheckedProgram> checked = checkProgram(program);
  if (!checked)
    return checked.error();
  KernelRequest request{{checked->program}, {}, hostTarget()};
  if (!options.triple.empty())
    request.target = {options.triple, "generic"};
  if (!options.cpu.empty())
    request.target = {request.target.triple, options.cpu};
  if (options.pattern)
    request.tunings = {{*options.pattern}};
  // With no records to survey, tiles are ruled out by their first fields.
  if (options.pattern == Pattern::Clustered)
    request.tunings[0].sieve = {{0}, {1}, {2}};
  for (const std::string &text : options.assignments) {
    Expected<ParamAssignment> assignment = parseParamAssignment(text);
    if (!assignment)
      return assignment.error();
    if (Status assigned = assign(checked->params, *assignment); !assigned)
      return assigned.error();
    request.foldedParams = {checked->params};
  }
  Expected<BoundService> service = parseService(checked->program);
  if (!service)
    return service.error();
  Expected<Layout> layout = options.against.empty()
                                ? declaredLayout(*service)
                                : readLayout(options.against, checked->program);
  if (!layout)
    return layout.error();
  request.layout = *layout;
  return request;
}

Expected<std::string> produce(const Options &options) {
  if (options.listStandard)
    return listStandard();
  Expected<ServiceProgram> program = loadProgram(options);
  if (!program)
    return program.error();
  Expected<std::string> trees = checkEach(*program);
  if (!trees || options.emit == "ast")
    return trees;
  if (options.emit.empty() && !options.explain && options.against.empty() &&
      options.cpu.empty() && options.triple.empty() &&
      options.assignments.empty() && options.bindings.empty() &&
      options.reduction.empty())
    return std::string();

  Expected<KernelRequest> request = makeRequest(options, *program);
  if (!request)
    return request.error();
  if (options.explain)
    return explainKernel(*request);
  if (!options.emit.empty())
    return emitKernel(*request, stages.at(options.emit));
  Expected<std::string> bound = emitKernel(*request, EmitStage::Dialect);
  return bound ? std::string() : bound;
}

Status run(const Options &options) {
  if (options.emit == "obj" && options.output.empty() && isatty(STDOUT_FILENO))
    return Error{"an object file is not for a terminal; name a file with -o"};
  Expected<std::string> text = produce(options);
  if (!text)
    return text.error();
  std::ofstream file;
  if (!options.output.empty())
    file.open(options.output, std::ios::binary);
  if (!((options.output.empty() ? std::cout : file) << *text << std::flush))
    return Error{
        "cannot write " +
        (options.output.empty() ? "the output" : quote(options.output)) + ": " +
        std::strerror(errno)};
  return {};
}

} // namespace
} // namespace ds

int main(int argc, char **argv) {
  ds::Options options;
  CLI::App app("Checks operators, and shows what the compiler makes of them.",
               "dsc");
  app.footer(
      "Examples:\n  dsc hot.ds --against out/atoms/step-00000100.h5\n"
      "  dsc std:box hot.ds --explain\n  dsc hot.ds --emit=asm --cpu znver3");
  CLI::Option *operators =
      app.add_option("OPERATOR", options.operators,
                     "A .ds file or std:NAME; several make a chain");
  CLI::Option *emit =
      app.add_option("--emit", options.emit, "Print the kernel at this stage")
          ->check(CLI::IsMember({"ast", "ds", "vector", "llvm", "asm", "obj"}));
  app.add_flag("--explain", options.explain,
               "Say what is read, fused, vectorized and checked")
      ->excludes(emit);
  CLI::Option *against =
      app.add_option("--against", options.against,
                     "Bind the inputs to this HDF5 file's fields")
          ->type_name("FILE.h5");
  app.add_option("--group", options.group,
                 "Take only this group of a step file")
      ->type_name("NAME")
      ->needs(against);
  app.add_option("--bind", options.bindings, "Read an input from other fields")
      ->type_name("INPUT=FIELD[,FIELD...]")
      ->allow_extra_args(false);
  app.add_option("-D", options.assignments,
                 "Give a param a TOML value, and fold params into the code")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  options.reduction.addTo(app);
  app.add_option("--cpu", options.cpu,
                 "Compile for this processor, such as x86-64, haswell or sm_90")
      ->type_name("NAME");
  app.add_option("--triple", options.triple,
                 "Compile for this system, such as aarch64-linux-gnu or "
                 "nvptx64-nvidia-cuda")
      ->type_name("NAME");
  std::map<std::string, ds::Pattern> patterns = {
      {"sparse", ds::Pattern::Sparse},
      {"dense", ds::Pattern::Dense},
      {"clustered", ds::Pattern::Clustered}};
  app.add_option_function<std::string>(
         "--pattern",
         [&](const std::string &name) { options.pattern = patterns[name]; },
         "Tune the code for how the kept records lie")
      ->check(CLI::IsMember(patterns));
  app.add_option("-o,--output", options.output, "Write to this file")
      ->type_name("FILE");
  app.add_flag("--list-std", options.listStandard,
               "Describe the standard operators")
      ->excludes(operators);
  app.set_version_flag("--version", "dsc " DS_VERSION);
  try {
    app.parse(argc, argv);
    if (options.operators.empty() && !options.listStandard)
      throw CLI::RequiredError("OPERATOR");
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  ds::Status status = ds::run(options);
  if (!status)
    ds::printDiagnostic(status.error().render("dsc"));
  return status ? 0 : 1;
}
