#include "backends/cpu/trees/sweeper.h"

#include <algorithm>

namespace ferrule::cpu {
namespace {

constexpr size_t kMostLeaves = 256;
constexpr uint32_t kPlaneThresholds = TreeSweep::kPlaneThresholds;

uint32_t four_times(uint32_t byte) { return (byte & 0xFFU) * 0x01010101U; }

/// Adds the nodes under `link`, each before its own, and their leaves from left to right. For now a
/// node's plane is its branch's number. False if there are too many leaves.
bool unfold(const ops::Forest& forest, ops::TreeLink link, size_t depth,
            std::vector<TreeSweep::Node>& nodes, std::vector<int32_t>& leaves) {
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

std::optional<Sweeper> Sweeper::of(const ops::Forest& forest, const KeyColumns& columns,
                                   const Tally& tally) {
  Sweeper sweeper;
  for (const ops::TreeLink root : forest.roots) {
    const size_t first_node = sweeper.nodes_.size();
    std::vector<int32_t> leaves;
    if (!unfold(forest, root, 0, sweeper.nodes_, leaves)) return std::nullopt;
    sweeper.trees_.push_back({first_node, sweeper.tables_.size(), std::ssize(leaves)});
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      if (leaf % 16 == 0) sweeper.tables_.emplace_back();
      for (int byte = 0; byte < 4; ++byte) {
        sweeper.tables_.back().bytes[byte][leaf % 16] = tally.token_of(leaves[leaf]) >> (8 * byte);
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
    sweeper.columns_.push_back({search_levels(sorted), planes});
    first_planes.push_back(std::exchange(sweeper.planes_, sweeper.planes_ + planes));
  }
  for (TreeSweep::Node& node : sweeper.nodes_) {
    const Cut cut = columns.cuts()[node.plane];
    const std::vector<uint32_t>& sorted = thresholds[cut.column];
    const uint32_t rank = std::ranges::lower_bound(sorted, cut.threshold) - sorted.begin();
    node.plane = first_planes[cut.column] + rank / kPlaneThresholds;
    node.threshold = four_times(rank % kPlaneThresholds - 128);
  }
  return sweeper;
}

int64_t Sweeper::cycles(const Kernels& kernels) const {
  int64_t for_a_row = planes_ / 2;
  for (const Column& column : columns_) for_a_row += 2 * std::ssize(column.levels);
  return 10 * std::ssize(nodes_) + 30 * std::ssize(tables_) + 60 * std::ssize(trees_) +
         for_a_row * TreeSweep::rows(kernels.lanes);
}

void Sweeper::make_planes(const Kernels& kernels, const uint32_t* keys, int8_t* planes) const {
  const int64_t rows = TreeSweep::rows(kernels.lanes);
  for (const Column& column : columns_) {
    ThresholdSearch search{.level_count = std::ssize(column.levels)};
    std::ranges::transform(column.levels, search.levels,
                           [](const auto& each) { return each.data(); });
    kernels.tree_planes(search, keys, column.planes, planes);
    planes += column.planes * rows;
    keys += rows;
  }
}

void Sweeper::sweep(const Kernels& kernels, int64_t tree, const int8_t* planes, float* sums,
                    uint32_t* tokens) const {
  const Tree& t = trees_[tree];
  kernels.tree_sweep(
      {nodes_.data() + t.first_node, &tables_[t.first_table], t.leaves, planes, sums, tokens});
}

}  // namespace ferrule::cpu
