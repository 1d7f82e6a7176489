// The arguments of the kernels for narrow numbers. Their offsets are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/activation.h"

namespace ferrule::cpu {

/// What a narrow product multiplies. Each reads A in words of four bytes, as the float kernel does.
enum class Operands : uint8_t {
  Quads,     ///< A word is four uint8 of A, or four int8 of B.
  Pairs,     ///< Two int16 of each. Unlike a product of bytes without VNNI, it cannot saturate.
  BFloat16,  ///< Two of each.
  Float16,   ///< One float32 of A, and one float16 of B.
};

/// A uint8 code stands for (code - zero) * scale. A scale of 0 means that there are no codes.
struct Coding {
  float scale = 0;
  int32_t zero = 0;
};

/// What becomes of a narrow product's sums, in this order. Arrays start at the block's first
/// column, and matrices at its corner.
struct NarrowEpilogue {
  /// Integer sums are less input.zero * weight_sums, and times input.scale. Any sums are times
  /// weight_scales, if there are some.
  Coding input;
  /// If set, each row has a scale and a zero point of its own, by which `input`'s are multiplied.
  /// C must then be floats.
  const float* row_scales = nullptr;
  const uint8_t* row_zeros = nullptr;
  const int32_t* weight_sums = nullptr;
  const float* weight_scales = nullptr;

  const float* bias = nullptr;
  /// With a residual: rounding to a code, from `lowest` to `highest`, and back by `rounding_step`.
  Coding rounding;
  float rounding_step = 0;
  int32_t lowest = 0;
  int32_t highest = 255;
  /// Floats or codes, laid out as C, which it may be.
  const std::byte* residual = nullptr;
  Coding residual_coding;
  Activation activation;

  /// Floats, codes or bfloat16.
  std::byte* c = nullptr;
  Coding c_coding;
  bool c_is_bfloat16 = false;
  int64_t c_stride = 0;  ///< In elements.
};

/// As GemmBlock, but each sum is taken in one go, and `depth` counts words.
struct NarrowBlock {
  const std::byte* a;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* segment_offsets;
  int64_t segment_count;
  int64_t depth;
  /// If so, a segment has a word for each column, and up to a vector more is read; `depth` is 1.
  bool is_depthwise;
  /// For words of two elements: whether only the first of a segment's last word belongs to it. The
  /// other is taken as zero, since a weight of zero would not cancel a neighbour's NaN.
  bool ends_in_half_word;

  const std::byte* b;
  int64_t columns;
  int64_t prefetch_offset;
  int64_t prefetch_step;

  NarrowEpilogue epilogue;
};

/// The largest of a grid of runs of `length` bytes; 0 for an empty grid.
struct ByteGrid {
  const uint8_t* input;
  int64_t rows;
  int64_t row_step;
  int64_t columns;
  int64_t column_step;
  int64_t length;
  uint8_t* output;
};

struct NarrowKernels {
  using Product = void (*)(const NarrowBlock& block);

  /// By Operands; null where the CPU lacks the instructions.
  Product products[4];
  /// For Quads, in the encoding of CPUs that have VNNI without AVX-512.
  Product avx_vnni_product;

  /// As QuantizeLinear and DequantizeLinear, to the bit.
  void (*quantize)(const float* x, Coding coding, uint8_t* y, int64_t count);
  void (*dequantize)(const uint8_t* x, Coding coding, float* y, int64_t count);
  /// Quantises a row on its own range, as ferrule::RoundRows does. The scale is NaN if an
  /// element is not finite.
  Coding (*quantize_row)(const float* x, uint8_t* y, int64_t count);
  /// Widens `low` and `high` to hold the elements, but for NaN.
  void (*widen_range)(const float* x, int64_t count, float& low, float& high);
  void (*byte_max)(const ByteGrid& grid);

  void (*to_int16)(const uint8_t* x, void* y, int64_t count);
  /// Only where there is a product for BFloat16.
  void (*to_bfloat16)(const float* x, void* y, int64_t count);
  /// Makes word i of element i of each of one to four rows, `bits` apart from the lowest up.
  void (*interleave)(const uint8_t* const* rows, int row_count, int bits, int32_t* words,
                     int64_t count);
  void (*fill_words)(int32_t word, int32_t* words, int64_t count);

  bool has(Operands operands) const { return products[static_cast<int>(operands)] != nullptr; }
};

}  // namespace ferrule::cpu
