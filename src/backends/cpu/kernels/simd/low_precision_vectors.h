// Loading and storing 8-bit and 16-bit numbers as SIMD vectors.
#pragma once

#include "backends/cpu/kernels/simd/maths.h"

#define FERRULE_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
#define FERRULE_AVX2 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)

namespace ferrule::cpu::FERRULE_TARGET {

using Words = hn::Vec<hn::RebindToSigned<Tag>>;
constexpr hn::RebindToSigned<Tag> kWordTag;
constexpr hn::Rebind<uint8_t, Tag> kByteTag;
using Int16Tag = hn::Repartition<int16_t, Tag>;
using Int16s = hn::Vec<Int16Tag>;
constexpr Int16Tag kInt16Tag;

FERRULE_INLINE Words as_words(Vector bits) { return hn::BitCast(kWordTag, bits); }
FERRULE_INLINE Vector as_floats(Words bits) { return hn::BitCast(kTag, bits); }

FERRULE_INLINE Int16s load_int16(const int32_t* pairs) {
  return hn::BitCast(kInt16Tag, hn::LoadU(kWordTag, pairs));
}

FERRULE_INLINE Int16s load_int8_pairs(const std::byte* at) {
  const hn::Rebind<int8_t, Int16Tag> bytes;
  return hn::PromoteTo(kInt16Tag, hn::LoadU(bytes, reinterpret_cast<const int8_t*>(at)));
}

/// Adds to each int32 of `sum` the dot product of the int16 pairs in that lane of `a` and `b`. The
/// sum wraps around.
template <bool kVnni = false>
FERRULE_INLINE void accumulate_pairs(Vector& sum, Vector a, Vector b) {
#if FERRULE_AVX2
  auto raw = sum.raw;
  if constexpr (kVnni) {
    asm("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  } else {
    decltype(raw) product;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(raw), "=&v"(product)
        : "v"(a.raw), "v"(b.raw));
  }
  sum.raw = raw;
#else
  Words second = hn::Zero(kWordTag);
  const Words first = hn::ReorderWidenMulAccumulate(
      kWordTag, hn::BitCast(kInt16Tag, a), hn::BitCast(kInt16Tag, b), hn::Zero(kWordTag), second);
  sum = as_floats(as_words(sum) + hn::RearrangeToOddPlusEven(first, second));
#endif
}

FERRULE_INLINE Words load_uint8(Whole part, const uint8_t* row) {
  return hn::PromoteTo(kWordTag, hn::LoadU(kByteTag, row + part.at));
}

FERRULE_INLINE Words load_uint8(Partial part, const uint8_t* row) {
#if FERRULE_AVX512
  return {_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((1U << part.count) - 1, row + part.at))};
#else
  uint8_t quantized[kLanes] = {};
  FERRULE_UNROLL
  for (int i = 0; i < kLanes - 1; ++i) {
    if (i < part.count) quantized[i] = row[part.at + i];
  }
  return load_uint8(Whole{0}, quantized);
#endif
}

/// The words must be from 0 to 255.
FERRULE_INLINE void store_uint8(Whole part, Words quantized, uint8_t* row) {
#if FERRULE_AVX512
  _mm_storeu_si128(reinterpret_cast<__m128i*>(row + part.at), _mm512_cvtepi32_epi8(quantized.raw));
#else
  hn::StoreU(hn::DemoteTo(kByteTag, quantized), kByteTag, row + part.at);
#endif
}

FERRULE_INLINE void store_uint8(Partial part, Words quantized, uint8_t* row) {
#if FERRULE_AVX512
  _mm_mask_storeu_epi8(row + part.at, (1U << part.count) - 1, _mm512_cvtepi32_epi8(quantized.raw));
#else
  uint8_t bytes[kLanes];
  store_uint8(Whole{0}, quantized, bytes);
  FERRULE_UNROLL
  for (int i = 0; i < kLanes - 1; ++i) {
    if (i < part.count) row[part.at + i] = bytes[i];
  }
#endif
}

#if FERRULE_AVX512
// The extensions are written as assembly, so that one build serves CPUs with and without them.
FERRULE_INLINE __m256i rounded_to_bfloat16(Vector x) {
  __m256i halves;  // NOLINT(*-init-variables)
  asm("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(x.raw));
  return halves;
}

/// The elements of `first`, and then those of `second`.
FERRULE_INLINE Vector rounded_to_bfloat16(Vector first, Vector second) {
  Vector words;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(words.raw) : "v"(first.raw), "v"(second.raw));
  return words;
}

FERRULE_INLINE void write_bfloat16(Whole part, Vector x, uint16_t* row) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(row + part.at), rounded_to_bfloat16(x));
}

FERRULE_INLINE void write_bfloat16(Partial part, Vector x, uint16_t* row) {
  _mm256_mask_storeu_epi16(row + part.at, (1U << part.count) - 1, rounded_to_bfloat16(x));
}
#endif

/// Clamps x. NaN becomes the lower bound.
FERRULE_INLINE Vector saturate(Vector x, Vector low, Vector high) {
  return at_most(HWY_ARCH_X86 ? hn::Max(x, low) : hn::IfThenElse(x > low, x, low), high);
}

/// Adding this to a small float rounds it to the nearest integer, ties to even, and leaves that
/// integer in the low bits.
constexpr float kToWhole = 0x1.8p23F;

/// What to subtract from the bits of x + kToWhole to leave the quantized value.
FERRULE_INLINE Words rounding_offset(int32_t zero) {
  return as_words(splat(kToWhole)) - hn::Set(kWordTag, zero);
}

/// The tile of a micro-kernel that does not state another. For WebAssembly's MR, see gemm.h.
struct DefaultTile {
  static constexpr int kMr = HWY_ARCH_WASM ? 3 : 6;
  static constexpr int kNrVectors = kRegisters / 8;
};

/// The size of the buffer through which a micro-kernel passes its sums to the epilogue. Its width
/// is an upper bound for NR, and the epilogue is fastest on rows that fill it.
constexpr int kChunkRows = 48;
constexpr int kChunkVectors = kRegisters / 8;
constexpr int kChunkColumns = kChunkVectors * kLanes;

/// Applies the epilogue to such a buffer, which it may overwrite. The sums start at this row and
/// column of the block.
void finish_sums(const LowPrecisionEpilogue& epilogue, float* sums, int64_t row, int64_t rows,
                 int64_t column, int64_t columns);

// The entries of LowPrecisionKernels, whose contracts are in low_precision.h.
extern const LowPrecisionGemmKernel kU8S8Gemm;
extern const LowPrecisionGemmKernel kAvxVnniU8S8Gemm;
extern const LowPrecisionGemmKernel kS16S16Gemm;
extern const LowPrecisionGemmKernel kS16S8Gemm;
extern const LowPrecisionGemmKernel kBFloat16Gemm;
extern const LowPrecisionGemmKernel kFloat16Gemm;
void integer_winograd_input(const IntegerWinogradTile& tile, int16_t* planes);
void integer_winograd_multiply(const IntegerWinogradBlock& block);
void quantize(const float* x, QuantParams params, uint8_t* y, int64_t count);
void dequantize(const uint8_t* x, QuantParams params, float* y, int64_t count);
QuantParams quantize_row(const float* x, uint8_t* y, int64_t count);
void extend_range(const float* x, int64_t count, float& low, float& high);
void byte_max(const ByteWindow& window);
void to_int16(const uint8_t* x, void* y, int64_t count);
void to_bfloat16(const float* x, void* y, int64_t count);
void rows_to_bfloat16(const float* x, int64_t step, int64_t rows, int64_t count, float* words,
                      int64_t word_step);
void pair_bfloat16_rows(const float* x, int64_t step, int64_t rows, int64_t count, float* panel);
void to_float16(const float* x, uint16_t* y, int64_t count);
void from_float16(const uint16_t* x, float* y, int64_t count);
void interleave(const uint8_t* const* rows, int row_count, int bits, int32_t* words, int64_t count);
void fill_words(int32_t word, int32_t* words, int64_t count);

}  // namespace ferrule::cpu::FERRULE_TARGET
