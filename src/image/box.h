// Arithmetic on the boxes that detectors find.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace ferrule::image {

struct Box {
  float left;
  float top;
  float right;
  float bottom;

  /// From any two opposite corners.
  static Box between(float x1, float y1, float x2, float y2) {
    return {std::min(x1, x2), std::min(y1, y2), std::max(x1, x2), std::max(y1, y2)};
  }
  /// From the centre and the size.
  static Box around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }

  float area() const { return (right - left) * (bottom - top); }
};

/// The area of the intersection over that of the union; 0 if they do not meet.
float overlap(const Box& a, const Box& b);

/// Greedy non-maximum suppression. `candidates` index `boxes` and `scores`, and none has a score
/// that is NaN. It is reordered, and the result is its start: at most `most` indices, best first
/// (the lower of a tie), each overlapping no earlier one by more than `most_overlap`.
std::span<const int64_t> suppress_overlaps(const Box* boxes, const float* scores,
                                           std::span<int64_t> candidates, float most_overlap,
                                           size_t most);

}  // namespace ferrule::image
