// The micro-kernel of the u8s8, s16s16, s16s8, bf16 and fp16 GEMMs, as one template. It leaves its
// sums in a small buffer, so that the epilogue is compiled once and not for every tile shape.
#include "backends/cpu/kernels/simd/low_precision_vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

// Each kind of kernel below states its MR, its NR in vectors, its KR, the bytes of KR elements of
// B, how to load them, and how to multiply and add. Operands and sums are passed as float vectors,
// whatever type they hold.

template <int kPerWord>
struct WordWeights : DefaultTile {
  static constexpr int kKr = kPerWord;
  static constexpr int kBytes = 4;
  FERRULE_INLINE static Vector weights(const std::byte* at) {
    return load(reinterpret_cast<const float*>(at));
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRULE_DOT_PRODUCT(Name, kr, instruction)                         \
  struct Name : WordWeights<kr> {                                          \
    FERRULE_INLINE static void add(Vector& sum, Vector a, Vector b) {      \
      auto raw = sum.raw;                                                  \
      asm(instruction " %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw)); \
      sum.raw = raw;                                                       \
    }                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

#if FERRULE_AVX2
FERRULE_DOT_PRODUCT(DotU8S8, 4, "vpdpbusd");
#endif
#if FERRULE_AVX512
FERRULE_DOT_PRODUCT(DotBFloat16, 2, "vdpbf16ps");
#elif FERRULE_AVX2
FERRULE_DOT_PRODUCT(AvxVnniDotU8S8, 4, "%{vex%} vpdpbusd");
#endif

struct DotS16S16 : WordWeights<2> {
  FERRULE_INLINE static void add(Vector& sum, Vector a, Vector b) { accumulate_pairs(sum, a, b); }
};

struct DotS16S8 : DotS16S16 {
  static constexpr int kBytes = 2;
  FERRULE_INLINE static Vector weights(const std::byte* at) {
    return hn::BitCast(kTag, load_int8_pairs(at));
  }
};

/// For a block that has weight_offsets.
struct OffsetDotS16S8 : DotS16S8 {
  FERRULE_INLINE static Vector weights(const std::byte* at, Int16s offsets) {
    return hn::BitCast(kTag, load_int8_pairs(at) + offsets);
  }
};

struct Float16Weights : DefaultTile {
  static constexpr int kKr = 1;
  static constexpr int kBytes = 2;
  FERRULE_INLINE static Vector weights(const std::byte* at) {
#if FERRULE_AVX2
    const hn::Rebind<uint16_t, Tag> halves;
    Vector fp32;
    asm("vcvtph2ps %1, %0"
        : "=v"(fp32.raw)
        : "v"(hn::LoadU(halves, reinterpret_cast<const uint16_t*>(at)).raw));
    return fp32;
#else
    const hn::Rebind<hwy::float16_t, Tag> halves;
    return hn::PromoteTo(kTag, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(at)));
#endif
  }
  FERRULE_INLINE static void add(Vector& sum, Vector a, Vector b) { accumulate(sum, a, b); }
};

/// An operand type with two elements in a word, for a block that ends_in_half_word. It has its own
/// micro-kernels, since a run-time test would cost the usual ones registers.
template <class Kind>
struct HalfEnded : Kind {};
template <class Kind>
constexpr bool kEndsInHalfWord = false;
template <class Kind>
constexpr bool kEndsInHalfWord<HalfEnded<Kind>> = true;

struct LowPrecisionTile {
  const std::byte* a;
  const int64_t* row_offsets;
  const std::byte* b;
  const int32_t* weight_offsets;
  uintptr_t ahead;
  float* sums;
};

template <class Kind, bool kDepthwise, int kRows, int kVectors>
__attribute__((flatten)) void multiply_low_precision_tile(const LowPrecisionBlock& block,
                                                          const LowPrecisionTile& tile) {
  constexpr int kRowBytes = kVectors * kLanes * Kind::kBytes;
  constexpr int kSteps = HWY_ARCH_WASM ? 1 : 4;
  Vector sums[kRows][kVectors];
  const std::byte* a[kRows];
  const int64_t* segment = block.segment_offsets;
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    a[r] = tile.a + *segment + tile.row_offsets[r];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = zero();
  }
  const std::byte* b = tile.b;
  uintptr_t ahead = tile.ahead;
  const int64_t prefetch_step = block.prefetch_step;
  const int64_t whole_words = block.depth - (kEndsInHalfWord<Kind> ? 1 : 0);

  const auto multiply_add = [&](int step, size_t word_bytes = 4) __attribute__((always_inline)) {
    Vector weights[kVectors];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const std::byte* at = b + step * kRowBytes + v * kLanes * Kind::kBytes;
      if constexpr (std::is_same_v<Kind, OffsetDotS16S8>) {
        weights[v] = Kind::weights(at, load_int16(tile.weight_offsets + v * kLanes));
      } else {
        weights[v] = Kind::weights(at);
      }
    }
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float word = 0;
      if constexpr (!kDepthwise) std::memcpy(&word, a[r] + 4 * step, word_bytes);
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const auto* words = reinterpret_cast<const float*>(a[r]) + v * kLanes;
        Kind::add(sums[r][v], kDepthwise ? load(words) : splat(word), weights[v]);
      }
    }
  };
  const auto advance = [&](int64_t bytes) __attribute__((always_inline)) {
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r) a[r] = opaque(a[r] + bytes);
  };
  for (int64_t segments = block.segment_count;; ++segment) {
    if constexpr (kDepthwise) {
      multiply_add(0);
      b += kRowBytes;
    } else {
      auto left = opaque(static_cast<intptr_t>(whole_words));
      for (; left >= kSteps; left = opaque(left - kSteps), advance(4 * kSteps)) {
        FERRULE_UNROLL
        for (int line = 0; line < kRowBytes && !HWY_ARCH_WASM; line += 64) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          __builtin_prefetch(reinterpret_cast<const char*>(ahead + line), 0, 2);
        }
        ahead += prefetch_step;
        FERRULE_UNROLL
        for (int step = 0; step < kSteps; ++step) multiply_add(step);
        b = opaque(b + kSteps * kRowBytes);
      }
      for (; left > 0; --left, advance(4), b += kRowBytes) multiply_add(0);
      if constexpr (kEndsInHalfWord<Kind>) {
        multiply_add(0, 2);
        b += kRowBytes;
      }
    }
    if (--segments == 0) break;
    advance(segment[1] - segment[0] - (kDepthwise ? 0 : 4 * whole_words));
  }
  float* to = tile.sums;
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) store(sums[r][v], to + r * kChunkColumns + v * kLanes);
  }
}

using LowPrecisionTileKernel = void (*)(const LowPrecisionBlock&, const LowPrecisionTile&);
using LowPrecisionTileChoice = LowPrecisionTileKernel (*)(int64_t rows, int64_t vectors);

template <class Kind, bool kDepthwise, int kRows = Kind::kMr, int kVectors = Kind::kNrVectors>
LowPrecisionTileKernel low_precision_tile(int64_t rows, int64_t vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows)
      return low_precision_tile<Kind, kDepthwise, kRows - 1, kVectors>(rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors)
      return low_precision_tile<Kind, kDepthwise, kRows, kVectors - 1>(rows, vectors);
  }
  return multiply_low_precision_tile<Kind, kDepthwise, kRows, kVectors>;
}

/// Writes an s16s8 panel that is `vectors` wide as an s16s16 panel. It is kept out of line,
/// as the other kinds share its caller.
template <int kVectors = DotS16S8::kNrVectors>
__attribute__((noinline)) void widen_panel(const std::byte* panel, const int32_t* offsets,
                                           int64_t words, int64_t vectors, std::byte* widened) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) {
      return widen_panel<kVectors - 1>(panel, offsets, words, vectors, widened);
    }
  }
  Int16s shifts[kVectors];
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    shifts[v] = offsets == nullptr ? hn::Zero(kInt16Tag) : load_int16(offsets + v * kLanes);
  }
  auto* to = reinterpret_cast<float*>(widened);
#pragma GCC unroll 4
  for (int64_t word = 0; word < words; ++word) {
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v, panel += kLanes * DotS16S8::kBytes, to += kLanes) {
      store(OffsetDotS16S8::weights(panel, shifts[v]), to);
    }
  }
}

/// Multiplies up to kChunkRows rows by every panel, and then the next rows. Kinds that have the
/// same tile share one copy of this function.
template <int kMr, int kNrVectors>
void multiply_low_precision(const LowPrecisionBlock& block, LowPrecisionTileChoice choose,
                            int64_t weight_bytes) {
  static_assert(kMr <= kChunkRows && kNrVectors <= kChunkVectors);
  constexpr int kNr = kNrVectors * kLanes;
  constexpr int64_t kChunkTiles = kChunkRows / kMr;
  alignas(64) float sums[kChunkRows * kChunkColumns];
  const LowPrecisionEpilogue& e = block.epilogue;
  const int64_t words = block.segment_count * block.depth;
  // Tiles get nearly equal numbers of rows, as in gemm.cpp.
  const int64_t row_tiles = (block.rows + kMr - 1) / kMr;
  const int64_t height = block.rows / row_tiles;
  const int64_t taller = block.rows % row_tiles;
  const int64_t last_vectors = ((block.columns - 1) % kNr) / kLanes + 1;
  const LowPrecisionTileKernel kernels[2][2] = {
      {choose(height, kNrVectors), choose(height + 1, kNrVectors)},
      {choose(height, last_vectors), choose(height + 1, last_vectors)}};

  for (int64_t first = 0; first < row_tiles; first += kChunkTiles) {
    const int64_t top = first * height + smaller(first, taller);
    for (int64_t column = 0; column < block.columns; column += kNr) {
      const int64_t columns = smaller(kNr, block.columns - column);
      const std::byte* panel = block.b + column * words * weight_bytes;
      LowPrecisionTile tile{.a = block.a + (block.is_depthwise ? 4 * column : 0), .b = panel};
      if (block.weight_offsets != nullptr) tile.weight_offsets = block.weight_offsets + column;
      if (block.widened != nullptr) {
        // A single chunk needs each panel only once, so the panels can share their cache lines.
        std::byte* widened = block.widened + (row_tiles > kChunkTiles ? 4 * column * words : 0);
        const int64_t vectors = columns < kNr ? last_vectors : kNrVectors;
        if (first == 0) widen_panel(panel, tile.weight_offsets, words, vectors, widened);
        tile.b = widened;
      }
      int64_t row = top;
      for (int64_t row_tile = first; row_tile < smaller(first + kChunkTiles, row_tiles);
           ++row_tile) {
        const int is_taller = row_tile < taller ? 1 : 0;
        tile.row_offsets = block.row_offsets + row;
        tile.ahead = reinterpret_cast<uintptr_t>(panel) + block.prefetch_offset +
                     row_tile * (block.prefetch_step * words / 4);
        tile.sums = sums + (row - top) * kChunkColumns;
        kernels[columns < kNr ? 1 : 0][is_taller](block, tile);
        row += height + is_taller;
      }
      finish_sums(e, sums, top, row - top, column, columns);
    }
  }
}

template <class Kind, bool kHasDepthwise>
void multiply_block(const LowPrecisionBlock& block) {
  LowPrecisionTileChoice choose = low_precision_tile<Kind, false>;
  if constexpr (kHasDepthwise) {
    if (block.is_depthwise) choose = low_precision_tile<Kind, true>;
  }
  // Integers have no NaN, so s16s8 does not need HalfEnded. It uses it so that every CPU can run
  // and test the micro-kernel that bf16 needs.
  if constexpr (Kind::kKr == 2 && !kHasDepthwise) {
    if (block.ends_in_half_word) choose = low_precision_tile<HalfEnded<Kind>, false>;
  }
  if constexpr (std::is_same_v<Kind, DotS16S8>) {
    if (block.weight_offsets != nullptr) choose = low_precision_tile<OffsetDotS16S8, false>;
    if (block.widened != nullptr) choose = low_precision_tile<DotS16S16, false>;
  }
  multiply_low_precision<Kind::kMr, Kind::kNrVectors>(block, choose, Kind::kBytes);
}

template <class Kind, bool kHasDepthwise>
constexpr LowPrecisionGemmKernel kDescriptor{.tile = {.mr = Kind::kMr,
                                                      .nr = Kind::kNrVectors * kLanes,
                                                      .kr = Kind::kKr,
                                                      .column_multiple = kLanes,
                                                      .few_rows = 3,
                                                      .panel_group = 4},
                                             .element_bytes = Kind::kBytes / Kind::kKr,
                                             .run = multiply_block<Kind, kHasDepthwise>};

}  // namespace

constinit const LowPrecisionGemmKernel kS16S16Gemm = kDescriptor<DotS16S16, true>;
constinit const LowPrecisionGemmKernel kS16S8Gemm = kDescriptor<DotS16S8, false>;
constinit const LowPrecisionGemmKernel kFloat16Gemm = kDescriptor<Float16Weights, false>;
#if FERRULE_AVX2
constinit const LowPrecisionGemmKernel kU8S8Gemm = kDescriptor<DotU8S8, true>;
#endif
#if FERRULE_AVX512
constinit const LowPrecisionGemmKernel kBFloat16Gemm = kDescriptor<DotBFloat16, false>;
#elif FERRULE_AVX2
constinit const LowPrecisionGemmKernel kAvxVnniU8S8Gemm = kDescriptor<AvxVnniDotU8S8, true>;
#endif

}  // namespace ferrule::cpu::FERRULE_TARGET
