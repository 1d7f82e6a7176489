// GEMM on the CPU: the packing of B, and the cache blocking and threading around a micro-kernel.
// The blocking follows Goto and van de Geijn (2008), except that A is not packed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/paired.h"
#include "base/thread_pool.h"

namespace ferrule::cpu {

/// The number of floats in a packed `depth` x `columns` matrix.
int64_t packed_size(const GemmKernel& kernel, int64_t depth, int64_t columns);
void pack_matrix(const GemmKernel& kernel, const MatrixView& b, float* packed, Team& team);

/// GEMV: columns [first, last) of one row times `b`. One row is too little work to pay for packing,
/// so `b` is read in place, and must be aligned for floats.
void multiply_row(const Kernels& kernels, const float* row, const MatrixView& b, int64_t first,
                  int64_t last, float* result);

/// Where the rows of A start: a nest of up to four loops, the innermost last.
struct RowLayout {
  static constexpr size_t kLevels = 4;
  std::array<int64_t, kLevels> counts{1, 1, 1, 1};
  std::array<int64_t, kLevels> steps{};

  static RowLayout matrix(int64_t rows, int64_t step) { return {{1, 1, 1, rows}, {0, 0, 0, step}}; }
  int64_t rows() const { return counts[0] * counts[1] * counts[2] * counts[3]; }
  /// Writes the offsets of `count` rows from `row` on.
  void list_offsets(int64_t row, int64_t count, int64_t* offsets) const;
};

struct GemmOperands {
  const float* a;
  const float* packed_b;
  float* c;
  int64_t c_stride;
  const float* bias = nullptr;
  /// Has the layout of C, and may be C itself.
  const float* residual = nullptr;
  Activation activation;
  // Only PairedGemm takes these.
  /// If set, a factor for each depth of A.
  const float* gate = nullptr;
  RowPrologue prologue;
};

/// Splits a GEMM of one shape into tasks whose block of B stays in the L2 cache. The order of each
/// sum depends only on the depth, so results do not depend on the number of threads.
class GemmPartition {
 public:
  /// The default depth of a block (KC). Six rows of A this long leave most of the L1 cache to B.
  static constexpr int64_t kLongestSum = 768;

  /// Each row of A has `depth` contiguous words of four bytes at each of the `segments` offsets.
  /// The work is split so that `threads` can share it. A partial sum covers at most `longest_sum`
  /// words.
  GemmPartition(const GemmTile& tile, const RowLayout& rows, std::vector<int64_t> segments,
                int64_t depth, int64_t columns, int threads, int64_t longest_sum);

  /// The most rows of one task.
  static constexpr int64_t kMostRows = 288;
  using RowOffsets = std::array<int64_t, kMostRows>;

  /// The block of C that a task computes.
  struct Part {
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    /// The first column of the block of B that is needed next, for prefetching.
    int64_t next_column;
  };
  /// Also writes the offset of each of the part's rows of A.
  Part part(int64_t task, RowOffsets& row_offsets) const;
  const std::vector<int64_t>& segments() const { return segments_; }
  int64_t mean_rows() const { return rows_ / std::max<int64_t>(row_blocks_, 1); }
  /// An upper bound for the columns of a part, with B's padding.
  int64_t most_columns() const;
  int64_t task_count() const { return row_blocks_ * column_blocks_; }

 private:
  friend class Gemm;

  /// A range of the depth.
  struct DepthBlock {
    int64_t first_segment;
    int64_t segment_count;
    int64_t a_offset;
    int64_t depth;
    int64_t b_first;
  };

  void cut_depth(int64_t depth, int64_t longest_sum);
  void cut_tasks(int threads);
  int64_t first_row(int64_t block) const;
  int64_t first_column(int64_t block) const;

  GemmTile tile_;
  RowLayout layout_;
  std::vector<int64_t> segments_;
  std::vector<DepthBlock> depth_blocks_;
  int64_t rows_;
  int64_t row_tiles_;  ///< The number of tiles of MR rows.
  int64_t total_depth_;
  int64_t columns_;
  int64_t unit_;  ///< Tasks start at multiples of this many columns.
  int64_t units_;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
};

/// An fp32 GEMM of one shape, on a B that `kernel` has packed.
class Gemm : public GemmPartition {
 public:
  Gemm(const GemmKernel& kernel, const RowLayout& rows, std::vector<int64_t> segments,
       int64_t depth, int64_t columns, int threads, int64_t longest_sum = kLongestSum)
      : GemmPartition(kernel.tile, rows, std::move(segments), depth, columns, threads, longest_sum),
        kernel_(kernel) {}

  void run_task(const GemmOperands& operands, int64_t task) const;
  /// Runs every task on the calling thread.
  void run(const GemmOperands& operands) const;

 private:
  const GemmKernel& kernel_;
};

}  // namespace ferrule::cpu
