// The whole way from text to machine code, in order.
#include "compiler/Compiler.h"

#include "compiler/CodeGen.h"
#include "compiler/Explain.h"
#include "compiler/Inspect.h"
#include "compiler/device/DeviceCompiler.h"
#include "compiler/device/GpuMath.h"
#include "compiler/device/Nvidia.h"
#include "compiler/device/Plan.h"
#include "compiler/frontend/Frontend.h"
#include "compiler/irgen/IrGen.h"
#include "compiler/lower/Passes.h"
#include "runtime/support/Checksum.h"
#include "runtime/support/Text.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/IR/Module.h"

#include <algorithm>
#include <set>

namespace ds {
namespace {

/// The services of a sweep have all been given the same sieve.
void requestSieves(Image &image, std::span<const Tuning> tunings,
                   mlir::ModuleOp module) {
  mlir::Builder builder(module);
  for (Sweep &sweep : image.sweeps) {
    if (tunings.empty() || !sweep.readsBlock)
      continue;
    sweep.sieve = tunings[sweep.sinks[0].service].sieve;
    sweep.skipsTiles = std::ranges::all_of(sweep.sinks, [&](const Sink &sink) {
      return tunings[sink.service].pattern == Pattern::Clustered;
    });
    mlir::SmallVector<mlir::Attribute> sets;
    for (const FieldSet &fields : sweep.sieve)
      sets.push_back(
          builder.getDenseI32ArrayAttr(llvm::to_vector_of<int32_t>(fields)));
    mlir::Operation *function = module.lookupSymbol(sweep.symbol);
    function->setAttr(ir::sieveAttrName, builder.getArrayAttr(sets));
    if (sweep.skipsTiles)
      function->setAttr(ir::skipsTilesAttrName, builder.getUnitAttr());
  }
}

void describeSurveys(mlir::ModuleOp module, Image &image) {
  auto effortOf = [](auto op) {
    return Effort{{op.getFields().begin(), op.getFields().end()}, op.getCost()};
  };
  for (Sweep &sweep : image.sweeps)
    for (auto survey : module.lookupSymbol<ir::FunctionOp>(sweep.symbol)
                           .getOps<ir::SurveyOp>()) {
      sweep.loop = effortOf(survey);
      for (auto passes : survey.getOps<ir::PassesOp>())
        sweep.conditions.push_back(effortOf(passes));
    }
}

/// One compilation. It has a context of its own, because a context never frees
/// the constants that it has seen, and a worker lives as long as its job.
class Compilation {
public:
  Compilation() : context(mlir::MLIRContext::Threading::DISABLED) {
    context.loadDialect<ir::DSDialect>();
    mlir::registerBuiltinDialectTranslation(context);
    mlir::registerLLVMDialectTranslation(context);
    context.getDiagEngine().registerHandler([this](mlir::Diagnostic &message) {
      if (problem.empty())
        problem = message.str();
    });
  }

  Status startKernel(const KernelRequest &request) {
    if (Status valid = checkLayout(request.layout); !valid)
      return valid;
    for (const ServiceProgram &program : request.services) {
      Expected<BoundService> service = bindService(program, request.layout);
      if (!service)
        return service.error();
      services.push_back(std::move(*service));
    }
    if (!request.foldedParams.empty() &&
        !std::ranges::equal(request.foldedParams, services,
                            [](const ParamSet &given, const BoundService &own) {
                              return sameDeclarations(given,
                                                      own.initialParams());
                            }))
      return Error{
          "the params to fold are not those that the services declare"};
    tunings = request.tunings;
    module = generateKernel(context, services, request.foldedParams, image);
    isForGpuAlone = nvidia::isTarget(request.target);
    gpu = isForGpuAlone ? request.target.cpu : gpuOf(request.layout);
    if (!isForGpuAlone)
      return chooseTarget(request.target);
    Expected<Target> known = nvidia::targetFor(gpu);
    return known ? Status() : known.error();
  }

  Expected<Bytes> compileBodies(const BoundService &service, Body kind,
                                const Target &target) {
    module = generateBodies(context, service, kind, image);
    if (Status chosen = chooseTarget(target); !chosen)
      return chosen.error();
    return finish();
  }

  /// With `plansForGpu`, it says what could run on one even if there is none.
  Status optimize(bool plansForGpu = false) {
    ir::CompactOptions compaction;
    for (auto [service, tuning] : llvm::enumerate(tunings))
      if (tuning.pattern == Pattern::Dense && image.isa != Isa::Scalar)
        compaction.dense.push_back(service);
    requestSieves(image, tunings, *module);
    Status done =
        run({ir::createFuse, ir::createBindLayout, ir::createFoldParams,
             ir::createSimplify, mlir::createCSEPass, ir::createProveChecks,
             ir::createIfConvert});
    if (done && (plansForGpu || !gpu.empty()))
      branchOffForGpu();
    if (done)
      done = run({ir::createSurvey, ir::createSift,
                  [&] { return ir::createCompact(compaction); },
                  mlir::createCSEPass});
    if (done && mlir::failed(mlir::verify(*module)))
      return internalError();
    describeSurveys(*module, image);
    return done;
  }

  Expected<std::string> lowerTo(EmitStage stage) {
    if (stage == EmitStage::Dialect)
      return toText(*module->getOperation());
    if (Status done = optimize(); !done)
      return done.error();
    if (isForGpuAlone)
      return emitForGpuAlone(stage);

    if (Status done = run({[&] { return ir::createVectorize({image.isa}); },
                           mlir::createCSEPass});
        !done)
      return done.error();
    image.scratchBytes = resource(ir::scratchAttrName);
    image.tallies = resource(ir::talliesAttrName);
    for (Sweep &sweep : image.sweeps)
      sweep.lanes = (*module)
                        ->getAttrOfType<mlir::DictionaryAttr>(ir::lanesAttrName)
                        .getAs<mlir::IntegerAttr>(sweep.symbol)
                        .getInt();
    if (stage == EmitStage::Vector)
      return toText(*module->getOperation());
    if (Status done = run({ir::createLowerToLLVM}); !done)
      return done.error();

    llvm::LLVMContext llvmContext;
    std::unique_ptr<llvm::Module> code =
        mlir::translateModuleToLLVMIR(*module, llvmContext, "kernel");
    if (!code || !linkGpuMath(*code))
      return internalError();
    codeGen.optimize(*code);
    if (stage == EmitStage::Llvm)
      return toText(*code);
    return codeGen.emit(*code, stage == EmitStage::Assembly);
  }

  Expected<Bytes> finish() {
    Expected<std::string> object = lowerTo(EmitStage::Object);
    if (!object)
      return object.error();
    image.object = copyBytes(object->data(), object->size());
    addDeviceCode();
    return sealImage(image);
  }

  std::string report(const KernelRequest &request) {
    return explain(services[0], request.target, image, *module);
  }

private:
  using PassFactory = std::function<std::unique_ptr<mlir::Pass>()>;

  void branchOffForGpu() {
    for (Sweep &sweep : image.sweeps)
      sweep.device = ir::planSweep(
          module->lookupSymbol<ir::FunctionOp>(sweep.symbol), sweep, image);
    // Even on the host, or an operator's bits would depend on those beside it.
    if (!gpu.empty())
      useGpuMath(*module);
    deviceModule = module->clone();
  }

  Expected<std::string> emitForGpuAlone(EmitStage stage) {
    if (std::ranges::none_of(image.sweeps, [](const Sweep &sweep) {
          return sweep.device->hostReason.empty();
        }))
      return Error{"this runs on the host, because " +
                   image.sweeps[0].device->hostReason};
    return emitDeviceKernels(*deviceModule, image, gpu, stage);
  }

  /// If there can be none, the host's code still does it all.
  void addDeviceCode() {
    if (gpu.empty())
      return;
    Expected<std::string> library = emitDeviceLibrary(gpu);
    Expected<std::string> kernels =
        library
            ? emitDeviceKernels(*deviceModule, image, gpu, EmitStage::Assembly)
            : library.error();
    if (!kernels) {
      for (Sweep &sweep : image.sweeps)
        sweep.device = {kernels.error().message};
      return;
    }
    image.device = {std::move(*kernels), std::move(*library)};
    image.device->identity = checksum(encode(image));
  }

  static Status checkLayout(const Layout &layout) {
    std::set<std::string_view> names;
    for (const auto &[field, strideBytes, space, decoding, gpu] : layout)
      if (field.components == 0 || strideBytes < field.recordBytes() ||
          !names.insert(field.name).second)
        return Error{"the field " + quote(describe(field)) +
                     " is repeated, empty, or longer than its stride"};
    return {};
  }

  Status chooseTarget(const Target &target) {
    auto created = CodeGen::create(target);
    if (!created)
      return created.error();
    codeGen = *created;
    image.triple = target.triple;
    image.isa = codeGen.isa();
    return {};
  }

  Status run(std::initializer_list<PassFactory> factories) {
    mlir::PassManager passes(&context);
    passes.enableVerifier(false);
    for (const PassFactory &create : factories)
      passes.addPass(create());
    return mlir::failed(passes.run(*module)) ? internalError() : Status();
  }

  uint64_t resource(llvm::StringRef name) {
    return (*module)->getAttrOfType<mlir::IntegerAttr>(name).getInt();
  }

  Error internalError() const {
    return {"internal compiler error, please report it: " + problem};
  }

  mlir::MLIRContext context;
  std::string problem;
  std::vector<BoundService> services;
  std::vector<Tuning> tunings;
  Image image;
  mlir::OwningOpRef<mlir::ModuleOp> module, deviceModule;
  CodeGen codeGen;
  std::string gpu;
  bool isForGpuAlone = false; ///< It is only to be shown.
};

} // namespace

Expected<CheckedProgram> checkProgram(const ServiceProgram &program) {
  CheckedProgram checked{program};
  Expected<BoundService> service = parseService(program, &checked.program);
  if (!service)
    return service.error();
  checked.params = service->initialParams();
  std::vector<std::string> warnings;
  checked.specializes = program.reduction.track.has_value();
  for (const BoundOperator &bound :
       std::span(service->chain).first(program.operators.size())) {
    checked.specializes |= bound.op->specialize != nullptr;
    OperatorFacts &facts = checked.facts.emplace_back();
    facts.hasFeatures = !bound.op->features.empty();
    facts.callsRandom =
        std::ranges::any_of(bound.op->exprs, [](const Expr &expr) {
          return expr.is(Builtin::Random);
        });
    for (const Variable *input : bound.op->inputs) {
      facts.inputs.emplace_back(input->name);
      if (input->isFirstValue())
        checked.firstOrigin = bound.op->sources.origin(input->location);
      for (int64_t offset : input->shift)
        checked.reach = std::max<uint32_t>(checked.reach, std::abs(offset));
    }
    if (!bound.op->warnings.empty())
      warnings.push_back(bound.op->warnings);
  }
  checked.warnings = join(warnings, "\n");
  return checked;
}

Expected<Bytes> compileKernel(const KernelRequest &request) {
  Compilation compilation;
  if (Status started = compilation.startKernel(request); !started)
    return started.error();
  return compilation.finish();
}

Expected<Bytes> compileSpecializer(const ServiceProgram &program,
                                   const Target &target) {
  Expected<BoundService> service = parseService(program);
  if (!service)
    return service.error();
  return Compilation().compileBodies(*service, SpecializeBody, target);
}

Expected<Bytes> compileSchedule(OperatorSource source, const Target &target) {
  auto op = parseOperator(source, {&source.includes});
  if (!op)
    return op.error();
  if (!(*op)->schedule)
    return Error{quote(source.file.path) + " has no 'schedule' body"};
  BoundService service;
  service.chain.push_back({std::move(*op)});
  return Compilation().compileBodies(service, ScheduleBody, target);
}

Expected<std::string> emitKernel(const KernelRequest &request,
                                 EmitStage stage) {
  Compilation compilation;
  if (Status started = compilation.startKernel(request); !started)
    return started.error();
  return compilation.lowerTo(stage);
}

Expected<std::string> explainKernel(const KernelRequest &request) {
  Compilation compilation;
  if (Status started = compilation.startKernel(request); !started)
    return started.error();
  if (Status done = compilation.optimize(/*plansForGpu=*/true); !done)
    return done.error();
  return compilation.report(request);
}

} // namespace ds
