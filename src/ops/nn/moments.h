#pragma once

#include <cmath>
#include <cstdint>

namespace ferrule::ops {

struct Moments {
  double mean = 0;
  double variance = 0;

  double inverse_deviation(double epsilon) const { return 1 / std::sqrt(variance + epsilon); }
};

/// `count` runs of `length` elements each, whose starts are `stride` apart.
struct Runs {
  int64_t length;
  int64_t count = 1;
  int64_t stride = 0;
};

/// The mean square of the elements' distances from `centre`.
template <class T>
double mean_square(const T* x, const Runs& runs, double centre) {
  double sum = 0;
  for (int64_t run = 0; run < runs.count; ++run) {
    const T* from = x + run * runs.stride;
    for (int64_t i = 0; i < runs.length; ++i) sum += (from[i] - centre) * (from[i] - centre);
  }
  return sum / static_cast<double>(runs.count * runs.length);
}

/// The two-pass algorithm, because E[x^2] - E[x]^2 suffers cancellation when the mean is large.
template <class T>
Moments moments_of(const T* x, const Runs& runs) {
  double sum = 0;
  for (int64_t run = 0; run < runs.count; ++run) {
    const T* from = x + run * runs.stride;
    for (int64_t i = 0; i < runs.length; ++i) sum += from[i];
  }
  const double mean = sum / static_cast<double>(runs.count * runs.length);
  return {mean, mean_square(x, runs, mean)};
}

}  // namespace ferrule::ops
