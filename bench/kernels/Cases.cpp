#include "bench/kernels/Cases.h"

#include <cmath>
#include <sstream>

namespace ds::bench {
namespace {

std::vector<Column> columns(std::initializer_list<const char *> names,
                            ds_type type = DS_F64) {
  std::vector<Column> all;
  for (const char *name : names)
    all.push_back({name, type});
  return all;
}

std::vector<Column> sevenColumns() {
  return columns({"px", "py", "pz", "vx", "vy", "vz", "mass"});
}

constexpr const char *bindPosition = "bind = { x = ['px', 'py', 'pz'] }\n";

std::string box(double edge) {
  std::ostringstream text;
  text.precision(17);
  text << "operators = ['std:box']\nparams = { hi = [" << edge << ", " << edge
       << ", " << edge << "] }\n";
  return text.str();
}

std::vector<Service> applying(const std::string &name) {
  return {{name, "operators = ['" DS_BENCH_OPERATORS "/" + name + ".ds']\n"}};
}

void addBoxes(std::vector<Case> &cases, Arrangement order) {
  for (bool isInterleaved : {false, true}) {
    for (int percent : {1, 10, 50, 90, 100}) {
      double edge = std::cbrt(percent / 100.0);
      Case workload{.arrangement = order, .param = edge};
      workload.name = std::string("box/") +
                      (isInterleaved ? "interleaved/" : "columns/") +
                      (order == Arrangement::Random ? "random/" : "cells/") +
                      std::to_string(percent);
      if (isInterleaved) {
        workload.inputs = {{"x", DS_F64, 3}};
        workload.services = {{"box", box(edge)}};
        workload.plain = plainBoxInterleaved;
        workload.yardsticks = {boxInterleaved};
      } else {
        workload.inputs = sevenColumns();
        workload.services = {{"box", box(edge) + bindPosition}};
        workload.plain = plainBoxColumns;
        workload.onlyCopied = 4;
        workload.yardsticks = {boxColumnsDense, order == Arrangement::Random
                                                    ? boxColumnsSparse
                                                    : boxColumnsSkipping};
      }
      cases.push_back(workload);
    }
  }
}

void addOtherTargets(std::vector<Case> &cases) {
  cases.push_back({.name = "no-operator",
                   .inputs = sevenColumns(),
                   .services = {{streamName}},
                   .plain = plainCopy,
                   .yardsticks = {copySevenColumns}});
  cases.push_back({.name = "statistics",
                   .inputs = sevenColumns(),
                   .services = applying("statistics"),
                   .plain = plainStatistics,
                   .yardsticks = {copyWithStatistics},
                   .moments = "statistics/features/spread",
                   .histogram = "statistics/features/distribution"});
  cases.push_back({.name = "ghosted-grid",
                   .inputs = {{"density"}},
                   .services = {{streamName}},
                   .plain = plainGrid,
                   .yardsticks = {copyGrid},
                   .arrangement = Arrangement::GhostedGrid});
  cases.push_back({.name = "tails",
                   .inputs = {{"v", DS_F64, 3}},
                   .services = {{"tails", "operators = ['std:tails']\n"}},
                   .plain = plainTails,
                   .outputs = {{"speed"}},
                   .yardsticks = {tails},
                   .arrangement = Arrangement::Velocities,
                   .moments = "tails/features/speeds",
                   .histogram = "tails/features/core",
                   .settledParam = "tails/params/cut"});
  Case many{.name = "80-fields",
            .services = {{streamName}},
            .plain = plainManyFields,
            .yardsticks = {copyManyFields},
            .coldBytes = 930'000};
  for (int i = 0; i < ManyFields; ++i)
    many.inputs.push_back({"field" + std::to_string(i)});
  cases.push_back(many);

  double edge = 0.4;
  cases.push_back(
      {.name = "three-services",
       .inputs = sevenColumns(),
       .services = {{"box", box(edge) + bindPosition},
                    {"sphere", std::string("operators = ['std:sphere']\n"
                                           "params = { radius = 0.5 }\n") +
                                   bindPosition},
                    {"slow",
                     box(edge) + "bind = { x = ['vx', 'vy', 'vz'] }\n"}},
       .plain = plainThreeServices,
       .param = edge});
}

void addOperators(std::vector<Case> &cases) {
  auto add = [&](const std::string &name, void (*plain)(Work *),
                 std::vector<Column> inputs, std::vector<Column> outputs = {}) {
    cases.push_back({"operator/" + name, std::move(inputs), applying(name),
                     plain, std::move(outputs)});
  };
  add("float32", plainFloat32, columns({"px", "py", "pz", "mass"}, DS_F32));
  add("structs", plainStructs,
      {{"x", DS_F64, 3, 1, offsetof(Atom, x)},
       {"v", DS_F64, 3, 1, offsetof(Atom, v)},
       {"id", DS_I64, 1, 1U << 30, offsetof(Atom, id)},
       {"type", DS_I32, 1, 4, offsetof(Atom, type)},
       {"charge", DS_F32, 1, 1, offsetof(Atom, charge)}});
  cases.back().arrangement = Arrangement::Atoms;
  add("mixed_widths", plainMixedWidths,
      {{"flags", DS_U8, 1, 256},
       {"counts", DS_I16, 1, 4096},
       {"gain", DS_F32},
       {"time"}},
      {{"energy", DS_F32}});
  add("branches", plainBranches, columns({"density", "heat", "shear"}),
      {{"regime", DS_I32}});
  add("inner_loop", plainInnerLoop, {{"x", DS_F64, 3}}, {{"probe", DS_I32}});
  add("sqrt_exp", plainSqrtExp, columns({"px", "py", "pz", "charge"}),
      {{.name = "potential", .relativeError = 1e-15}});
  add("lookup", plainLookup, {{"type", DS_I32, 1, 16}, {"energy"}});
  add("block_loop", plainBlockLoop, {{"x", DS_F64, 3}, {"v", DS_F64, 3}});
}

} // namespace

std::vector<Case> allCases() {
  std::vector<Case> cases;
  addBoxes(cases, Arrangement::Random);
  addBoxes(cases, Arrangement::CellOrder);
  addOtherTargets(cases);
  addOperators(cases);
  return cases;
}

} // namespace ds::bench
