#include "cpu/trees/sweeper.h"

#include <algorithm>
#include <bit>

namespace ferrule::cpu {
namespace {

constexpr size_t kMostLeaves = 256;
constexpr uint32_t kPlaneThresholds = 255;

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

/// Replaces each key by the number of thresholds that it is above.
void rank_keys(const uint32_t* search, int levels, uint32_t* keys, int64_t count) {
  constexpr int kTogether = 8;
  for (; count > 0; count -= kTogether, keys += kTogether) {
    size_t at[kTogether] = {1, 1, 1, 1, 1, 1, 1, 1};
    for (int level = 0; level < levels; ++level) {
#pragma GCC unroll 8
      for (int i = 0; i < kTogether; ++i) at[i] += at[i] + (keys[i] > search[at[i]] ? 1 : 0);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kTogether; ++i) keys[i] = at[i] - (size_t{1} << levels);
  }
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
    const auto levels = static_cast<int>(std::bit_width(sorted.size()));
    std::vector<uint32_t> search(size_t{1} << levels, UINT32_MAX);
    for (size_t rank = 1; rank <= sorted.size(); ++rank) {
      search[(search.size() + rank) >> (std::countr_zero(rank) + 1)] = sorted[rank - 1];
    }
    const int64_t planes = ceil_div(std::ssize(sorted), kPlaneThresholds);
    sweeper.columns_.push_back({std::move(search), levels, planes});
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
  for (const Column& column : columns_) for_a_row += column.levels;
  return 10 * std::ssize(nodes_) + 30 * std::ssize(tables_) + 60 * std::ssize(trees_) +
         for_a_row * TreeSweep::rows(kernels.lanes);
}

void Sweeper::make_planes(const Kernels& kernels, uint32_t* keys, int8_t* planes) const {
  const int64_t rows = TreeSweep::rows(kernels.lanes);
  for (const Column& column : columns_) {
    rank_keys(column.search.data(), column.levels, keys, rows);
    for (int64_t plane = 0; plane < column.planes; ++plane, planes += rows) {
      kernels.tree_plane(keys, static_cast<int32_t>(plane * kPlaneThresholds), planes);
    }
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
