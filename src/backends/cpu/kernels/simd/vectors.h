// The vector types and helpers that all SIMD kernels use.
//
// This folder is compiled once for each instruction set, with FERRULE_TARGET naming the namespace.
// It must call no inline function that other code also uses (nothing from the standard library),
// or the linker could hand this copy of it to a CPU that cannot run it. A test checks that.
#pragma once

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

#include "backends/cpu/kernels/kernels.h"

#define FERRULE_INLINE inline __attribute__((always_inline))
#define FERRULE_UNROLL _Pragma("GCC unroll 32")

namespace ferrule::cpu::FERRULE_TARGET {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag kTag;
constexpr int kLanes = hn::MaxLanes(kTag);
constexpr int kRegisters = HWY_ARCH_ARM || kLanes == 16 ? 32 : 16;
constexpr float kInfinity = __builtin_inff();

FERRULE_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
FERRULE_INLINE Vector splat(float value) { return hn::Set(kTag, value); }
FERRULE_INLINE Vector zero() { return hn::Zero(kTag); }
FERRULE_INLINE Vector load(const float* from) { return hn::LoadU(kTag, from); }
FERRULE_INLINE void store(Vector value, float* to) { hn::StoreU(value, kTag, to); }
FERRULE_INLINE float sum_of(Vector value) { return hn::GetLane(hn::SumOfLanes(kTag, value)); }

/// sum += a * b. Left to itself, GCC writes the result over a factor, and then copies and spills
/// sums, which costs a GEMM a tenth of its speed.
FERRULE_INLINE void accumulate(Vector& sum, Vector a, Vector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  auto raw = sum.raw;
  asm("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// sum += *a * b, which AVX-512 does in one instruction.
FERRULE_INLINE void accumulate_scalar(Vector& sum, const float* a, Vector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  auto raw = sum.raw;
  asm("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(raw) : "v"(b.raw), "m"(*a));
  sum.raw = raw;
#else
  accumulate(sum, splat(*a), b);
#endif
}

/// Returns its argument, but hides the value from the optimizer, which then keeps it in a register.
template <class T>
FERRULE_INLINE T opaque(T address) {
  asm("" : "+r"(address));
  return address;
}

/// Loads fewer than kLanes floats; the other lanes are zero.
FERRULE_INLINE Vector load_some(const float* from, int64_t count) {
#if HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kTag, count), kTag, from);
#else
  float lanes[kLanes] = {};
  FERRULE_UNROLL
  for (int i = 0; i < kLanes - 1; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return load(lanes);
#endif
}

FERRULE_INLINE void store_some(Vector value, float* to, int64_t count) {
#if HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(kTag, count), kTag, to);
#else
  // AVX2's masked store is very slow on some CPUs.
  if (2 * count == kLanes) {
    const hn::Half<Tag> half;
    return hn::StoreU(hn::LowerHalf(half, value), half, to);
  }
  float lanes[kLanes];
  store(value, lanes);
  FERRULE_UNROLL
  for (int size = kLanes / 2; size > 0; size /= 2) {
    const int64_t at = count & -2 * size;
    if ((count & size) != 0) std::memcpy(to + at, lanes + at, size * sizeof(float));
  }
#endif
}

/// Access to a whole vector of a row, or to the part that is left at its end.
struct Whole {
  int64_t at;
  FERRULE_INLINE Vector read(const float* row) const { return load(row + at); }
  FERRULE_INLINE void write(Vector value, float* row) const { store(value, row + at); }
  FERRULE_INLINE static Vector or_else(Vector value, Vector /*beyond*/) { return value; }
};

struct Partial {
  int64_t at;
  int64_t count;
  FERRULE_INLINE Vector read(const float* row) const { return load_some(row + at, count); }
  FERRULE_INLINE void write(Vector value, float* row) const { store_some(value, row + at, count); }
  /// `value`, with `beyond` in the lanes past the end.
  FERRULE_INLINE Vector or_else(Vector value, Vector beyond) const {
    return hn::IfThenElse(hn::FirstN(kTag, count), value, beyond);
  }
};

/// Calls `body` with a Whole for each vector of a row from `first` on, and a Partial for the rest.
template <class Body>
FERRULE_INLINE void for_each_vector(int64_t count, const Body& body, int64_t first = 0) {
  int64_t at = first;
  for (; at + kLanes <= count; at += kLanes) body(Whole{at});
  if (at < count) body(Partial{at, count - at});
}

// The entries of the table; kernels.h has their contracts.
extern const GemmKernel kFp32Gemm;
extern const AttentionKernel kAttention;
extern const CachedAttentionKernel kCachedAttention;
extern const NBitsKernel kNBits;
extern const IntegerNBitsKernel kIntegerNBits;
extern const IntegerNBitsKernel kVnniNBits;
void row_times_rows(const float* x, const float* b, int64_t step, int64_t depth, int64_t columns,
                    float* y);
void row_times_columns(const float* x, const float* b, int64_t step, int64_t depth, int64_t columns,
                       float* y);
void gemm_float64(const double* a, const double* b, double* c, int64_t rows, int64_t depth,
                  int64_t columns, int64_t column_step);
void depthwise(const DepthwiseRow& row);
void stem(const StemRow& row);
void winograd_weights(int size, const float* taps, int64_t tap_step, float* planes,
                      int64_t plane_step, int64_t count);
void winograd_input(const WinogradTile& tile, const float* image, float* planes);
void winograd_output(const WinogradTile& tile, const float* planes, const float* bias,
                     const float* addend, const Activation& activation, float* image);
void pixel_energies(const float* image, int64_t pixels, int64_t step, int64_t channels,
                    const float* gains, float* energies);
void compact_winograd(const CompactWinograd& task);
void scale_rows(float* x, int64_t rows, int64_t step, int64_t count, const float* factors);
void activate(const Activation& activation, const float* x, float* y, int64_t count);
/// activate() on rows that are `stride` apart.
void activate_rows(const Activation& activation, const float* x, float* y, int64_t count,
                   int64_t rows, int64_t stride);
void binary(BinaryOp op, const BinaryOperand& a, const BinaryOperand& b, float* y, int64_t rows,
            int64_t columns);
void softmax(const SoftmaxRows& given);
void log_softmax(const SoftmaxRows& given);
void log_softmax_columns(const float* x, float* y, int64_t rows, int64_t step, int64_t columns);
void softmax_columns(const float* x, float* y, int64_t rows, int64_t step, int64_t columns);
void normalize(const NormRows& given);
void column_moments(const float* x, int64_t rows, int64_t columns, float* sums, float* squares);
void window_sum(const WindowReduction& window);
void window_max(const WindowReduction& window);
float sum(const float* x, int64_t count);
float largest(const float* x, int64_t count);
void arg_max_columns(const float* x, int64_t rows, int64_t step, int64_t columns, int32_t* places);
void blend(const float* x, const int64_t* offsets, const float* weights, int64_t taps, float* y,
           int64_t count);
void squared_distances(const float* x, const float* b, int64_t depth, int64_t count, float* y);
void tree_planes(const ThresholdSearch& search, const uint32_t* keys, int64_t count,
                 int8_t* planes);
void evaluate_tree(const SimdTree& tree);
void copy(const void* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
          int64_t columns);
void transpose(const void* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
               int64_t columns);
void sample_picture(const Sampling& sampling, const SampledRow& job);
float multiply_and_add(float factor, int64_t count);

}  // namespace ferrule::cpu::FERRULE_TARGET
