#include "ops/vision/box.h"

#include <gmock/gmock.h>

#include <vector>

namespace ferrule::image {
namespace {

TEST(Box, OverlapIsIntersectionOverUnion) {
  const Box square = Box::between(2, 2, 0, 0);
  EXPECT_FLOAT_EQ(overlap(square, Box::around(2, 1, 2, 2)), 1.0F / 3);
  EXPECT_EQ(overlap(square, Box::between(3, 3, 4, 4)), 0);
  EXPECT_EQ(overlap(square, Box::around(1, 1, 0, 0)), 0);
}

TEST(Box, ASuppressedBoxSuppressesNoOther) {
  const std::vector<Box> boxes{{0, 0, 2, 1}, {1, 0, 3, 1}, {2, 0, 4, 1}, {9, 0, 10, 1}};
  const std::vector<float> scores{0.9F, 0.8F, 0.7F, 0.9F};
  std::vector<int64_t> candidates{3, 2, 1, 0};
  const auto kept = suppress_overlaps(boxes.data(), scores.data(), candidates, 0.25F, 9);
  EXPECT_THAT(std::vector(kept.begin(), kept.end()), ::testing::ElementsAre(0, 3, 2));
}

}  // namespace
}  // namespace ferrule::image
