#include "compiler/device/Plan.h"

#include "abi/KernelAbi.h"
#include "compiler/device/GpuMath.h"
#include "compiler/lower/Emitter.h"
#include "runtime/support/Text.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

#include <set>

namespace ds::ir {
namespace {

/// A driver sets aside 1 KiB of stack for each thread that the GPU can hold,
/// and a kernel that needs more makes it take more of the application's memory.
constexpr uint64_t mostVariableBytes = 512;
constexpr size_t mostOrderedOps = 64;
/// The driver compiles a kernel once more, while the application waits.
constexpr uint64_t mostOps = 20'000;
/// A call of the GPU's math library is inlined, as about so many.
constexpr uint64_t mathOps = 200;

FeatureOp featureOf(Operation *op) {
  return op->getOperand(0).getDefiningOp<FeatureOp>();
}

bool hasDeviceForm(MathOp op) {
  return op.isInline() || hasGpuMath(op.getFunction()) ||
         llvm::is_contained<StringRef>(
             {"fmod", "remainder", "logb", "ldexp", "nextafter"},
             op.getFunction());
}

std::string whyNotOp(Operation *op, const Image &image) {
  if (auto math = dyn_cast<MathOp>(op); math && !hasDeviceForm(math))
    return "there is no " + math.getFunction().str() + "() for a GPU";
  if (!isOrdered(op))
    return "";
  const Feature &feature = *featuresOf(image)[featureOf(op).getSlot()];
  std::string named = "the feature " + quote(feature.name);
  if (op->getParentOfType<scf::WhileOp>() || op->getParentOfType<scf::ForOp>())
    return named + " is observed in a long loop";
  if (feature.weighted && feature.kind == FeatureKind::Quantiles)
    return named + " has weighted quantiles";
  if (feature.kind == FeatureKind::Histogram && !abi::foldsBins(feature))
    return named + " has too many weighted bins";
  return "";
}

std::string whyNotBody(FunctionOp function, const Image &image) {
  std::string reason;
  uint64_t ops = 0, ordered = 0, variableBytes = 0;
  DenseSet<Value> observed;
  function.walk([&](Operation *op) {
    auto math = dyn_cast<MathOp>(op);
    ops += math && hasGpuMath(math.getFunction()) ? mathOps : 1;
    if (reason.empty())
      reason = whyNotOp(op, image);
    if (auto variable = dyn_cast<VarOp>(op))
      variableBytes += variable.getType().getSize() *
                       bytesOf(variable.getType().getElementType());
    if (isOrdered(op)) {
      ++ordered;
      observed.insert_range(observedValuesOf(op));
    }
  });
  if (!reason.empty())
    return reason;
  if (variableBytes > mostVariableBytes)
    return "its arrays take more than " + plural(mostVariableBytes, "byte");
  if (ordered > mostOrderedOps || observed.size() > mostObservedValues)
    return "it observes too many values of each record";
  return ops > mostOps ? "its code is too long" : "";
}

std::string whyNot(FunctionOp function, const Sweep &sweep,
                   const Image &image) {
  const Projection &projection =
      image.services[sweep.sinks[0].service].projection;
  if (!sweep.isTiled)
    return "a 'block' body takes one record after another";
  if (!sweep.readsBlock)
    return "it reads what an earlier pass has kept";
  if (projection.reduction.track)
    return "'track' looks each record up in the host's memory";
  if (sweep.regrouping && projection.grid)
    return "it cuts a grid into records";
  return whyNotBody(function, image);
}

DeviceSink planSink(FunctionOp function, uint64_t service) {
  DeviceSink sink;
  function.walk([&](AppendOp append) {
    if (append.getService() != service ||
        matchPattern(append.getKept(), m_Zero()))
      return;
    sink.keeps = matchPattern(append.getKept(), m_One())
                     ? DeviceSink::Keeps::All
                     : DeviceSink::Keeps::Some;
  });
  function.walk([&](ScatterOp scatter) {
    if (scatter.getService() != service)
      return;
    sink.sums.assign(scatter.getSums().begin(), scatter.getSums().end());
    sink.shares = scatter.getShares();
  });
  return sink;
}

} // namespace

std::vector<const Feature *> featuresOf(const Image &image) {
  std::vector<const Feature *> all;
  for (const ServiceImage &service : image.services)
    for (const Feature &feature : service.features)
      all.push_back(&feature);
  return all;
}

bool isOrdered(Operation *op) {
  auto observe = dyn_cast<ObserveOp>(op);
  return isa<CovaryOp, LocateOp>(op) ||
         (observe && (observe.getFeature().getType().getWeighted() ||
                      observe.getFeature().getType().getKind() != "histogram"));
}

bool isCounting(Operation *op) {
  auto observe = dyn_cast<ObserveOp>(op);
  return observe && !observe.getFeature().getType().getWeighted() &&
         observe.getFeature().getType().getKind() != "moments";
}

SmallVector<Value> observedValuesOf(Operation *op) {
  return llvm::filter_to_vector(op->getOperands().drop_front(), [](Value each) {
    return !each.getType().isInteger(1) && !matchPattern(each, m_Constant());
  });
}

DeviceSweep planSweep(FunctionOp function, const Sweep &sweep,
                      const Image &image) {
  DeviceSweep plan{whyNot(function, sweep, image)};
  if (!plan.hostReason.empty())
    return plan;
  for (const Sink &sink : sweep.sinks)
    plan.sinks.push_back(planSink(function, sink.service));
  std::set<uint32_t> folded, counted;
  function.walk([&](Operation *op) {
    plan.tallies += isa<TallyOp>(op);
    if (isOrdered(op))
      folded.insert(featureOf(op).getSlot());
    if (isCounting(op))
      counted.insert(featureOf(op).getSlot());
  });
  plan.folded.assign(folded.begin(), folded.end());
  plan.counted.assign(counted.begin(), counted.end());
  return plan;
}

} // namespace ds::ir
