#include "backends/cpu/trees/simd_trees.h"

#include <algorithm>

namespace ferrule::cpu {
namespace {

constexpr size_t kMostLeaves = 256;
constexpr uint32_t kPlaneThresholds = SimdTree::kPlaneThresholds;

uint32_t four_times(uint32_t byte) { return (byte & 0xFFU) * 0x01010101U; }

/// Appends the nodes under `link` in preorder, and their leaves from left to right. A node's
/// `plane` holds its branch's number until the caller replaces it. Returns false if there are too
/// many leaves.
bool unfold(const ops::Forest& forest, ops::TreeLink link, size_t depth,
            std::vector<SimdTree::Node>& nodes, std::vector<int32_t>& leaves) {
  if (link < 0) {
    leaves.push_back(~link);
    return leaves.size() <= kMostLeaves;
  }
  const size_t own = nodes.size();
  nodes.push_back({.plane = static_cast<uint32_t>(link), .first = four_times(leaves.size())});
  const auto [fails, passes] = forest.branches[link].next;
  if (depth == kMostLeaves || !unfold(forest, fails, depth + 1, nodes, leaves)) return false;
  nodes[own].middle = four_times(leaves.size());
  return unfold(forest, passes, depth + 1, nodes, leaves);
}

/// See ThresholdSearch.
std::vector<std::vector<int32_t>> search_levels(const std::vector<uint32_t>& sorted) {
  constexpr size_t kFan = ThresholdSearch::kFan;
  std::vector<std::vector<int32_t>> levels;
  for (size_t span = 1; span <= sorted.size(); span *= kFan) {
    auto& level =
        *levels.emplace(levels.begin(), (sorted.size() / (span * kFan) + 1) * kFan, INT32_MAX);
    for (size_t i = 0; i < sorted.size() / span; ++i) {
      level[i] = static_cast<int32_t>(sorted[(i + 1) * span - 1] ^ ThresholdSearch::kSign);
    }
  }
  return levels;
}

}  // namespace

std::optional<SimdTrees> SimdTrees::of(const ops::Forest& forest, const KeyColumns& columns,
                                       const VoteAccumulator& accumulator) {
  SimdTrees simd_trees;
  for (const ops::TreeLink root : forest.roots) {
    const size_t first_node = simd_trees.nodes_.size();
    std::vector<int32_t> leaves;
    if (!unfold(forest, root, 0, simd_trees.nodes_, leaves)) return std::nullopt;
    simd_trees.trees_.push_back({first_node, simd_trees.tables_.size(), std::ssize(leaves)});
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      if (leaf % 16 == 0) simd_trees.tables_.emplace_back();
      for (int byte = 0; byte < 4; ++byte) {
        simd_trees.tables_.back().bytes[byte][leaf % 16] =
            accumulator.token_of(leaves[leaf]) >> (8 * byte);
      }
    }
  }

  std::vector<std::vector<uint32_t>> thresholds(columns.count());
  for (const Cut cut : columns.cuts()) thresholds[cut.column].push_back(cut.threshold);
  std::vector<uint32_t> first_planes;
  for (std::vector<uint32_t>& sorted : thresholds) {
    std::ranges::sort(sorted);
    sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());
    const int64_t planes = ceil_div(std::ssize(sorted), kPlaneThresholds);
    simd_trees.columns_.push_back({search_levels(sorted), planes});
    first_planes.push_back(std::exchange(simd_trees.planes_, simd_trees.planes_ + planes));
  }
  for (SimdTree::Node& node : simd_trees.nodes_) {
    const Cut cut = columns.cuts()[node.plane];
    const std::vector<uint32_t>& sorted = thresholds[cut.column];
    const uint32_t rank = std::ranges::lower_bound(sorted, cut.threshold) - sorted.begin();
    node.plane = first_planes[cut.column] + rank / kPlaneThresholds;
    node.threshold = four_times(rank % kPlaneThresholds - 128);
  }
  return simd_trees;
}

int64_t SimdTrees::cycles(const Kernels& kernels) const {
  int64_t for_a_row = planes_ / 2;
  for (const Column& column : columns_) for_a_row += 2 * std::ssize(column.levels);
  return 10 * std::ssize(nodes_) + 30 * std::ssize(tables_) + 60 * std::ssize(trees_) +
         for_a_row * SimdTree::rows(kernels.lanes);
}

void SimdTrees::make_planes(const Kernels& kernels, const uint32_t* keys, int8_t* planes) const {
  const int64_t rows = SimdTree::rows(kernels.lanes);
  for (const Column& column : columns_) {
    ThresholdSearch search{.level_count = std::ssize(column.levels)};
    std::ranges::transform(column.levels, search.levels,
                           [](const auto& each) { return each.data(); });
    kernels.tree_planes(search, keys, column.planes, planes);
    planes += column.planes * rows;
    keys += rows;
  }
}

void SimdTrees::evaluate(const Kernels& kernels, int64_t tree, const int8_t* planes, float* sums,
                         uint32_t* tokens) const {
  const Tree& t = trees_[tree];
  kernels.evaluate_tree(
      {nodes_.data() + t.first_node, &tables_[t.first_table], t.leaves, planes, sums, tokens});
}

}  // namespace ferrule::cpu
