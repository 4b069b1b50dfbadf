#include "runtime/model/Params.h"

#include "runtime/model/Ranges.h"
#include "runtime/model/Validation.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

namespace ds {
namespace {

using Scalar = ParamAssignment::Scalar;

template <class T>
Bytes bytesOf(T value) {
  return copyBytes(&value, sizeof(value));
}

template <class T>
std::optional<Bytes> toFloat(double value) {
  auto rounded = static_cast<T>(value);
  if (std::isfinite(value) && !std::isfinite(static_cast<double>(rounded)))
    return std::nullopt;
  return bytesOf(rounded);
}

std::optional<Bytes> toInteger(const Param &param, const Scalar &scalar) {
  __extension__ using Wide = __int128;
  Wide value = 0;
  if (const auto *real = std::get_if<double>(&scalar)) {
    if (std::trunc(*real) != *real || std::fabs(*real) > 0x1p64)
      return std::nullopt;
    value = static_cast<Wide>(*real);
  } else {
    value = std::visit([](auto held) { return Wide(held); }, scalar);
  }
  Wide span = param.isBool ? 2 : Wide(1) << (8 * sizeOf(param.type));
  Wide lowest = isUnsigned(param.type) ? 0 : -span / 2;
  if (value < lowest || value >= lowest + span)
    return std::nullopt;
  // Little-endian, like every processor that kernels are made for.
  return copyBytes(&value, sizeOf(param.type));
}

std::optional<Bytes> convert(const Param &param, const Scalar &scalar) {
  if (!isFloat(param.type))
    return toInteger(param, scalar);
  if (std::holds_alternative<bool>(scalar))
    return std::nullopt;
  double value = std::visit([](auto held) { return double(held); }, scalar);
  if (param.type == ScalarType::F16)
    return toFloat<_Float16>(value);
  return param.type == ScalarType::F32 ? toFloat<float>(value) : bytesOf(value);
}

std::string describeShape(const std::vector<uint64_t> &shape) {
  if (shape.empty())
    return "one value";
  std::vector<std::string> extents;
  for (uint64_t extent : shape)
    extents.push_back(std::to_string(extent));
  return "an array of " + join(extents, " by ");
}

Expected<Param *> find(ParamSet &params, const ParamAssignment &assignment) {
  std::vector<std::string> known, matches;
  Param *found = nullptr;
  for (Param &param : params) {
    if (param.recalls)
      continue;
    std::string qualified = param.op + "." + param.name;
    known.push_back(assignment.name.find('.') == std::string::npos ? param.name
                                                                   : qualified);
    if (known.back() == assignment.name) {
      matches.push_back(qualified);
      found = &param;
    }
  }
  if (matches.size() > 1)
    return errorAt(assignment.origin, "the param " + quote(assignment.name) +
                                          " is ambiguous: write " +
                                          join(matches, " or "));
  if (found)
    return found;
  std::string hint = didYouMean(assignment.name, known);
  if (hint.empty() && !known.empty())
    hint = "; the params are " + join(known);
  return errorAt(assignment.origin,
                 "no operator has a param " + quote(assignment.name) + hint);
}

} // namespace

bool Param::operator==(const Param &other) const {
  return op == other.op && name == other.name && type == other.type &&
         shape == other.shape && isBool == other.isBool &&
         recalls.has_value() == other.recalls.has_value() &&
         (recalls || value == other.value);
}

Expected<const Param *> findParam(const ParamSet &params,
                                  const std::string &name) {
  Expected<Param *> found = find(const_cast<ParamSet &>(params), {name});
  if (!found)
    return found.error();
  return *found;
}

void overlay(ParamSet &params, const ParamSet &values) {
  for (Param &param : params)
    for (const Param &value : values)
      if (param.op == value.op && param.name == value.name) {
        // A command's copy may be from before `specialize` first ran.
        bool staysProvisional = param.isProvisional && value.isProvisional;
        param = value;
        param.isProvisional = staysProvisional;
      }
}

bool areProvisional(const ParamSet &params) {
  return std::ranges::any_of(params, &Param::isProvisional);
}

ParamSet confirmed(ParamSet params) {
  for (Param &param : params)
    param.isProvisional = false;
  return params;
}

std::vector<double> valuesOf(const Param &param) {
  std::vector<double> values;
  size_t size = sizeOf(param.type);
  for (size_t at = 0; at + size <= param.value.size(); at += size)
    values.push_back(double(widen(numberAt(param.type, &param.value[at]))));
  return values;
}

std::string describe(const Param &param) {
  constexpr size_t mostShown = 9;
  std::vector<std::string> shown;
  for (double value : valuesOf(param)) {
    char text[32];
    shown.emplace_back(
        text, param.type == ScalarType::F32
                  ? std::to_chars(text, std::end(text), float(value)).ptr
                  : std::to_chars(text, std::end(text), value).ptr);
  }
  if (shown.size() > mostShown) {
    shown.resize(mostShown);
    shown.back() = "...";
  }
  return param.name + " = " +
         (param.shape.empty() ? join(shown) : "[" + join(shown) + "]");
}

Status assign(ParamSet &params, const ParamAssignment &assignment) {
  Expected<Param *> found = find(params, assignment);
  if (!found)
    return found.error();
  Param &param = **found;
  std::string subject = "the param " + quote(assignment.name);
  if (param.shape != assignment.shape)
    return errorAt(assignment.origin,
                   subject + " takes " + describeShape(param.shape) + ", not " +
                       describeShape(assignment.shape));
  Bytes value;
  for (const Scalar &scalar : assignment.values) {
    std::optional<Bytes> converted = convert(param, scalar);
    if (!converted)
      return errorAt(assignment.origin,
                     subject + " has the type " +
                         (param.isBool ? "bool" : nameOf(param.type)) +
                         ", which cannot hold the value given");
    value.insert(value.end(), converted->begin(), converted->end());
  }
  if (!isValid(
          ParamSet{{.type = param.type, .shape = param.shape, .value = value}}))
    return errorAt(assignment.origin,
                   subject + " is given the wrong number of values");
  param.value = std::move(value);
  return {};
}

} // namespace ds
