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

/// Intersection over union (IoU). 0 if the boxes do not overlap.
float overlap(const Box& a, const Box& b);

/// Greedy non-maximum suppression (NMS), for any box type that has an overlap(). `candidates` are
/// indices into `boxes` and `scores`, and none may have a NaN score. The list is reordered, and the
/// result is a prefix of it: at most `most` indices, best first, with ties going to the lower
/// index. No kept box overlaps an earlier one by more than `most_overlap`.
template <class AnyBox>
std::span<const int64_t> suppress_overlaps(const AnyBox* boxes, const float* scores,
                                           std::span<int64_t> candidates, float most_overlap,
                                           size_t most) {
  const auto is_worse = [&](int64_t a, int64_t b) {
    return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
  };
  // A heap, because usually only a few of many candidates are examined. It is stored backwards, so
  // that it frees the front of the list as it shrinks.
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
