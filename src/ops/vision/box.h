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

/// Greedy non-maximum suppression, of any boxes that have an overlap().
/// `candidates` index `boxes` and `scores`, and none has a score
/// that is NaN. It is reordered, and the result is its start: at most `most` indices, best first
/// (the lower of a tie), each overlapping no earlier one by more than `most_overlap`.
template <class AnyBox>
std::span<const int64_t> suppress_overlaps(const AnyBox* boxes, const float* scores,
                                           std::span<int64_t> candidates, float most_overlap,
                                           size_t most) {
  const auto is_worse = [&](int64_t a, int64_t b) {
    return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
  };
  // A heap, because few of many candidates are usually looked at. It lies backwards, so that it
  // frees the front of the list as it shrinks.
  const auto top = candidates.rbegin();
  std::make_heap(top, candidates.rend(), is_worse);
  size_t kept = 0;
  for (auto end = candidates.rend(); end != top && kept < most; --end) {
    std::pop_heap(top, end, is_worse);
    const int64_t best = *(end - 1);
    const auto covers = [&](int64_t i) { return overlap(boxes[i], boxes[best]) > most_overlap; };
    if (std::none_of(candidates.data(), candidates.data() + kept, covers))
      candidates[kept++] = best;
  }
  return candidates.first(kept);
}

}  // namespace ferrule::image
