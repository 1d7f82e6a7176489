#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// Browsers schedule all of a loop's loads and products first, and spill unless it is this small
/// and is not unrolled.
constexpr int kTileRows = HWY_ARCH_WASM ? 3 : kStripRows;

/// Some strips of one height, by some panels of one width.
struct Tiles {
  const int64_t* row_offsets;
  int64_t strips;
  const float* panel;
  int64_t panels;
  float* c;
  int64_t stride;
  const float* bias;
  const float* addend;
  int64_t prefetch_offset;
  /// The columns by which a single panel falls short of whole vectors.
  int64_t missing = 0;
};

/// Adds the product of some rows of A and kPanels panels to `sums`. It prefetches the length of a
/// row of B once in kPeriod rows.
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
  for (int64_t strip = 0; strip < tiles.strips; ++strip, tiles.row_offsets += kRows) {
    const float* rows[kRows];
    FERRULE_UNROLL
    for (int r = 0; r < kRows; ++r)
      rows[r] = block.a + *block.segment_offsets + tiles.row_offsets[r];
    const float* b = tiles.panel + block.b_first * kWidth;
    for (int64_t column = 0; column < tiles.panels * kWidth; column += kPanels * kWidth) {
      const int64_t corner = strip * kRows * stride + column;
      Vector sums[kRows][kVectors];
      // Visits each sum, with its place in a matrix that is laid out as C.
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
      // `last` reaches the last vector of each row.
      const auto finish = [&](auto last) __attribute__((always_inline)) {
        const auto read = [&](const float* at, int v) __attribute__((always_inline)) {
          return v + 1 < kVectors ? load(at) : last.read(at);
        };
        // A bias comes last: a large one would make every product's rounding as coarse as its own.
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
    epilogue.finish(tiles.c + strip * kRows * stride, tiles.panels * kWidth - tiles.missing, kRows,
                    stride);
    tiles.prefetch_offset += block.prefetch_step * block.segment_count * block.depth / 4;
  }
}

using TilesKernel = void (*)(const GemmBlock&, Tiles);

template <int kRows = kTileRows, int kVectors = kPanelVectors>
FERRULE_INLINE TilesKernel tiles_kernel(int64_t rows, int64_t vectors) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return tiles_kernel<kRows - 1, kVectors>(rows, vectors);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return tiles_kernel<kRows, kVectors - 1>(rows, vectors);
  }
  return multiply_tiles<kRows, kVectors>;
}

void multiply_strips(const GemmBlock& block, int64_t first_strip, int64_t first_row, int64_t strips,
                     int64_t height) {
  const auto tiles_from = [&](int64_t column, int64_t panels) {
    const int64_t corner = first_row * block.c_stride + column;
    return Tiles{block.row_offsets + first_row,
                 strips,
                 block.b + column * block.b_rows,
                 panels,
                 block.c + corner,
                 block.c_stride,
                 block.bias == nullptr ? nullptr : block.bias + column,
                 block.addend == nullptr ? nullptr : block.addend + corner,
                 block.prefetch_offset +
                     first_strip * (block.prefetch_step * block.segment_count * block.depth / 4)};
  };
  const int64_t panels = block.columns / kPanelWidth;
  const int64_t rest = block.columns % kPanelWidth;
  // Few rows take several panels at once, for sums enough to hide latency, and more streams.
  int64_t done = 0;
  const auto take_groups = [&]<int kRows, int kPanels>() {
    if (height != kRows || panels < kPanels) return;
    done = panels / kPanels * kPanels;
    multiply_tiles<kRows, kPanelVectors, kPanels>(block, tiles_from(0, done));
  };
  take_groups.operator()<1, kPanelGroup>();
  take_groups.operator()<2, 2>();
  take_groups.operator()<3, HWY_ARCH_X86 && kPanelVectors == 2 ? 2 : 1>();
  if (done < panels) {
    TilesKernel kernel = tiles_kernel(height, kPanelVectors);
    // Two or three strips must each prefetch more to cover the next block between them.
    if (kTileRows > 3 && block.prefetch_step > kPanelWidth * int64_t{sizeof(float)}) {
      if (height == 4) kernel = multiply_tiles<4, kPanelVectors, 1, 2>;
      if (height == 5) kernel = multiply_tiles<5, kPanelVectors, 1, 2>;
      if (height == 6) kernel = multiply_tiles<6, kPanelVectors, 1, 2>;
    }
    kernel(block, tiles_from(done * kPanelWidth, panels - done));
  }
  if (rest == 0) return;
  Tiles last = tiles_from(panels * kPanelWidth, 1);
  last.missing = -rest & (kLanes - 1);
  tiles_kernel(height, (rest + last.missing) / kLanes)(block, last);
}

}  // namespace

void gemm(const GemmBlock& block) {
  // Strips are of nearly equal height: a last one of one or two rows would be bound by latency.
  const int64_t strips = (block.rows + kTileRows - 1) / kTileRows;
  const int64_t height = block.rows / strips;
  const int64_t taller = block.rows % strips;
  if (taller > 0) multiply_strips(block, 0, 0, taller, height + 1);
  multiply_strips(block, taller, taller * (height + 1), strips - taller, height);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
