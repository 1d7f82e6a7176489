#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "base/shapes.h"
#include "ops/call.h"

namespace ferrule::ops {

/// The elements of a plane that one interpolated sample reads, and their weights. It is built once
/// for a position, an axis at a time, and then applied to every channel.
class Stencil {
 public:
  struct Tap {
    int64_t index;
    double weight;
  };

  /// With room for `width` taps on each of `rank` axes.
  Stencil(Call& call, size_t rank, int64_t width) {
    if (rank > 8) fail(ErrorKind::Unsupported, "it can interpolate 8 axes, but not {}", rank);
    taps_ = call.scratch<Tap>(element_count(filled(rank, width)));
  }

  /// The same in the caller's memory.
  explicit Stencil(Tap* room) : taps_(room) {}

  /// Starts a sample, which will be multiplied by `weight`.
  void reset(double weight = 1) {
    taps_[0] = {0, weight};
    count_ = 1;
  }

  /// Adds the next axis, with taps whose indices lie in [0, size).
  void add_axis(int64_t size, std::span<const Tap> taps) {
    const int64_t width = std::ssize(taps);
    for (int64_t i = count_; i-- > 0;) {
      const Tap earlier = taps_[i];
      for (int64_t j = 0; j < width; ++j) {
        taps_[i * width + j] = {earlier.index * size + taps[j].index,
                                earlier.weight * taps[j].weight};
      }
    }
    count_ *= width;
  }

  std::span<const Tap> taps() const { return {taps_, static_cast<size_t>(count_)}; }

  /// Appends the taps that apply() reads.
  void append_to(std::vector<Tap>& list) const {
    for (const Tap& tap : taps()) {
      if (tap.weight != 0) list.push_back(tap);
    }
  }

  template <class T>
  T apply(const T* plane) const {
    double sum = 0;
    for (const Tap& tap : taps()) {
      // A sample that lies on a pixel does not read its neighbours, which may hold NaN.
      if (tap.weight != 0) sum += plane[tap.index] * tap.weight;
    }
    return static_cast<T>(sum);
  }

 private:
  Tap* taps_;
  int64_t count_ = 0;
};

/// floor(position), or something far outside any tensor if that cannot be represented.
inline int64_t floor_index(double position) {
  constexpr double kFar = 0x1p60;
  return static_cast<int64_t>(position > -kFar ? std::floor(std::min(position, kFar)) : -kFar);
}

/// Keys' cubic convolution kernel with the coefficient `a`.
inline double cubic_weight(double distance, double a) {
  const double d = std::abs(distance);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d >= 2 ? 0 : a * (((d - 5) * d + 8) * d - 4);
}

}  // namespace ferrule::ops
