// The cache blocking and threading around the paired-product kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/gemm.h"
#include "backends/cpu/paired_weights.h"

namespace ferrule::cpu {

/// A GEMM of one shape, on a B that PairedWeights has packed. A thread packs rows of A into its own
/// scratch memory, and keeps them for its next task, which usually has the same rows.
class PairedGemm {
 public:
  /// The arguments are those of Gemm, and whether run_slice() will be used.
  PairedGemm(const PairedKernel& kernel, const RowLayout& rows, std::vector<int64_t> segments,
             int64_t depth, int64_t columns, int threads, bool is_sliced = false);

  int64_t task_count() const { return row_blocks_ * column_blocks_; }
  /// For each thread.
  uint64_t scratch_bytes() const;
  /// Forgets the rows in a thread's scratch memory, as it must whenever the content of A changes.
  static void reset(std::byte* scratch);
  void run_task(const GemmOperands& operands, int64_t task, std::byte* scratch) const;

  /// For a caller that takes the columns a slice at a time, and keeps all rows packed meanwhile.
  /// C, the bias and the residual are those of the slice, which starts at a multiple of NR.
  uint64_t slices_scratch_bytes() const { return row_blocks_ * scratch_bytes(); }
  void reset_slices(std::byte* scratch) const;
  void run_slice(const GemmOperands& operands, int64_t column, int64_t columns,
                 std::byte* scratch) const;

 private:
  /// C, the bias and the residual start at the first panel.
  void run_part(const GemmOperands& operands, int64_t row_block, int64_t first_panel,
                int64_t end_panel, std::byte* scratch) const;
  int64_t pack_rows(const GemmOperands& operands, const PairedWeights::Block& block,
                    const int64_t* row_offsets, int64_t rows, float* tiles) const;
  void cut_tasks(bool is_sliced);
  int64_t first_row(int64_t block) const;

  const PairedKernel& kernel_;
  PairedWeights weights_;
  RowLayout layout_;
  std::vector<int64_t> segments_;
  int64_t segment_depth_;
  int64_t threads_;
  int64_t rows_;
  int64_t row_tiles_;
  /// How many panels pass through the L2 cache together.
  int64_t chunk_panels_;
  /// Whether all of B stays in the L2 cache.
  bool is_resident_;
  /// Whether A is one contiguous matrix, and the prefetcher is not needed for B.
  bool prefetches_rows_;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
  /// The floats of one depth block's packed rows, and of the step to the next block's. The step is
  /// 0 if no task could use them again.
  int64_t packed_size_;
  int64_t packed_step_;
};

}  // namespace ferrule::cpu
