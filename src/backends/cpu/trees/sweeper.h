// Small trees, a node at a time for hundreds of rows: see TreeSweep.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/trees/keys.h"
#include "backends/cpu/trees/tally.h"

namespace ferrule::cpu {

/// A key becomes its rank among its column's thresholds, which takes a plane of bytes for each 255
/// of those.
class Sweeper {
 public:
  /// Nothing if a tree has more than 256 leaves.
  static std::optional<Sweeper> of(const ops::Forest& forest, const KeyColumns& columns,
                                   const Tally& tally);

  int64_t planes() const { return planes_; }
  /// Roughly the cycles that a block of rows takes, however full it is.
  int64_t cycles(const Kernels& kernels) const;

  void make_planes(const Kernels& kernels, const uint32_t* keys, int8_t* planes) const;
  /// With `sums`, adds the tree's tokens to them as floats. Without, writes them to `tokens`.
  void sweep(const Kernels& kernels, int64_t tree, const int8_t* planes, float* sums,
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
  std::vector<TreeSweep::Node> nodes_;
  std::vector<TreeSweep::Table> tables_;
};

}  // namespace ferrule::cpu
