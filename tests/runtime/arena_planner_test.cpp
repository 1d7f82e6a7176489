#include "runtime/arena_planner.h"

#include <algorithm>
#include <random>

#include "base/memory.h"
#include "base/shapes.h"
#include "support/test_graph.h"

namespace ferrule::testing {
namespace {

using runtime::Allocation;
using runtime::plan_arena;

bool collide(const Allocation& a, const Allocation& b) {
  return a.bytes > 0 && b.bytes > 0 && a.first <= b.last && b.first <= a.last &&
         a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

TEST(ArenaPlanner, NeverOverlapsBlocksThatAreAliveAtOnce) {
  for (uint32_t seed = 1; seed <= 400; ++seed) {
    std::mt19937 random(seed);
    // The last is too large for the slower of the planner's two ways.
    std::vector<Allocation> blocks(seed == 400 ? 2500 : random() % 60);
    const size_t steps = blocks.size() + 1;
    std::vector<size_t> alive(2 * steps);
    for (Allocation& block : blocks) {
      block.bytes = random() % (size_t{1} << random() % 20);
      block.first = random() % steps;
      block.last = block.first + random() % (random() % 4 == 0 ? steps : 2);
      for (size_t t = block.first; t <= block.last; ++t)
        alive[t] += round_up(block.bytes, kAlignment);
    }
    const size_t size = plan_arena(blocks);
    EXPECT_LE(size, 2 * *std::max_element(alive.begin(), alive.end())) << "seed " << seed;
    for (auto a = blocks.begin(); a != blocks.end(); ++a) {
      ASSERT_TRUE(a->offset % kAlignment == 0 && a->offset + a->bytes <= size) << "seed " << seed;
      ASSERT_TRUE(
          std::none_of(blocks.begin(), a, [&](const Allocation& b) { return collide(*a, b); }))
          << "seed " << seed;
    }
  }
}

TEST(ArenaPlanner, NeedsTwoBlocksForAChainAndNothingForNothing) {
  std::vector<Allocation> chain;
  EXPECT_EQ(plan_arena(chain), 0);
  for (size_t step = 0; step < 50; ++step) chain.push_back({1000, step, step + 1});
  EXPECT_EQ(plan_arena(chain), 2048);
}

TEST(ArenaPlanner, RefusesSizesThatWouldOverflow) {
  std::vector<Allocation> huge(20, {SIZE_MAX / 16, 0, 1});
  EXPECT_THAT(error_of([&] { plan_arena(huge); }), ::testing::HasSubstr("too large"));
}

}  // namespace
}  // namespace ferrule::testing
