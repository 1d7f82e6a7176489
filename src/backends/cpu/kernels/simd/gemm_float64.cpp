// A register-tiled float64 GEMM that reads both operands in place.
#include "backends/cpu/kernels/simd/vectors.h"

#if HWY_HAVE_FLOAT64
namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// Computes kVectors vectors of `Doubles` in every row.
template <class Doubles, int kVectors>
void multiply_float64_strip(const double* a, const double* b, double* c, int64_t rows,
                            int64_t depth, int64_t step) {
  constexpr int kRows = 6;
  constexpr Doubles kDoubles;
  constexpr int kWidth = hn::MaxLanes(kDoubles);
  for (int64_t row = 0; row < rows; row += kRows) {
    // A last, short tile repeats its last row.
    int64_t places[kRows];
    hn::Vec<Doubles> sums[kRows][kVectors];
    FERRULE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      places[i / kVectors] = smaller(row + i / kVectors, rows - 1);
      sums[i / kVectors][i % kVectors] = hn::Zero(kDoubles);
    }
    for (int64_t k = 0; k < depth; ++k) {
      FERRULE_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        auto& sum = sums[i / kVectors][i % kVectors];
        sum = hn::MulAdd(hn::Set(kDoubles, a[places[i / kVectors] * depth + k]),
                         hn::LoadU(kDoubles, b + k * step + i % kVectors * kWidth), sum);
      }
    }
    FERRULE_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      hn::StoreU(sums[i / kVectors][i % kVectors], kDoubles,
                 c + places[i / kVectors] * step + i % kVectors * kWidth);
    }
  }
}

}  // namespace

void gemm_float64(const double* a, const double* b, double* c, int64_t rows, int64_t depth,
                  int64_t columns, int64_t column_step) {
  using Doubles = hn::ScalableTag<double>;
  constexpr int kWidth = kLanes / 2;
  constexpr int kVectors = kRegisters / 8;
  int64_t at = 0;
  for (; at + kVectors * kWidth <= columns; at += kVectors * kWidth) {
    multiply_float64_strip<Doubles, kVectors>(a, b + at, c + at, rows, depth, column_step);
  }
  for (; at + kWidth <= columns; at += kWidth) {
    multiply_float64_strip<Doubles, 1>(a, b + at, c + at, rows, depth, column_step);
  }
  for (; at < columns; ++at) {
    multiply_float64_strip<hn::CappedTag<double, 1>, 1>(a, b + at, c + at, rows, depth,
                                                        column_step);
  }
}

}  // namespace ferrule::cpu::FERRULE_TARGET
#endif
