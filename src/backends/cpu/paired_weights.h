// The weights of a paired-product GEMM: their layout, and the checks that they are safe to pair.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/paired.h"
#include "base/thread_pool.h"

namespace ferrule::cpu {

/// The depth is cut into blocks, each of which is scaled, checked and summed on its own. A block
/// holds PairedRows::least_spread, the factors of its depths, and its panels. Sizes are in floats.
class PairedWeights {
 public:
  PairedWeights(int64_t depth, int64_t columns);

  struct Block {
    PairedLayout layout;
    int64_t first_depth;
    // Where its parts start.
    int64_t least_spread;
    int64_t factors;
    int64_t panels;
  };
  int64_t block_count() const { return block_count_; }
  Block block(int64_t index) const;

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t panel_count() const { return panel_count_; }
  int64_t size() const;

  /// Gives the panel of Kernels::gemm that starts at a column. It may use `buffer`, which has room
  /// for one.
  using PlainPanel = FunctionRef<const float*(int64_t column, float* buffer)>;
  /// Returns false, and leaves `packed` undefined, if the weights are not safe to pair.
  bool pack(const Kernels& kernels, PlainPanel plain_panel, float* packed, Team& team) const;
  bool pack(const Kernels& kernels, const MatrixView& b, float* packed, Team& team) const;

 private:
  int64_t depth_;
  int64_t columns_;
  int64_t panel_count_;
  int64_t block_depth_;
  int64_t block_count_;
  int64_t block_size_;
};

/// Whether pairing is faster for a GEMM of this size. It costs a pass over each row of A and of C,
/// which few columns or a short depth do not repay, and gains nothing while few rows wait for the
/// weights to arrive.
bool gains_by_pairing(const Kernels& kernels, int64_t rows, int64_t depth, int64_t columns);

}  // namespace ferrule::cpu
