#include <numeric>

#include "base/shapes.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

TEST(Shape, KeepsItsSizesAcrossTheInlineLimit) {
  for (size_t from = 0; from < 12; ++from) {
    for (size_t to = 0; to < 12; ++to) {
      std::vector<int64_t> expected(from);
      std::iota(expected.begin(), expected.end(), 1);
      Shape shape = expected;
      shape.resize(to, -1);
      expected.resize(to, -1);
      shape.push_back(42);
      expected.push_back(42);
      ASSERT_THAT(shape, ::testing::ElementsAreArray(expected));

      Shape copy = filled(from, 7);
      copy = shape;
      Shape moved = filled(from, 7);
      moved = std::move(shape);
      EXPECT_EQ(copy, Shape(expected));
      EXPECT_EQ(moved, copy);
    }
  }
}

TEST(Shape, CountsOnlyWhatMemoryCouldHold) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  EXPECT_EQ(element_count(Shape{}), 1);
  EXPECT_EQ(element_count(Shape{3, 0, 2}), 0);
  EXPECT_EQ(error_of([] { element_count(Shape{2, -1}); }), "the shape 2x-1 has a negative size");
  // Empty, but its strides would overflow.
  EXPECT_THAT(error_of([] { element_count(Shape{0, kHuge, kHuge}); }),
              ::testing::HasSubstr("too large"));
}

TEST(Shape, IndicesAndStridesWalkInRowMajorOrder) {
  const Shape shape{2, 1, 1, 1, 1, 1, 1, 3, 1, 2};
  Ints index = filled(shape.size(), 0);
  int64_t visited = 0;
  do {
    EXPECT_EQ(offset_of(index, strides_of(shape)), visited++);
  } while (next_index(index, shape));
  EXPECT_EQ(visited, 12);
  EXPECT_EQ(broadcast_strides(Shape{3, 1, 2}, Shape{4, 3, 5, 2}), (Ints{0, 2, 0, 1}));
}

}  // namespace
}  // namespace ferrule::testing
