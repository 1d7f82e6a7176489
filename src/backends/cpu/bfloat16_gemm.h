// A small GEMM of float32 matrices, which rounds its operands to bfloat16 as it goes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernels.h"

namespace ferrule::cpu {

/// It runs on the calling thread, and needs the bf16 kernel.
class BFloat16Gemm {
 public:
  /// The threads that share one take `part` of its `parts` each, which are ranges of columns.
  struct Task {
    const float* a;
    int64_t rows;
    int64_t a_stride;
    const float* packed_b;
    float* c;
    int64_t c_stride;
    int64_t part = 0;
    int64_t parts = 1;
    /// Whether another B of the same size follows this one, and should be prefetched.
    bool prefetches = false;
  };

  BFloat16Gemm(const Kernels& kernels, int64_t depth, int64_t columns);

  /// Both sizes are in floats.
  int64_t packed_size() const { return words_ * gemm_.tile.padded(columns_); }
  int64_t scratch_size() const;

  void pack(const MatrixView& b, float* packed, float* scratch) const;
  /// Replaces each packed element that is not finite by zero.
  void drop_non_finite(float* packed) const;
  void run(const Task& task, float* scratch) const;

 private:
  static constexpr int64_t kMostRows = 72;

  void round_rows(const float* x, int64_t rows, int64_t stride, float* words) const;

  const Kernels& kernels_;
  const LowPrecisionGemmKernel& gemm_;
  int64_t depth_;
  int64_t words_;
  int64_t row_words_;  ///< From one rounded row to the next.
  int64_t columns_;
};

}  // namespace ferrule::cpu
