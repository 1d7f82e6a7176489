// The fp32 GEMM micro-kernel and its packing. It keeps an MR x NR tile of C in registers and
// streams a packed panel of B, as in Goto and van de Geijn, "Anatomy of High-Performance Matrix
// Multiplication" (2008). Unlike theirs, it reads A in place.
#include "backends/cpu/kernels/simd/gemm.h"

#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// A single row of A is multiplied by this many panels at once.
constexpr int kPanelGroup = 4;

/// The rows of a tile that is one vector wide. Fewer sums would not hide the FMA latency.
constexpr int kNarrowMr = HWY_ARCH_WASM ? kFp32Mr : 9;

/// A rectangle of tiles that all have the same number of rows and of columns.
struct Tiles {
  const int64_t* row_offsets;
  int64_t row_tiles;
  const float* panel;
  int64_t panels;
  float* c;
  int64_t stride;
  const float* bias;
  const float* addend;
  int64_t prefetch_offset;
  /// For a last, partial panel: the columns that it lacks to fill whole vectors.
  int64_t missing = 0;
};

/// Multiplies kRows rows of A by kPanels panels and adds the result to `sums`. Once in every
/// kPeriod rows of B, it prefetches as many bytes as a row has.
template <int kRows, int kVectors, int kPanels, int kPeriod>
FERRULE_INLINE void multiply_tile(const GemmBlock& block, const float* const* rows, const float* b,
                                  int64_t prefetch_offset,
                                  Vector (&sums)[kRows][kPanels * kVectors]) {
  constexpr int kWidth = kVectors * kLanes;
  constexpr int kLinesPerRow = (kWidth + 15) / 16;
  constexpr int kSteps = HWY_ARCH_WASM ? 1 : kRows * kVectors > 12 || kRows < 4 ? 4 : 8;

  // An integer, because the address may lie beyond the weights, where a prefetch is harmless.
  uintptr_t ahead = reinterpret_cast<uintptr_t>(b) + prefetch_offset;
  const int64_t prefetch_step = block.prefetch_step * kPeriod / 4;
  const float* panels[kPanels];
  FERRULE_UNROLL
  for (int p = 0; p < kPanels; ++p) panels[p] = b + p * block.b_rows * kWidth;
  const int64_t* segment = block.segment_offsets;
  const float* a[kRows];
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) a[r] = rows[r];
  for (int64_t segments = opaque(block.segment_count);; ++segment) {
    const auto multiply_add = [&](int step) __attribute__((always_inline)) {
      FERRULE_UNROLL
      for (int p = 0; p < kPanels; ++p) {
        Vector weights[kVectors];
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v)
          weights[v] = load(panels[p] + step * kWidth + v * kLanes);
        FERRULE_UNROLL
        for (int r = 0; r < kRows; ++r) {
          if constexpr (kVectors == 1) {
            accumulate_scalar(sums[r][p], a[r] + step, weights[0]);
            continue;
          }
          const Vector x = splat(a[r][step]);
          FERRULE_UNROLL
          for (int v = 0; v < kVectors; ++v) accumulate(sums[r][p * kVectors + v], x, weights[v]);
        }
      }
    };
    // Each row keeps a pointer of its own: indexed loads would cost a tenth of the speed.
    const auto advance = [&](int steps) __attribute__((always_inline)) {
      FERRULE_UNROLL
      for (int p = 0; p < kPanels; ++p) panels[p] = opaque(panels[p] + steps * kWidth);
      FERRULE_UNROLL
      for (int r = 0; r < kRows; ++r) a[r] = opaque(a[r] + steps);
    };
    auto left = opaque(static_cast<intptr_t>(block.depth));
    for (; left >= kSteps; left = opaque(left - kSteps), advance(kSteps)) {
      FERRULE_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        if (!HWY_ARCH_WASM && kPanels == 1 && step % kPeriod == 0) {
          FERRULE_UNROLL
          for (int line = 0; line < kLinesPerRow; ++line) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            __builtin_prefetch(reinterpret_cast<const char*>(ahead + line * 64), 0, 2);
          }
          ahead = opaque(ahead + prefetch_step);
        }
        multiply_add(step);
      }
    }
    if (kSteps > 4 && left >= 4) {
      FERRULE_UNROLL
      for (int step = 0; step < 4; ++step) multiply_add(step);
      advance(4);
      left -= 4;
    }
    for (; left > 0; --left, advance(1)) multiply_add(0);
    if (--segments == 0) return;
    const int64_t gap = segment[1] - segment[0] - block.depth;
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r) a[r] += gap;
  }
}

template <int kRows, int kVectorsEach, int kPanels = 1, int kPeriod = 4>
__attribute__((flatten)) void multiply_tiles(const GemmBlock& block, Tiles tiles) {
  constexpr int kVectors = kPanels * kVectorsEach;
  constexpr int kWidth = kVectorsEach * kLanes;
  const int64_t stride = tiles.stride;
  const Epilogue epilogue(block.activation);
  const bool has_ceiling = block.activation.beta != kInfinity;
  for (int64_t row_tile = 0; row_tile < tiles.row_tiles; ++row_tile, tiles.row_offsets += kRows) {
    const float* rows[kRows];
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r)
      rows[r] = block.a + *block.segment_offsets + tiles.row_offsets[r];
    const float* b = tiles.panel + block.b_first * kWidth;
    for (int64_t column = 0; column < tiles.panels * kWidth; column += kPanels * kWidth) {
      const int64_t corner = row_tile * kRows * stride + column;
      Vector sums[kRows][kVectors];
      // Visits each sum, with its address in a matrix that has the layout of C.
      const auto each = [&](auto* matrix, const auto& visit) __attribute__((always_inline)) {
        auto* row = matrix + corner;
        FERRULE_UNROLL
        for (int r = 0; r < kRows; ++r, row = opaque(row + stride)) {
          FERRULE_UNROLL
          for (int v = 0; v < kVectors; ++v) visit(sums[r][v], row + v * kLanes, v);
        }
      };
      each(tiles.c, [](Vector& sum, float*, int) { sum = zero(); });
      if (tiles.addend != nullptr) {
        each(tiles.addend, [](Vector&, const float* at, int v) {
          if (v * kLanes % 16 == 0) __builtin_prefetch(at);
        });
      }
      // Stores of whole cache lines would otherwise queue up behind their misses.
      if constexpr (kLanes == 16)
        each(tiles.c, [](Vector&, float* at, int) { __builtin_prefetch(at); });
      multiply_tile<kRows, kVectorsEach, kPanels, kPeriod>(block, rows, b, tiles.prefetch_offset,
                                                           sums);
      b += kPanels * block.b_rows * kWidth;
      // `last` reads and writes the last vector of each row, which may be partial.
      const auto finish = [&](auto last) __attribute__((always_inline)) {
        const auto read = [&](const float* at, int v) __attribute__((always_inline)) {
          return v + 1 < kVectors ? load(at) : last.read(at);
        };
        // The bias is added last. If the sum began with a large bias, every addition would round at
        // that magnitude.
        if (tiles.bias != nullptr) {
          const float* bias = tiles.bias + column;
          each(tiles.c, [&](Vector& sum, float*, int v) { sum += read(bias + v * kLanes, v); });
        }
        if (tiles.addend != nullptr) {
          each(tiles.addend, [&](Vector& sum, const float* at, int v) { sum += read(at, v); });
        }
        if (epilogue.clips) {
          const Vector low = splat(block.activation.alpha);
          const Vector high = splat(block.activation.beta);
          each(tiles.c, [&](Vector& sum, float*, int) { sum = at_least(sum, low); });
          if (has_ceiling) {
            each(tiles.c, [&](Vector& sum, float*, int) { sum = at_most(sum, high); });
          }
        }
        each(tiles.c, [&](Vector& sum, float* at, int v) {
          v + 1 < kVectors ? store(sum, at) : last.write(sum, at);
        });
      };
      if (kPanels > 1 || __builtin_expect(tiles.missing == 0, 1)) {
        finish(Whole{0});
      } else {
        finish(Partial{0, kLanes - tiles.missing});
      }
    }
    epilogue.finish(tiles.c + row_tile * kRows * stride, tiles.panels * kWidth - tiles.missing,
                    kRows, stride);
    tiles.prefetch_offset += block.prefetch_step * block.segment_count * block.depth / 4;
  }
}

using TilesKernel = void (*)(const GemmBlock&, Tiles);

template <int kRows = kNarrowMr, int kVectors = kFp32Vectors>
FERRULE_INLINE TilesKernel tiles_kernel(int64_t rows, int64_t vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return tiles_kernel<kRows - 1, kVectors>(rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors || kRows > kFp32Mr)
      return tiles_kernel<kRows, kVectors - 1>(rows, vectors);
  }
  return multiply_tiles<kRows, (kRows > kFp32Mr ? 1 : kVectors)>;
}

void multiply_row_tiles(const GemmBlock& block, int64_t first_tile, int64_t first_row,
                        int64_t row_tiles, int64_t height) {
  const auto tiles_from = [&](int64_t column, int64_t panels) {
    const int64_t corner = first_row * block.c_stride + column;
    return Tiles{block.row_offsets + first_row,
                 row_tiles,
                 block.b + column * block.b_rows,
                 panels,
                 block.c + corner,
                 block.c_stride,
                 block.bias == nullptr ? nullptr : block.bias + column,
                 block.addend == nullptr ? nullptr : block.addend + corner,
                 block.prefetch_offset +
                     first_tile * (block.prefetch_step * block.segment_count * block.depth / 4)};
  };
  const int64_t panels = block.columns / kFp32Nr;
  const int64_t rest = block.columns % kFp32Nr;
  // A tile of few rows spans several panels. That gives enough independent sums to hide the FMA
  // latency, and more memory streams.
  int64_t done = 0;
  const auto take_groups = [&]<int kRows, int kPanels>() {
    if (height != kRows || panels < kPanels) return;
    done = panels / kPanels * kPanels;
    multiply_tiles<kRows, kFp32Vectors, kPanels>(block, tiles_from(0, done));
  };
  take_groups.operator()<1, kPanelGroup>();
  take_groups.operator()<2, 2>();
  take_groups.operator()<3, HWY_ARCH_X86 && kFp32Vectors == 2 ? 2 : 1>();
  if (done < panels) {
    TilesKernel kernel = tiles_kernel(height, kFp32Vectors);
    // With only two or three row tiles, each must prefetch more often to cover the next block of B.
    if (kFp32Mr > 3 && block.prefetch_step > kFp32Nr * int64_t{sizeof(float)}) {
      if (height == 4) kernel = multiply_tiles<4, kFp32Vectors, 1, 2>;
      if (height == 5) kernel = multiply_tiles<5, kFp32Vectors, 1, 2>;
      if (height == 6) kernel = multiply_tiles<6, kFp32Vectors, 1, 2>;
    }
    kernel(block, tiles_from(done * kFp32Nr, panels - done));
  }
  if (rest == 0) return;
  Tiles last = tiles_from(panels * kFp32Nr, 1);
  last.missing = -rest & (kLanes - 1);
  tiles_kernel(height, (rest + last.missing) / kLanes)(block, last);
}

void multiply_fp32(const GemmBlock& block) {
  // Tiles get nearly equal numbers of rows, because a last tile of one or two rows would be bound
  // by latency.
  const int64_t row_tiles = block.columns <= kLanes ? (block.rows + kNarrowMr - 1) / kNarrowMr
                                                    : (block.rows + kFp32Mr - 1) / kFp32Mr;
  const int64_t height = block.rows / row_tiles;
  const int64_t taller = block.rows % row_tiles;
  if (taller > 0) multiply_row_tiles(block, 0, 0, taller, height + 1);
  multiply_row_tiles(block, taller, taller * (height + 1), row_tiles - taller, height);
}

void pack_fp32(const MatrixView& b, int64_t first, int64_t last, float* packed) {
  // A row-major B is packed in bands of rows, so that only a few pages are being read at a time.
  const int64_t band = b.column_step == 1 ? 32 : b.depth;
  for (int64_t row = 0; row < b.depth; row += band) {
    const int64_t rows = smaller(band, b.depth - row);
    for (int64_t column = first; column < last; column += kFp32Nr) {
      const int64_t columns = smaller(kFp32Nr, last - column);
      const int64_t width = (columns + kLanes - 1) / kLanes * kLanes;
      const void* from = static_cast<const std::byte*>(b.data) +
                         (row * b.depth_step + column * b.column_step) * sizeof(float);
      float* to = packed + column * b.depth + row * width;
      if (width != columns) std::memset(to, 0, rows * width * sizeof(float));
      if (b.column_step == 1) {
        copy(from, b.depth_step, to, width, rows, columns);
      } else {
        transpose(from, b.column_step, to, width, columns, rows);
      }
    }
  }
}

}  // namespace

constinit const GemmKernel kFp32Gemm{.tile = {.mr = kFp32Mr,
                                              .nr = kFp32Nr,
                                              .kr = 1,
                                              .column_multiple = kLanes,
                                              .few_rows = 3,
                                              .panel_group = kPanelGroup},
                                     .pack = pack_fp32,
                                     .run = multiply_fp32};

}  // namespace ferrule::cpu::FERRULE_TARGET
