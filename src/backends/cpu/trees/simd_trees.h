// SIMD evaluation of small trees, which tests each node for hundreds of rows at once. Like
// QuickScorer (Lucchese et al., 2015) it tests nodes instead of following paths, but a row keeps a
// leaf number and not a bit vector. See SimdTree.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/trees/keys.h"
#include "backends/cpu/trees/votes.h"

namespace ferrule::cpu {

/// Each key is replaced by its rank among its column's thresholds. Ranks are stored as planes of
/// bytes, with one plane for every 255 thresholds.
class SimdTrees {
 public:
  /// Nothing if a tree has more than 256 leaves.
  static std::optional<SimdTrees> of(const ops::Forest& forest, const KeyColumns& columns,
                                     const VoteAccumulator& accumulator);

  int64_t planes() const { return planes_; }
  /// Roughly the cycles that a block of rows takes, however full it is.
  int64_t cycles(const Kernels& kernels) const;

  void make_planes(const Kernels& kernels, const uint32_t* keys, int8_t* planes) const;
  /// Adds the tree's tokens to `sums` as floats or, if `sums` is null, writes them to `tokens`.
  void evaluate(const Kernels& kernels, int64_t tree, const int8_t* planes, float* sums,
                uint32_t* tokens) const;

 private:
  struct Column {
    std::vector<std::vector<int32_t>> levels;
    int64_t planes;
  };
  struct Tree {
    size_t first_node;
    size_t first_table;
    int64_t leaves;
  };

  std::vector<Column> columns_;
  int64_t planes_ = 0;
  std::vector<Tree> trees_;
  std::vector<SimdTree::Node> nodes_;
  std::vector<SimdTree::Table> tables_;
};

}  // namespace ferrule::cpu
