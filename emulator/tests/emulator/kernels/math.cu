// libdevice on the device, and the C library in double precision on the host.
// Odd operations are in single precision. Arguments and results are the bits of doubles.
#include "host_reference.h"

#define UNARY(X) \
  X(exp) X(exp2) X(exp10) X(expm1) X(log) X(log2) X(log10) X(log1p) X(sin) X(cos) X(tan) X(asin) \
  X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) X(erf) X(erfc) X(cbrt) \
  X(sqrt) X(round) X(logb) X(tgamma)
#define BINARY(X) X(pow) X(fmod) X(remainder) X(atan2) X(hypot) X(fdim)

#ifdef __CUDA__
#define DECLARE_UNARY(name) extern "C" DEVICE double __nv_##name(double); extern "C" DEVICE float __nv_##name##f(float);
#define DECLARE_BINARY(name) \
  extern "C" DEVICE double __nv_##name(double, double); extern "C" DEVICE float __nv_##name##f(float, float);
UNARY(DECLARE_UNARY) BINARY(DECLARE_BINARY)
#define CALL(name, ...) (single ? __nv_##name##f(__VA_ARGS__) : __nv_##name(__VA_ARGS__))
#else
#include <math.h>
#define CALL(name, ...) (single ? float(name(__VA_ARGS__)) : name(__VA_ARGS__))
#endif

DEVICE u64 evaluate(unsigned operation, u64 first, u64 second) {
  bool single = operation % 2;
  double a = bits_as<double>(first), b = bits_as<double>(second);
  if (single) a = float(a), b = float(b);
#define CASE_UNARY(name) case __COUNTER__: return bits_as<u64>(CALL(name, a));
#define CASE_BINARY(name) case __COUNTER__: return bits_as<u64>(CALL(name, a, b));
  switch (operation / 2) { UNARY(CASE_UNARY) BINARY(CASE_BINARY) }
  return UNKNOWN;
}
