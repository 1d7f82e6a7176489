// The arguments of the int8, bf16 and fp16 SIMD kernels. Their offsets are in bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels/gemm_kernel.h"
#include "base/activation.h"
#include "base/quant_params.h"

namespace ferrule::cpu {

/// The operand types of a low-precision GEMM. Each reads A in words of four bytes, as the fp32
/// kernel does.
enum class Operands : uint8_t {
  U8S8,      ///< A word is four uint8 of A, or four int8 of B.
  S16S16,    ///< Two int16 of each. Unlike a u8s8 multiply without VNNI, it cannot saturate.
  S16S8,     ///< The same, but B is stored as int8 and widened as it is read, which halves it.
  BFloat16,  ///< Two of each.
  Float16,   ///< One float32 of A, and one float16 of B.
};

/// The epilogue of a low-precision GEMM. Its fields are applied to the sums in this order. Arrays
/// start at the block's first column, and matrices at its top left corner.
struct LowPrecisionEpilogue {
  /// An integer sum becomes (sum - input.zero_point * weight_sums) * input.scale. Sums of any type
  /// are then multiplied by weight_scales, if that is set.
  QuantParams input;
  /// If set, each row has its own scale and zero point, which multiply those of `input`. C must
  /// then be float32.
  const float* row_scales = nullptr;
  const uint8_t* row_zeros = nullptr;
  const int32_t* weight_sums = nullptr;
  const float* weight_scales = nullptr;

  const float* bias = nullptr;
  /// Requantization before the residual is added: the result is quantized with `rounding`, clamped
  /// to [lowest, highest], and dequantized with the scale `rounding_step`.
  QuantParams rounding;
  float rounding_step = 0;
  int32_t lowest = 0;
  int32_t highest = 255;
  /// Float32 or uint8, with the layout of C. It may be C itself.
  const std::byte* residual = nullptr;
  QuantParams residual_params;
  Activation activation;

  /// Float32, uint8 or bfloat16.
  std::byte* c = nullptr;
  QuantParams c_params;
  bool c_is_bfloat16 = false;
  int64_t c_stride = 0;  ///< In elements.
};

/// Like GemmBlock, but the depth is not split into blocks, and `depth` counts words.
struct LowPrecisionBlock {
  const std::byte* a;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* segment_offsets;
  int64_t segment_count;
  int64_t depth;
  /// If set, a segment has a word for each column and `depth` is 1. The kernel may read up to one
  /// vector beyond a segment.
  bool is_depthwise;
  /// For words of two elements: whether a segment's last word has only one valid element. The other
  /// is replaced by zero, since a zero weight would not cancel a neighbour's NaN.
  bool ends_in_half_word;

  const std::byte* b;
  int64_t columns;
  int64_t prefetch_offset;
  int64_t prefetch_step;
  /// For s16s8. If set, a word for each column, padding included, whose two int16 are added to the
  /// column's weights. This undoes the shift that made asymmetric weights fit int8.
  const int32_t* weight_offsets;
  /// For s16s8. If set, room for these columns of B as int16, so that each weight is widened only
  /// once. Otherwise each tile widens the weights in its registers.
  std::byte* widened;

  LowPrecisionEpilogue epilogue;
};

/// A slice of the channels of a 6x6 tile of a uint8 NHWC image, for integer Winograd convolution.
struct IntegerWinogradTile {
  /// The transform subtracts this from every element, so the sums are of these centred values.
  static constexpr int kCentre = 128;

  const uint8_t* image;  ///< The slice's first channel.
  int64_t pixel_step;
  int64_t channels;  ///< Even, and at least twice Kernels::lanes.
  /// The tile's corner, which may lie in the padding, and the image's size.
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
  uint8_t padding;
};

/// A slice of the channels of some transformed tiles, times one s16s8 panel of 3x3 filters.
struct IntegerWinogradBlock {
  static constexpr int64_t kPlanes = 36;
  /// The transformed weights have this many bytes after each plane, so that the planes fall in
  /// different sets of the cache.
  static constexpr int64_t kPlaneGap = 64;
  /// The result is exact if each of the slice's sums is smaller in magnitude than this.
  static constexpr int64_t kSumLimit = 1 << 25;

  const std::byte* tiles;
  int64_t tile_step;
  int64_t tile_count;
  int64_t words;  ///< Half of the slice's channels.

  const std::byte* b;  ///< The slice's first word of the first tap.
  int64_t tap_step;
  int64_t columns;
  const int32_t* weight_offsets;  ///< As in LowPrecisionBlock.
  std::byte* transformed_b;       ///< Room for the planes, each of `words` rows of NR words.
  /// The kernel prefetches as many bytes from here as the slice has in a whole panel.
  uintptr_t ahead;

  /// The int32 sums, as four rows of pixels in which the tiles stand side by side. Pixels are NR
  /// apart.
  float* sums;
  bool adds_to_sums;
  /// Whether an AVX-512 kernel may use VNNI.
  bool has_vnni;
};

/// A uint8 max pool over a window of rows x columns pixels, each of `length` channels. An empty
/// window gives 0.
struct ByteWindow {
  const uint8_t* input;
  int64_t rows;
  int64_t row_step;
  int64_t columns;
  int64_t column_step;
  int64_t length;
  uint8_t* output;
};

/// A low-precision GEMM micro-kernel. Its KR is the number of elements in a word of A.
struct LowPrecisionGemmKernel {
  GemmTile tile;
  int element_bytes;  ///< The size of one element of B.
  void (*run)(const LowPrecisionBlock& block);
};

struct LowPrecisionKernels {
  /// Indexed by Operands; null where the CPU lacks the instructions.
  const LowPrecisionGemmKernel* gemms[5];
  /// The u8s8 kernel for CPUs that have AVX-VNNI without AVX-512.
  const LowPrecisionGemmKernel* avx_vnni_gemm;

  /// Writes a tile's planes, one after another.
  void (*winograd_input)(const IntegerWinogradTile& tile, int16_t* planes);
  void (*winograd_multiply)(const IntegerWinogradBlock& block);
  /// Applies the epilogue to rows of the sums that winograd_multiply leaves, and may overwrite
  /// them.
  void (*finish_sums)(const LowPrecisionEpilogue& epilogue, float* sums, int64_t row, int64_t rows,
                      int64_t column, int64_t columns);

  /// Bit for bit the same as QuantizeLinear and DequantizeLinear.
  void (*quantize)(const float* x, QuantParams params, uint8_t* y, int64_t count);
  void (*dequantize)(const uint8_t* x, QuantParams params, float* y, int64_t count);
  /// Quantizes a row on its own range, as ferrule::RoundRows does. The scale is NaN if an
  /// element is not finite.
  QuantParams (*quantize_row)(const float* x, uint8_t* y, int64_t count);
  /// Extends [low, high] to hold every element that is not NaN.
  void (*extend_range)(const float* x, int64_t count, float& low, float& high);
  void (*byte_max)(const ByteWindow& window);

  void (*to_int16)(const uint8_t* x, void* y, int64_t count);
  /// These three are set only if there is a bf16 GEMM kernel.
  void (*to_bfloat16)(const float* x, void* y, int64_t count);
  /// Each row becomes whole vectors of words, with zeros at its end. Here and in the next, finite
  /// numbers stay finite.
  void (*rows_to_bfloat16)(const float* x, int64_t step, int64_t rows, int64_t count, float* words,
                           int64_t word_step);
  /// Makes a panel of B, in which each word holds an element of two successive rows.
  void (*pair_bfloat16_rows)(const float* x, int64_t step, int64_t rows, int64_t count,
                             float* panel);
  /// Null without F16C.
  void (*to_float16)(const float* x, uint16_t* y, int64_t count);
  void (*from_float16)(const uint16_t* x, float* y, int64_t count);
  /// Packs element i of one to four rows into word i, `bits` apart, with the first row in the
  /// lowest bits.
  void (*interleave)(const uint8_t* const* rows, int row_count, int bits, int32_t* words,
                     int64_t count);
  void (*fill_words)(int32_t word, int32_t* words, int64_t count);

  const LowPrecisionGemmKernel* gemm(Operands operands) const {
    return gemms[static_cast<int>(operands)];
  }
  bool has(Operands operands) const { return gemm(operands) != nullptr; }
};

}  // namespace ferrule::cpu
