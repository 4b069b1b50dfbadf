#include "abi/MathLibrary.h"

#include "abi/KernelAbi.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numbers>

// SLEEF's "cinz" forms use no fused multiply-add, and so agree between scalar
// and vector code on every processor. Its header hides the vector forms from a
// file built without AVX, and only their addresses are needed here.
// clang-format off
#define DS_SLEEF_FUNCTIONS(BOTH, DOUBLE)                                       \
  BOTH(acos, 1, u10)  BOTH(asin, 1, u10)  BOTH(atan, 1, u10)                   \
  BOTH(cbrt, 1, u10)  BOTH(cos, 1, u10)   BOTH(exp, 1, u10)                    \
  BOTH(exp2, 1, u10)  BOTH(exp10, 1, u10) BOTH(expm1, 1, u10)                  \
  BOTH(log, 1, u10)   BOTH(log10, 1, u10) BOTH(log2, 1, u10)                   \
  BOTH(pow, 2, u10)   BOTH(sin, 1, u10)   BOTH(tan, 1, u10)                    \
  /* The float forms of these exceed 1 ULP for small results. */               \
  DOUBLE(atan2, 2, u10) DOUBLE(atanh, 1, u10) DOUBLE(erf, 1, u10)              \
  DOUBLE(hypot, 2, u05) DOUBLE(tanh, 1, u10)
// clang-format on

// SLEEF's name for each vector form that this processor may have, and ours.
#ifdef __x86_64__
#define DS_VECTORS(FORM, name, error)                                          \
  FORM(name, d4_##error##avx, f64x4)                                           \
  FORM(name, f8_##error##avx, f32x8)                                           \
  FORM(name, d8_##error##avx512fnofma, f64x8)                                  \
  FORM(name, f16_##error##avx512fnofma, f32x16)
#else
#define DS_VECTORS(FORM, name, error)                                          \
  FORM(name, d2_##error##advsimdnofma, f64x2)                                  \
  FORM(name, f4_##error##advsimdnofma, f32x4)
#endif

#define DS_DECLARE_FORM(name, theirs, ours) void Sleef_cinz_##name##theirs();
#define DS_DECLARE(name, arity, error)                                         \
  void Sleef_cinz_##name##d1_##error##purec();                                 \
  void Sleef_cinz_##name##f1_##error##purec();                                 \
  DS_VECTORS(DS_DECLARE_FORM, name, error)

#define DS_IMPORT_FORM(name, theirs, ours)                                     \
  imports[prefix + #name "." #ours] = Sleef_cinz_##name##theirs;
#define DS_IMPORT(name, arity, error) DS_VECTORS(DS_IMPORT_FORM, name, error)

#define DS_BOTH(name, arity, error)                                            \
  {#name, arity, Sleef_cinz_##name##d1_##error##purec,                         \
   Sleef_cinz_##name##f1_##error##purec, true},
#define DS_DOUBLE(name, arity, error)                                          \
  {#name, arity, Sleef_cinz_##name##d1_##error##purec, nullptr, true},

// NOLINTBEGIN(readability-identifier-naming): SLEEF's names.
extern "C" {
DS_SLEEF_FUNCTIONS(DS_DECLARE, DS_DECLARE)
double Sleef_cinz_acoshd1_u10purec(double);
double Sleef_cinz_asinhd1_u10purec(double);
double Sleef_cinz_coshd1_u10purec(double);
double Sleef_cinz_sinhd1_u10purec(double);
double Sleef_cinz_log1pd1_u10purec(double);
double Sleef_cinz_erfcd1_u15purec(double);
double Sleef_cinz_lgammad1_u10purec(double);
double Sleef_cinz_tgammad1_u10purec(double);
}
// NOLINTEND(readability-identifier-naming)

namespace ds {
namespace {

using Address = MathFunction::Address;

template <class Signature>
Address address(Signature *function) {
  return reinterpret_cast<Address>(function);
}

template <class T>
T call(Address function, unsigned arity, T x, T y) {
  return arity == 1 ? reinterpret_cast<T (*)(T)>(function)(x)
                    : reinterpret_cast<T (*)(T, T)>(function)(x, y);
}

double logarithm(double x) {
  return call(Sleef_cinz_logd1_u10purec, 1, x, 0.0);
}

// SLEEF overflows on the way for the largest arguments of these five.
constexpr double squareOverflows = 1e150;
constexpr double expOverflows = 709;

double halfExp(double x) {
  // This multiple of ln 2 happens to lie very close to a double, so it can be
  // taken out of the exponent with no error to speak of.
  constexpr int multiple = 2043;
  constexpr double shift = 0x1.62066151add8bp+10;
  return std::ldexp(call(Sleef_cinz_expd1_u10purec, 1, x - shift, 0.0),
                    multiple - 1);
}

double wideAcosh(double x) {
  return x > squareOverflows ? logarithm(x) + std::numbers::ln2
                             : Sleef_cinz_acoshd1_u10purec(x);
}

double wideAsinh(double x) {
  return std::fabs(x) > squareOverflows
             ? std::copysign(wideAcosh(std::fabs(x)), x)
             : Sleef_cinz_asinhd1_u10purec(x);
}

double wideCosh(double x) {
  return std::fabs(x) > expOverflows ? halfExp(std::fabs(x))
                                     : Sleef_cinz_coshd1_u10purec(x);
}

double wideSinh(double x) {
  return std::fabs(x) > expOverflows ? std::copysign(halfExp(std::fabs(x)), x)
                                     : Sleef_cinz_sinhd1_u10purec(x);
}

double wideLog1p(double x) {
  return x > squareOverflows ? logarithm(x) : Sleef_cinz_log1pd1_u10purec(x);
}

double scaleByPowerOfTwo(double x, double exponent) {
  return std::ldexp(x, int(exponent));
}

double quantileOfElement(const Summary *elements, int64_t element, double p) {
  return quantile(elements[element], p);
}

int64_t locateRows(abi::Table *table, int64_t *keys, int64_t count) {
  if (table->locate)
    table->locate(table, keys, count);
  return table->capacity;
}

template <class To, class From>
To convert(From value) {
  return static_cast<To>(value);
}

std::map<std::string, Address, std::less<>> listImports() {
  // What LLVM calls where the processor lacks an instruction. IEEE 754 fixes
  // each of these results, so the C library's will do.
  std::map<std::string, Address, std::less<>> imports = {
      {"memcpy", address(std::memcpy)},
      {"memmove", address(std::memmove)},
      {"memset", address(std::memset)},
      {"__extendhfsf2", address(convert<float, _Float16>)},
      {"__extendhfdf2", address(convert<double, _Float16>)},
      {"__truncsfhf2", address(convert<_Float16, float>)},
      {"__truncdfhf2", address(convert<_Float16, double>)},
      {"ceil", address<double(double)>(std::ceil)},
      {"ceilf", address<float(float)>(std::ceil)},
      {"floor", address<double(double)>(std::floor)},
      {"floorf", address<float(float)>(std::floor)},
      {"rint", address<double(double)>(std::rint)},
      {"rintf", address<float(float)>(std::rint)},
      {"round", address<double(double)>(std::round)},
      {"roundf", address<float(float)>(std::round)},
      {"trunc", address<double(double)>(std::trunc)},
      {"truncf", address<float(float)>(std::trunc)},
      {"fma", address<double(double, double, double)>(std::fma)},
      {"fmaf", address<float(float, float, float)>(std::fma)}};
  std::string prefix(abi::importPrefix);
  imports[prefix + "locate"] = address(locateRows);
  imports[prefix + "quantile"] = address(quantileOfElement);
  for (const MathFunction &function : mathFunctions()) {
    std::string stem = prefix + std::string(function.name);
    imports[stem + ".f64"] = function.f64;
    imports[stem + ".f32"] = function.f32;
  }
  DS_SLEEF_FUNCTIONS(DS_IMPORT, DS_IMPORT)
  return imports;
}

} // namespace

double MathFunction::operator()(double x, double y) const {
  return call(f64, arity, x, y);
}

float MathFunction::operator()(float x, float y) const {
  return f32 ? call(f32, arity, x, y) : float((*this)(double(x), double(y)));
}

std::span<const MathFunction> mathFunctions() {
  static const MathFunction functions[] = {
      {"acosh", 1, address(wideAcosh)},
      {"asinh", 1, address(wideAsinh)},
      {"cosh", 1, address(wideCosh)},
      {"sinh", 1, address(wideSinh)},
      {"log1p", 1, address(wideLog1p)},
      {"erfc", 1, address(Sleef_cinz_erfcd1_u15purec)},
      {"lgamma", 1, address(Sleef_cinz_lgammad1_u10purec)},
      {"tgamma", 1, address(Sleef_cinz_tgammad1_u10purec)},
      // These are exact, so every C library agrees.
      {"fmod", 2, address<double(double, double)>(std::fmod)},
      {"remainder", 2, address<double(double, double)>(std::remainder)},
      {"logb", 1, address<double(double)>(std::logb)},
      {"ldexp", 2, address(scaleByPowerOfTwo)},
      {"nextafter", 2, address<double(double, double)>(std::nextafter),
       address<float(float, float)>(std::nextafter)},
      DS_SLEEF_FUNCTIONS(DS_BOTH, DS_DOUBLE)};
  return functions;
}

const MathFunction *findMathFunction(std::string_view name) {
  auto functions = mathFunctions();
  auto found = std::ranges::find(functions, name, &MathFunction::name);
  return found == functions.end() ? nullptr : &*found;
}

Address findImport(std::string_view symbol) {
  // Never destroyed: a tap's thread may link while the process exits.
  static const auto &imports = *new auto(listImports());
  auto found = imports.find(symbol);
  return found == imports.end() ? nullptr : found->second;
}

} // namespace ds
