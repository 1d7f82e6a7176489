// Decision trees, and the distances that support vector machines need.
#include "ops/ml/forest.h"

#include <random>

#include "support/compiled_graph.h"

namespace ferrule::testing {
namespace {

constexpr int kTreeFeatures = 5;

/// Adds a random tree whose leaves each vote for `votes` targets.
ops::TreeLink grow_tree(ops::GrowingForest& forest, int leaves, int votes, std::mt19937& random) {
  std::uniform_real_distribution<float> number(-1, 1);
  if (leaves == 1) {
    for (int target = 0; target < votes; ++target) {
      forest.vote_targets.push_back(target);
      forest.vote_weights.push_back(number(random));
    }
    forest.leaf_starts.push_back(static_cast<int32_t>(forest.vote_targets.size()));
    return ~static_cast<ops::TreeLink>(forest.leaf_starts.size() - 2);
  }
  // Lopsided, as boosted trees are.
  const int few = 1 + static_cast<int>(random() % std::min(leaves - 1, 16));
  const int left = random() % 2 == 0 ? few : leaves - few;
  const ops::TreeLink fails = grow_tree(forest, left, votes, random);
  const ops::TreeLink passes = grow_tree(forest, leaves - left, votes, random);
  forest.branches.push_back({number(random),
                             static_cast<int32_t>(random() % kTreeFeatures),
                             static_cast<ops::Branch::Test>(random() % 2),
                             static_cast<int16_t>(random() % 2),
                             {fails, passes}});
  return static_cast<ops::TreeLink>(forest.branches.size() - 1);
}

void plant(TestGraph& g, int trees, int leaves, int targets) {
  std::mt19937 random(leaves);
  ops::GrowingForest forest{.set_starts = {0}, .leaf_starts = {0}, .targets = targets};
  for (int tree = 0; tree < trees; ++tree) {
    forest.roots.push_back(grow_tree(forest, leaves, targets, random));
  }
  g.outputs({ops::add_forest(g, g.input({Dim::symbol("n"), kTreeFeatures}), std::move(forest))});
}

TEST(ForestStep, SweepsSmallTreesToTheSameBits) {
  for (const auto& [trees, leaves] : {std::pair(150, 9), {20, 16}, {20, 17}, {90, 33}, {12, 256}}) {
    for (const int targets : {1, 5}) {
      SCOPED_TRACE(fmt::format("{} leaves, {} targets", leaves, targets));
      TestGraph g;
      plant(g, trees, leaves, targets);
      expect_kernel("tree sweep", g, {{with_non_finite({1530, kTreeFeatures}, 37)}, 0});
    }
  }
}

TEST(ForestStep, WalksLargeTreesAndFewRowsToTheSameBits) {
  for (const int targets : {1, 5}) {
    TestGraph g;
    plant(g, 14, 257, targets);
    for (const int64_t rows : {1, 6, 7, 11, 12, 13, 25, 1100}) {
      SCOPED_TRACE(fmt::format("{} rows, {} targets", rows, targets));
      expect_kernel("tree walk", g, {{with_non_finite({rows, kTreeFeatures}, 7)}, 0});
    }
  }
}

TEST(DistancesStep, CoversEachRemainderAndBand) {
  for (const int64_t depth : {1, 3, 8, 17, 70, 600}) {
    for (const char* metric : {"sqeuclidean", "euclidean"}) {
      TestGraph g;
      g.outputs({g("com.microsoft::CDist", {g.input({9, depth}), g.input({61, depth})},
                   {{"metric", metric}})});
      expect_kernel("distances", g);
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
