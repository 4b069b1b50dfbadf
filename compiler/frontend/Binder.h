// Checks a chain of operators, and matches their inputs to a layout's fields.
#pragma once

#include "abi/Image.h"
#include "compiler/frontend/Ast.h"
#include "runtime/reduce/Rows.h"

#include <map>

namespace ds {

struct BoundOperator {
  std::unique_ptr<Operator> op;
  /// For each input, the field that it reads, or one for each component.
  std::vector<std::vector<std::string>> inputFields;
  /// The field or vector that each input is, if it is one; otherwise empty.
  std::vector<std::string> inputNames;
  std::string group; ///< Of its new fields, and of its attributes first of all.
  /// Of the constants, and of the fields that still have their stored values.
  std::map<std::string, StridedField> encoded;
  std::vector<std::string> bindingOrigins; ///< Empty for an input not bound.
  std::vector<Field> before; ///< The record that reaches this operator,
  std::vector<Field> after;  ///< and the one that leaves it.
  /// The operator again, as a `record` body, if its loop could be raised.
  std::unique_ptr<Operator> raised;
  /// Of the operator that stands for a `binning` or a `deposit`.
  struct Scatter {
    RowLayout row;
    uint64_t shares = 1;
  };
  std::optional<Scatter> scatter;
  /// In a service that has `track`.
  struct Tracks {
    bool seesPassedOver = false;
    /// For each input that first() reads: an output that gets its value.
    std::vector<std::pair<const Variable *, const Variable *>> copies;
  };
  std::optional<Tracks> tracks;

  /// A `sample` or `filter` body runs as a `block` body would, on records that
  /// are cut from this field's scalars. Null for other bodies.
  const Field *regroupedField() const;
  Field outputField(const Variable &output) const;
  /// A field of `before`, or a constant. Null if there is neither.
  const Field *findInput(const std::string &name) const;
  /// Null if operators read the field, or its neighbour, just as it is.
  const StridedField *findEncoded(const std::string &name) const;
  /// Whether an input takes anything from that field.
  bool reads(const std::string &name) const;
};

/// An output with the name of an input follows that input's binding, and so
/// replaces the field that was read.
std::string outputName(const Operator &op, const Variable &output,
                       const std::vector<std::string> &inputNames,
                       const std::string &group);

struct BoundService {
  std::vector<BoundOperator> chain;
  std::string group; ///< As the program says, or as its inputs imply.
  std::optional<std::vector<std::string>> keep; ///< By their full names.
  /// For each name that the reduction has: its field, or those of a vector.
  std::map<std::string, std::vector<std::string>> reduced;
  /// What the first operator reads, and where each field of it comes from.
  Layout layout;
  std::vector<Source> sources;
  Projection projection;
  bool storesCoordinates = false;
  std::vector<Field> stored; ///< By the operators' last sweep.

  bool keeps(const std::string &field) const;
  std::string coordinatesName() const;
  ParamSet initialParams() const;
  FeatureSet emptyFeatures() const;
};

/// "there is no field 'x'", with those that there are.
std::string describeMissingField(const std::string &name,
                                 const std::vector<Field> &fields);

/// An error with the line and a caret.
Error errorIn(const Operator &op, Location location,
              const std::string &message);

/// All that can be done without data: no fields are listed.
/// If `standalone` is given, includes may be read from the disk, and are
/// added to its operators.
Expected<BoundService> parseService(const ServiceProgram &program,
                                    ServiceProgram *standalone = nullptr);

Expected<BoundService> bindService(const ServiceProgram &program,
                                   const Layout &layout);

/// Packed fields just as the service's operators declare them.
Layout declaredLayout(const BoundService &service);

} // namespace ds
