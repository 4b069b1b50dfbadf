#include "compiler/Explain.h"

#include "abi/MathLibrary.h"
#include "compiler/device/GpuMath.h"
#include "compiler/device/Nvidia.h"
#include "compiler/frontend/RecordLoop.h"
#include "runtime/support/Text.h"

#include "llvm/Support/FormatVariadic.h"

#include <set>

namespace ds {
namespace {

using Lines = std::vector<std::string>;

std::string section(const std::string &title, const Lines &lines) {
  return title + ":\n  " + (lines.empty() ? "nothing" : join(lines, "\n  ")) +
         "\n";
}

Lines reads(const BoundService &service, mlir::ModuleOp kernel) {
  std::set<llvm::StringRef> names;
  kernel.walk([&](ir::ReadOp read) {
    auto function = read->getParentOfType<ir::FunctionOp>();
    names.insert(function.getField(read.getField()).getName());
  });
  Lines lines;
  for (size_t i = 0; i < service.layout.size(); ++i) {
    const auto &[field, strideBytes, space, decoding, gpu] = service.layout[i];
    const Source &source = service.sources[i];
    if (!names.contains(field.name))
      continue;
    if (source.kind == Source::Kind::Coordinates)
      lines.push_back(describe(field) + ", the cell's coordinates");
    else if (!source.shift.empty())
      lines.push_back(centreName(field.name) + " of the neighbour at " +
                      describe(source.shift));
    else if (service.projection.grid)
      lines.push_back(describe(field) + ", a grid");
    else
      lines.push_back(describe(field) + ", in place, every " +
                      plural(strideBytes, "byte"));
    lines.back() += decoding.missingValues > 0 ? ", with missing values" : "";
    lines.back() += decoding.isPacked ? ", packed" : "";
  }
  for (const BoundOperator &bound : service.chain)
    for (const Variable *attribute : bound.op->attributes)
      if (!bound.scatter)
        lines.push_back("attr " + describe(bound.op->fieldOf(*attribute)));
  return lines;
}

Lines stores(const BoundService &service) {
  Lines lines;
  for (const Field &field : service.stored)
    lines.push_back(describe(field));
  if (const Reduction &reduction = service.projection.reduction)
    lines.push_back("the results of " + reduction.spelling());
  else if (service.projection.grid)
    lines.emplace_back(
        service.projection.keepsGrid
            ? "as grids, since every path keeps the cell"
            : "as records, since some path may not keep the cell");
  for (const Feature &feature : service.emptyFeatures())
    lines.push_back("the feature " + feature.op + "." + feature.name);
  return lines;
}

std::set<std::string> slowCalls(mlir::ModuleOp kernel) {
  std::set<std::string> lines;
  kernel.walk([&](ir::MathOp math) {
    if (math.isInline() || !math->getParentOfType<ir::RecordsOp>() ||
        findMathFunction(math.getFunction())->hasVectors)
      return;
    auto at = mlir::cast<mlir::FileLineColLoc>(math.getLoc());
    lines.insert(
        llvm::formatv("{0}:{1}:{2}: {3}() is called for one record at a time",
                      at.getFilename().getValue(), at.getLine(), at.getColumn(),
                      math.getFunction()));
  });
  return lines;
}

Lines passes(const BoundService &service, const Target &target, Isa isa,
             mlir::ModuleOp kernel) {
  std::string width =
      nvidia::isTarget(target) ? "a thread for each record"
      : isa != Isa::Scalar
          ? std::string("vectorized with ") + nameOf(isa)
          : "branch-free scalar code, since " + target.cpu + " has no AVX2";
  Lines lines, fused;
  auto flush = [&] {
    if (!fused.empty())
      lines.push_back(join(fused, " + ") +
                      ": fused with the marshal into one loop; " + width);
    fused.clear();
  };
  for (const BoundOperator &bound : service.chain) {
    const Operator &op = *bound.op;
    if (op.form == Form::Record) {
      fused.push_back(op.name);
      continue;
    }
    flush();
    Expected<RecordLoop> loop = findRecordLoop(op);
    lines.push_back(
        op.name + (loop ? ": raised to a loop over records; " + width
                        : ": not vectorized, because " + loop.error().message));
  }
  flush();
  if (isa != Isa::Scalar)
    llvm::append_range(lines, slowCalls(kernel));
  return lines;
}

Lines checks(const Image &image, mlir::ModuleOp kernel) {
  std::set<uint64_t> sites;
  kernel.walk([&](ir::CheckOp check) { sites.insert(check.getSite()); });
  std::set<std::string> seen;
  Lines lines;
  for (uint64_t index : sites) {
    const Site &site = image.sites[index];
    std::string what = "fuel, since this loop has no small, fixed count";
    if (site.text.starts_with("index"))
      what = "an index into" + site.text.substr(site.text.find("outside") + 7);
    else if (site.text.starts_with("integer"))
      what = "a divisor, against zero";
    else if (site.text.starts_with("the result"))
      what = "the result's length, against element_count";
    if (seen.insert(site.origin + what).second)
      lines.push_back(site.origin + ": " + what);
  }
  return lines.empty() ? Lines{"none: every index, divisor and loop is proven"}
                       : lines;
}

Lines placement(const BoundService &service) {
  Lines lines = {"in the tap or in a stager, with the same results"};
  for (const BoundOperator &bound : service.chain)
    if (bound.op->specialize)
      lines.push_back("the 'specialize' body of " + bound.op->name +
                      " runs in the staging area, once a step");
  return lines;
}

/// Of the first pass.
std::set<std::string> roundedCalls(const Image &image, mlir::ModuleOp kernel) {
  std::set<std::string> calls;
  kernel.lookupSymbol(image.sweeps[0].symbol)->walk([&](ir::MathOp math) {
    if (hasGpuMath(math.getFunction()))
      calls.insert(math.getFunction().str() + "()");
  });
  return calls;
}

Lines onGpu(const BoundService &service, const Image &image,
            mlir::ModuleOp kernel) {
  const Reduction &reduction = service.projection.reduction;
  const Sweep &first = image.sweeps[0];
  if (!first.device->hostReason.empty())
    return {"it is copied to the host and runs there, because " +
            first.device->hostReason};
  Lines lines = {
      reduction.as<Probes>()
          ? "the operators run there, and the cells that 'probe' "
            "reads are copied to the host"
          : "it runs there, and only what it keeps is copied to the host"};
  if (std::set<std::string> calls = roundedCalls(image, kernel); !calls.empty())
    lines.push_back("the last bits of " +
                    join(Lines(calls.begin(), calls.end())) +
                    " may differ from the host's");
  if (std::ranges::any_of(image.sweeps, std::not_fn(&Sweep::readsBlock)))
    lines.emplace_back("that is its first pass; the others run on the host");
  if (reduction.window && reduction.reducesEachOutput())
    lines.push_back(std::string("the host sums the results of '") +
                    reduction.name() + "' over the window");
  else if (reduction.window)
    lines.emplace_back("any grids are summed there until the window's last "
                       "output, if 'device_memory' has room");
  return lines;
}

} // namespace

std::string explain(const BoundService &service, const Target &target,
                    const Image &image, mlir::ModuleOp kernel) {
  return section("reads", reads(service, kernel)) +
         section("stores", stores(service)) +
         section("passes", passes(service, target, image.isa, kernel)) +
         section("checks at run time", checks(image, kernel)) +
         section("may run", placement(service)) +
         section("if the data is on a GPU", onGpu(service, image, kernel));
}

} // namespace ds
