#include "image/box.h"

namespace ferrule::image {

float overlap(const Box& a, const Box& b) {
  const Box common{std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
                   std::min(a.bottom, b.bottom)};
  if (common.right <= common.left || common.bottom <= common.top) return 0;
  return common.area() / (a.area() + b.area() - common.area());
}

std::span<const int64_t> suppress_overlaps(const Box* boxes, const float* scores,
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
