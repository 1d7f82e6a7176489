// A GEMM of float32 matrices that are both computed in the run, with operands rounded to bfloat16.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/kernels.h"

namespace ferrule::cpu {

/// It runs on the calling thread, and needs the bf16 kernel.
class BFloat16Gemm {
 public:
  static constexpr int64_t kMostRows = 48;
  /// The smallest magnitude that rounds to infinity.
  static constexpr float kOverflow = 0x1.FFp127F;

  BFloat16Gemm(const Kernels& kernels, int64_t depth, int64_t columns);

  /// Both sizes are in floats.
  int64_t packed_size() const { return words_ * gemm_.tile.padded(columns_); }
  int64_t scratch_size() const;

  void pack(const MatrixView& b, float* packed, float* scratch) const;
  /// Replaces each packed element that is not finite by zero.
  void drop_non_finite(float* packed) const;
  void run(const float* a, int64_t rows, int64_t a_stride, const float* packed, float* c,
           int64_t c_stride, float* scratch) const;

 private:
  /// Rounds rows of `depth_` floats to rows of `words_` words.
  void round_rows(const float* x, int64_t rows, int64_t stride, float* words) const;

  const Kernels& kernels_;
  const LowPrecisionGemmKernel& gemm_;
  int64_t depth_;
  int64_t words_;
  int64_t columns_;
};

}  // namespace ferrule::cpu
