// Divides services into sweeps, and generates a function for each.
#include "compiler/irgen/BodyGen.h"
#include "dialect/Passes.h"
#include "runtime/support/Lists.h"

namespace ds {
namespace {

class ModuleGen {
public:
  ModuleGen(mlir::MLIRContext &context, std::span<const BoundService> services,
            Image &image)
      : builder(&context), at(builder.getUnknownLoc()),
        module(mlir::ModuleOp::create(at)), services(services), image(image) {
    uint32_t kernelFeatures = 0;
    for (auto [index, service] : llvm::enumerate(services)) {
      image.services.push_back({service.stored, service.initialParams(),
                                service.emptyFeatures(), service.projection});
      uint32_t params = 0, features = 0;
      std::vector<OperatorSlot> &chain = slots.emplace_back();
      for (const BoundOperator &bound : service.chain) {
        const Operator &op = bound.raised ? *bound.raised : *bound.op;
        chain.push_back(
            {&bound, &op, uint32_t(index), params, features, kernelFeatures});
        params += op.params.size();
        features += op.features.size();
        kernelFeatures += op.features.size();
        if (op.ranges)
          image.preparers.push_back(
              addPlainFunction(chain.back(), *op.ranges, RangeBody));
      }
    }
  }

  void addSweeps() {
    std::vector<std::vector<Stage>> shared;
    std::vector<Stage> later;
    for (uint32_t service = 0; service < services.size(); ++service) {
      for (Stage &stage : divide(service)) {
        if (!stage.isFirst || stage.regrouped || !stage.isTiled()) {
          later.push_back(std::move(stage));
          continue;
        }
        auto group = std::ranges::find_if(shared, [&](const auto &stages) {
          return canShare(services[stages[0].sink.service], services[service]);
        });
        (group == shared.end() ? shared.emplace_back() : *group)
            .push_back(std::move(stage));
      }
    }
    for (std::vector<Stage> &stages : shared)
      addSweep(stages, sweepOf(stages));
    for (Stage &stage : later) {
      if (stage.regrouped)
        addRegroupedSweeps(stage);
      else
        addSweep({&stage, 1}, sweepOf({&stage, 1}));
    }
  }

  void addBodies(Body kind) {
    for (OperatorSlot &slot : slots[0])
      if (const Function *body =
              kind == ScheduleBody ? slot.op->schedule : slot.op->specialize)
        image.specializers.push_back(addPlainFunction(slot, *body, kind));
  }

  void setValues(std::span<const ParamSet> folded) {
    mlir::NamedAttrList values;
    for (auto [service, params] : llvm::enumerate(folded)) {
      for (auto [declared, given] :
           llvm::zip(image.services[service].params, params)) {
        auto count = int64_t(given.value.size() / sizeOf(given.type));
        values.set(paramLabel(service, declared.op, declared.name),
                   mlir::DenseElementsAttr::getFromRawBuffer(
                       mlir::RankedTensorType::get(
                           {count}, irType(builder.getContext(), given.type)),
                       {reinterpret_cast<const char *>(given.value.data()),
                        given.value.size()}));
      }
      image.services[service].params = params;
    }
    image.paramsAreFolded = true;
    (*module)->setAttr(ir::valuesAttrName,
                       values.getDictionary(builder.getContext()));
  }

  mlir::OwningOpRef<mlir::ModuleOp> finish() { return std::move(module); }

private:
  /// Consecutive `record` operators, possibly none, or one of another form.
  struct Stage {
    std::span<OperatorSlot> operators;
    bool isFirst = false;
    std::vector<Field> before;
    Sink sink;
    const Field *regrouped = nullptr;

    bool isTiled() const {
      return operators.empty() || operators[0].op->form == Form::Record;
    }
  };

  std::vector<Stage> divide(uint32_t service) {
    std::vector<Stage> stages;
    std::span<OperatorSlot> rest = slots[service];
    while (!rest.empty()) {
      const BoundOperator &first = *rest[0].bound;
      size_t length = 1;
      while (first.op->form == Form::Record && length < rest.size() &&
             rest[length].bound->op->form == Form::Record)
        ++length;
      stages.push_back({rest.first(length), stages.empty(), first.before,
                        Sink{service, rest[length - 1].bound->after, false},
                        first.regroupedField()});
      rest = rest.subspan(length);
    }
    // A regrouped field is always written, even if it is not to be stored. A
    // reduction takes its cells a tile at a time.
    const std::vector<Field> &stored = services[service].stored;
    if (stages.empty())
      stages.push_back({{}, true});
    else if ((stages.back().regrouped && stored.empty()) ||
             (services[service].projection.reduction &&
              (stages.back().regrouped || !stages.back().isTiled())))
      stages.push_back({{}, false, stages.back().sink.columns});
    stages.back().sink = {service, stored, true};
    appendAll(stages.back().sink.columns,
              services[service].projection.trackColumns);
    return stages;
  }

  /// A grid that lacks ghosts, or does not fit, fails the sweep that reads it.
  /// So a service that may meet with that has its own, as has one that tracks.
  static bool canShare(const BoundService &a, const BoundService &b) {
    auto mayFail = [](const BoundService &service) {
      return service.projection.reduction.track ||
             !service.projection.aligned.empty() ||
             !std::ranges::all_of(service.sources, &Shape::empty,
                                  &Source::shift);
    };
    auto reads = [](const BoundService &service) {
      const Projection &projection = service.projection;
      return std::tuple(projection.grid ? service.sources[0].field + 1 : 0,
                        projection.grid ? projection.slice : Slice(),
                        projection.group);
    };
    return !mayFail(a) && !mayFail(b) && reads(a) == reads(b);
  }

  bool uses(const Stage &stage, const Field &field) const {
    return std::ranges::count(stage.sink.columns, field) > 0 ||
           llvm::any_of(stage.operators, [&](const OperatorSlot &slot) {
             return slot.bound->reads(field.name);
           });
  }

  /// Lists what is read by one stage, or by the first stages of some services.
  Sweep sweepOf(std::span<const Stage> stages) const {
    Sweep sweep{.isTiled = stages[0].isTiled(),
                .readsBlock = stages[0].isFirst};
    if (!sweep.readsBlock) {
      sweep.layout = packedLayout(stages[0].before);
      for (uint32_t field = 0; field < sweep.layout.size(); ++field)
        sweep.sources.push_back({.field = field});
      return sweep;
    }
    for (const Stage &stage : stages) {
      const BoundService &service = services[stage.sink.service];
      for (auto [field, source] : llvm::zip(service.layout, service.sources)) {
        size_t place =
            std::ranges::find(sweep.layout, field) - sweep.layout.begin();
        if (place == sweep.layout.size()) {
          sweep.layout.push_back(field);
          sweep.sources.push_back({Source::Kind::Unused, source.field});
        }
        if (uses(stage, field.field))
          sweep.sources[place] = source;
      }
    }
    return sweep;
  }

  /// Reads one field, in records of the size that the operator declares.
  void addRegroupedSweeps(Stage &stage, bool isFallback = false) {
    OperatorSlot &slot = stage.operators[0];
    const Field &given = *stage.regrouped;
    Field read = given;
    read.components = slot.op->fieldOf(*slot.op->inputs[0]).components;
    stage.sink.columns[0].components =
        slot.op->fieldOf(*slot.op->outputs[0]).components;

    Sweep sweep = sweepOf({&stage, 1});
    size_t place =
        std::ranges::find(sweep.layout, given, &StridedField::field) -
        sweep.layout.begin();
    sweep.layout =
        read == given ? Layout{sweep.layout[place]} : packedLayout({read});
    sweep.sources = {sweep.sources[place]};
    sweep.regrouping = {given.components, isFallback};
    addSweep({&stage, 1}, sweep);
    // Scalars may be left over. As it was written, the body takes any number.
    if (given.components % read.components != 0) {
      slot.op = slot.bound->op.get();
      addRegroupedSweeps(stage, /*isFallback=*/true);
    }
  }

  void addSweep(std::span<Stage> stages, Sweep sweep) {
    ir::FunctionOp function = addFunction("sweep", sweep.layout);
    sweep.symbol = function.getSymName();
    for (Stage &stage : stages)
      addService(function, stage, sweep);
    image.sweeps.push_back(std::move(sweep));
  }

  ir::FunctionOp addFunction(std::string_view stem, const Layout &layout) {
    llvm::SmallVector<mlir::Attribute> fields;
    for (const auto &[field, strideBytes, space, decoding, gpu] : layout)
      fields.push_back(ir::FieldAttr::get(
          builder.getContext(), field.name, field.components,
          irType(builder.getContext(), field.type), strideBytes));
    builder.setInsertionPointToEnd(module->getBody());
    auto function = ir::FunctionOp::create(
        builder, at, std::string(stem) + std::to_string(functions++),
        builder.getArrayAttr(fields));
    function.getRegion().emplaceBlock();
    return function;
  }

  void addService(ir::FunctionOp function, Stage &stage, Sweep &sweep) {
    uint64_t firstColumn = 0;
    for (const Sink &sink : sweep.sinks)
      firstColumn += sink.columns.size();
    sweep.sinks.push_back(stage.sink);
    llvm::SmallVector<llvm::StringRef> stores;
    for (const Field &column : stage.sink.columns)
      stores.push_back(column.name);

    builder.setInsertionPointToEnd(function.getBody());
    auto service =
        ir::ServiceOp::create(builder, at, stage.sink.service,
                              builder.getStrArrayAttr(stores), firstColumn);
    builder.createBlock(&service.getRegion());
    for (OperatorSlot &slot : stage.operators) {
      mlir::Operation *body =
          stage.isTiled() ? ir::RecordsOp::create(builder, at)
                          : ir::OnceOp::create(builder, at).getOperation();
      BodyGen(body->getRegion(0).emplaceBlock(), slot, image,
              stage.isTiled() ? RecordBody : BlockBody)
          .generate(*slot.op->main);
    }
  }

  std::string addPlainFunction(OperatorSlot &slot, const Function &body,
                               Body kind) {
    ir::FunctionOp function = addFunction(body.name, {});
    builder.setInsertionPointToEnd(function.getBody());
    BodyGen(ir::OnceOp::create(builder, at).getRegion().emplaceBlock(), slot,
            image, kind)
        .generate(body);
    return function.getSymName().str();
  }

  mlir::OpBuilder builder;
  mlir::Location at;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::span<const BoundService> services;
  Image &image;
  std::vector<std::vector<OperatorSlot>> slots;
  unsigned functions = 0;
};

} // namespace

mlir::OwningOpRef<mlir::ModuleOp>
generateKernel(mlir::MLIRContext &context,
               std::span<const BoundService> services,
               std::span<const ParamSet> foldedParams, Image &image) {
  ModuleGen generator(context, services, image);
  generator.addSweeps();
  if (!foldedParams.empty())
    generator.setValues(foldedParams);
  return generator.finish();
}

mlir::OwningOpRef<mlir::ModuleOp> generateBodies(mlir::MLIRContext &context,
                                                 const BoundService &service,
                                                 Body kind, Image &image) {
  ModuleGen generator(context, {&service, 1}, image);
  generator.addBodies(kind);
  return generator.finish();
}

} // namespace ds
