#include "ops/vision/box.h"

namespace ferrule::image {

float overlap(const Box& a, const Box& b) {
  const Box common{std::max(a.left, b.left), std::max(a.top, b.top), std::min(a.right, b.right),
                   std::min(a.bottom, b.bottom)};
  if (common.right <= common.left || common.bottom <= common.top) return 0;
  return common.area() / (a.area() + b.area() - common.area());
}

}  // namespace ferrule::image
