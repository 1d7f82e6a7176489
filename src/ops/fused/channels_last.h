// NHWC (channels-last) images.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/check.h"

namespace ferrule::ops {

/// The permutation that takes an image's channels from axis 1 to the end, or else back.
inline std::vector<int64_t> channels_permutation(size_t rank, bool to_last) {
  require(rank > 2, "an image has at least three axes, not {}", rank);
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, to_last ? axes.begin() + 2 : axes.end() - 1, axes.end());
  return axes;
}

}  // namespace ferrule::ops
