// Matrix products on the CPU: the packing of B, and the blocking around the vector kernel.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "base/thread_pool.h"

namespace ferrule::cpu {

/// The floats that a packed `depth` x `columns` matrix takes.
int64_t packed_size(const Kernels& kernels, int64_t depth, int64_t columns);

/// A matrix of floats at any alignment, one of whose steps is 1.
struct MatrixView {
  const void* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_step;
  int64_t column_step;
};

/// Packs the panels of `b` that hold columns [first, last), where `first` starts a panel.
void pack_columns(const Kernels& kernels, const MatrixView& b, int64_t first, int64_t last,
                  float* packed);
void pack_matrix(const Kernels& kernels, const MatrixView& b, float* packed, Team& team);

/// Columns [first, last) of one row times `b`, which for so little work is not worth packing. It
/// must be aligned.
void multiply_row(const Kernels& kernels, const float* row, const MatrixView& b, int64_t first,
                  int64_t last, float* result);

/// Where the rows of A start: a nest of up to four loops, the innermost last.
struct RowLayout {
  static constexpr size_t kLevels = 4;
  std::array<int64_t, kLevels> counts{1, 1, 1, 1};
  std::array<int64_t, kLevels> steps{};

  static RowLayout matrix(int64_t rows, int64_t step) { return {{1, 1, 1, rows}, {0, 0, 0, step}}; }
  int64_t rows() const { return counts[0] * counts[1] * counts[2] * counts[3]; }
};

struct GemmOperands {
  const float* a;
  const float* packed_b;
  float* c;
  int64_t c_stride;
  const float* bias = nullptr;
  /// Laid out as C, which it may be.
  const float* residual = nullptr;
  Activation activation;
};

/// A product of one shape, cut into tasks whose part of B stays in the second-level cache. The
/// order of each sum depends on the depth alone, so results do not depend on the threads.
class Gemm {
 public:
  /// Six rows of A this long leave most of the first-level cache to B's stream.
  static constexpr int64_t kLongestSum = 768;

  /// Each row of A is a run of `depth` floats at each of the `segments` offsets. The work is cut so
  /// that `threads` can share it. Products are added up `longest_sum` at a time.
  Gemm(const Kernels& kernels, const RowLayout& rows, std::vector<int64_t> segments, int64_t depth,
       int64_t columns, int threads, int64_t longest_sum = kLongestSum);

  /// The most rows of one task.
  static constexpr int64_t kMostRows = 288;
  using RowOffsets = std::array<int64_t, kMostRows>;

  /// The block of C that a task makes.
  struct Part {
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    /// Where the block of B that is needed next starts.
    int64_t next_column;
  };
  /// For those who have a kernel of their own. Also lists where the part's rows of A start.
  Part part(int64_t task, RowOffsets& row_offsets) const;
  const std::vector<int64_t>& segments() const { return segments_; }

  int64_t task_count() const { return row_blocks_ * column_blocks_; }
  void run_task(const GemmOperands& operands, int64_t task) const;
  /// Every task, on the calling thread.
  void run(const GemmOperands& operands) const;

 private:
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

  const Kernels& kernels_;
  RowLayout layout_;
  std::vector<int64_t> segments_;
  std::vector<DepthBlock> depth_blocks_;
  int64_t rows_;
  int64_t total_depth_;
  int64_t columns_;
  int64_t unit_;  ///< The columns that are never split between tasks.
  int64_t units_;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
};

}  // namespace ferrule::cpu
