#include "base/memory.h"

#include <algorithm>
#include <cstring>

#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

bool is_aligned(const void* memory) {
  return reinterpret_cast<uintptr_t>(memory) % kAlignment == 0;
}

TEST(Allocate, AlignsSmallAndLargeBlocks) {
  for (const size_t bytes : {0, 1, 4097, 3 << 20}) {
    const std::shared_ptr<void> memory = allocate(bytes);
    ASSERT_NE(memory, nullptr);
    EXPECT_TRUE(is_aligned(memory.get()));
    std::memset(memory.get(), 1, bytes);
  }
  EXPECT_THAT(error_of([] { allocate(SIZE_MAX); }), ::testing::HasSubstr("out of memory"));
}

TEST(Slabs, GivesAlignedPartsThatDoNotOverlapAndOutliveIt) {
  for (const size_t expected : {size_t{1000}, size_t{3} << 20}) {
    const std::vector<size_t> sizes{1, 0, 100, 3'000'001, 1'500'000, 5'000'000, 17'000'000, 7};
    std::vector<std::shared_ptr<void>> parts;
    {
      Slabs slabs;
      for (const size_t size : sizes) {
        parts.push_back(slabs.take(size, expected));
        std::memset(parts.back().get(), static_cast<int>(parts.size()), size);
      }
    }
    for (size_t i = 0; i < sizes.size(); ++i) {
      const auto* bytes = static_cast<const uint8_t*>(parts[i].get());
      EXPECT_EQ(reinterpret_cast<uintptr_t>(bytes) % kAlignment, 0);
      EXPECT_EQ(std::count(bytes, bytes + sizes[i], i + 1), sizes[i]);
    }
  }
}

TEST(Scratch, HandsOutDisjointBlocksAndTheSameOnesAfterAReset) {
  const std::vector<size_t> sizes{0, 1, 100, 5000, 3, 70'000, 64, 9000};
  Scratch scratch;
  std::vector<uint8_t*> blocks;
  for (const size_t bytes : sizes) {
    blocks.push_back(static_cast<uint8_t*>(scratch.take(bytes)));
    EXPECT_TRUE(is_aligned(blocks.back()));
    std::memset(blocks.back(), static_cast<int>(blocks.size()), bytes);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    EXPECT_EQ(std::count(blocks[i], blocks[i] + sizes[i], i + 1), sizes[i]);
  }
  scratch.reset();
  for (size_t i = 0; i < sizes.size(); ++i) EXPECT_EQ(scratch.take(sizes[i]), blocks[i]);
}

TEST(Scratch, WorksAfterARequestThatIsTooLarge) {
  Scratch scratch;
  void* first = scratch.take(8);
  EXPECT_THAT(error_of([&] { scratch.take(SIZE_MAX); }), ::testing::HasSubstr("out of memory"));
  scratch.reset();
  EXPECT_EQ(scratch.take(8), first);
}

}  // namespace
}  // namespace ferrule::testing
