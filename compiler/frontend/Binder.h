// Checks a chain of operators, and matches their inputs to a layout's fields.
#pragma once

#include "abi/Image.h"
#include "compiler/frontend/Ast.h"

namespace ds {

struct BoundOperator {
  std::unique_ptr<Operator> op;
  /// For each input, the field that it reads, or one for each component.
  std::vector<std::vector<std::string>> inputFields;
  std::vector<std::string> bindingOrigins; ///< Empty for an input not bound.
  std::vector<Field> before; ///< The record that reaches this operator,
  std::vector<Field> after;  ///< and the one that leaves it.
  /// The operator again, as a `record` body, if its loop could be raised.
  std::unique_ptr<Operator> raised;

  /// A `sample` or `filter` body runs as a `block` body would, on records that
  /// are cut from this field's scalars. Null for other bodies.
  const Field *regroupedField() const;
  /// An output with the name of an input follows that input's binding, and so
  /// replaces the field that was read.
  Field outputField(const Variable &output) const;
};

struct BoundService {
  std::vector<BoundOperator> chain;
  /// What the first operator reads, and where each field of it comes from.
  Layout layout;
  std::vector<Source> sources;
  Projection projection;
  bool storesCoordinates = false;
  std::vector<Field> stored; ///< By the operators' last sweep.

  ParamSet initialParams() const;
  FeatureSet emptyFeatures() const;
};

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
