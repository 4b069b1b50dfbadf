// What the compiler is asked, and what it answers. These cross a process
// boundary, so that a fault in the compiler stays out of the staging area.
#pragma once

#include "runtime/model/Params.h"
#include "runtime/model/Pattern.h"
#include "runtime/model/Reduction.h"
#include "runtime/model/Slice.h"

namespace ds {

struct SourceFile {
  std::string path; ///< As diagnostics show it.
  std::string text;
  DS_WIRE(path, text)
};

struct OperatorSource {
  std::string name; ///< Unique in its chain: "box", "box_2".
  SourceFile file;
  /// Where `#include "..."` looks. Only checking reads the disk: it fills
  /// `includes`, so that the checked program stands alone.
  std::string directory;
  std::vector<SourceFile> includes;
  DS_WIRE(name, file, directory, includes)
};

/// Reads an operator's input from one field of another name, or from one
/// single-component field for each of its components.
struct Binding {
  std::string input; ///< "x", or "box.x".
  std::vector<std::string> fields;
  std::string origin; ///< "file:line:column", or empty.
  /// Lets a double take a 64-bit integer, for an operator that only compares.
  bool mayRound = false;
  DS_WIRE(input, fields, origin, mayRound)
};

/// A chain of operators (possibly none) and the fields that it stores.
struct ServiceProgram {
  std::string name;
  std::vector<OperatorSource> operators;
  std::vector<Binding> bindings;
  std::optional<std::vector<std::string>> keep; ///< Absent: every field.
  std::string keepOrigin;
  Slice slice;
  std::string sliceOrigin;
  /// It takes only the fields below this, and names them without it.
  std::string group;
  std::string groupOrigin;
  Reduction reduction;
  DS_WIRE(name, operators, bindings, keep, keepOrigin, slice, sliceOrigin,
          group, groupOrigin, reduction)
};

/// What it takes to cut a chain in two, or to join two.
struct OperatorFacts {
  std::vector<std::string> inputs;
  bool hasFeatures = false;
  bool callsRandom = false;
  DS_WIRE(inputs, hasFeatures, callsRandom)
};

/// All that can be known of a service without seeing its data.
struct CheckedProgram {
  ServiceProgram program;
  ParamSet params;          ///< As the sources initialize them.
  bool specializes = false; ///< Some operator has a `specialize` body.
  std::string warnings;     ///< Rendered diagnostics; may be empty.
  /// The farthest that an operator reads from a cell, along any dimension.
  uint32_t reach = 0;
  std::vector<OperatorFacts> facts;
  std::string firstOrigin; ///< Of a call of first(), if there is one.
  DS_WIRE(program, params, specializes, warnings, reach, facts, firstOrigin)
};

/// A processor, as LLVM names it.
struct Target {
  std::string triple;
  std::string cpu;
  std::string features; ///< "+avx2,-avx512f,..."
  DS_WIRE(triple, cpu, features)

  bool operator==(const Target &) const = default;
};

struct KernelRequest {
  std::vector<ServiceProgram> services;
  Layout layout;
  Target target;
  /// Values to fold into the code, one set for each service. If empty, the
  /// kernel takes any values at run time.
  std::vector<ParamSet> foldedParams;
  /// What to tune the code for, for each service; may be empty.
  std::vector<Tuning> tunings;
  DS_WIRE(services, layout, target, foldedParams, tunings)
};

} // namespace ds
