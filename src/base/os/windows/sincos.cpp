// GCC merges the sine and cosine of one angle into a call of these. MinGW's own use the x87 unit,
// which gives wrong results for large angles; cmake/Windows.cmake replaces its other functions.
#include <cmath>

// The volatile copies keep GCC from merging the two calls here as well.

extern "C" void sincos(double angle, double* sine, double* cosine) {
  const volatile double same = angle;
  *sine = std::sin(angle);
  *cosine = std::cos(same);
}

extern "C" void sincosf(float angle, float* sine, float* cosine) {
  const volatile float same = angle;
  *sine = std::sin(angle);
  *cosine = std::cos(same);
}
