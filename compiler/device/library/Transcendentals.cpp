// The functions of abi/MathLibrary.h that libclc has for a GPU, and that are
// not exact. Its lgamma and tgamma are off by thousands of ULP, and are left
// out.

// OpenCL overloads these, so their symbols are those of C++.
#define DS_UNARY(name)                                                         \
  double name(double);                                                         \
  DS_FORMS(name, (double x), (float x), name(double(x)))
// libclc's lose the sign of -0.
#define DS_KEEPS_ZERO(name)                                                    \
  double name(double);                                                         \
  DS_FORMS(name, (double x), (float x), x == 0 ? x : name(double(x)))
#define DS_BINARY(name, call)                                                  \
  DS_FORMS(name, (double x, double y), (float x, float y),                     \
           call(double(x), double(y)))
#define DS_FORMS(name, doubles, floats, result)                                \
  double name##Of doubles asm("ds.gpu." #name ".f64");                         \
  float name##Of floats asm("ds.gpu." #name ".f32");                           \
  double name##Of doubles { return result; }                                   \
  float name##Of floats { return float(result); }

double atan2(double, double);
double hypot(double, double);
double pow(double, double);

/// libclc's goes wrong for far larger exponents. At this even one, every power
/// is already 0, 1 or infinite.
static double power(double x, double y) {
  constexpr double most = 0x1p64;
  return pow(x, y > most ? most : y < -most ? -most : y);
}

// clang-format off
DS_UNARY(acos) DS_UNARY(acosh) DS_UNARY(asinh) DS_UNARY(atanh) DS_UNARY(cbrt)
DS_UNARY(cos)  DS_UNARY(cosh)  DS_UNARY(erfc)  DS_UNARY(exp)   DS_UNARY(exp2)
DS_UNARY(exp10) DS_UNARY(log)  DS_UNARY(log1p) DS_UNARY(log2)  DS_UNARY(log10)
DS_UNARY(sinh) DS_UNARY(tanh)
DS_KEEPS_ZERO(asin)  DS_KEEPS_ZERO(atan) DS_KEEPS_ZERO(erf)
DS_KEEPS_ZERO(expm1) DS_KEEPS_ZERO(sin)  DS_KEEPS_ZERO(tan)
DS_BINARY(atan2, atan2) DS_BINARY(hypot, hypot) DS_BINARY(pow, power)
    // clang-format on
