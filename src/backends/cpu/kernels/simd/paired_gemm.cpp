// The micro-kernel of the paired-product GEMM; see kernels/paired.h.
#include "backends/cpu/kernels/simd/maths.h"
#include "backends/cpu/kernels/simd/paired.h"

#if FERRULE_HAS_PAIRED
namespace ferrule::cpu::FERRULE_TARGET {
namespace {

// The loop has about six operations a cycle to issue and no registers to spare, so these keep the
// compiler from reordering it or folding a load into each of its uses.

FERRULE_INLINE Vector ordered_load(const float* from) {
  Vector result;
  asm volatile("vmovups %1, %0" : "=v"(result.raw) : "m"(*reinterpret_cast<const __m512_u*>(from)));
  return result;
}
FERRULE_INLINE Vector ordered_splat(const float* from) {
  Vector result;
  asm volatile("vbroadcastss %1, %0" : "=v"(result.raw) : "m"(*from));
  return result;
}
FERRULE_INLINE Vector ordered_add(Vector a, Vector b) {
  Vector result;
  asm volatile("vaddps %2, %1, %0" : "=v"(result.raw) : "v"(a.raw), "v"(b.raw));
  return result;
}
FERRULE_INLINE void ordered_accumulate(Vector& sum, Vector a, Vector b) {
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
}

FERRULE_INLINE void ordered_accumulate(Vector& sum, const float* a, Vector b) {
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(raw) : "v"(b.raw), "m"(*a));
  sum.raw = raw;
}

template <bool kPairs, int kRows, int kVectors>
FERRULE_INLINE void multiply_triple(const float* a, const float* b,
                                    Vector (&sums)[kRows][kVectors]) {
  Vector weights[3][kVectors];
  FERRULE_UNROLL
  for (int i = 0; i < 3 * kVectors; ++i) {
    weights[i % 3][i / 3] = ordered_load(b + i % 3 * kPairedNr + i / 3 * kLanes);
  }
  const auto add_third = [&](int r) __attribute__((always_inline)) {
    const float* a2 = a + r * kPairedGroup + 2 * kLanes;
    // A broadcast within the FMA saves an instruction but costs a load. One row in four balances
    // them.
    if (kVectors == 1 || r % 4 == 1) {
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) ordered_accumulate(sums[r][v], a2, weights[2][v]);
    } else {
      const Vector third = ordered_splat(a2);
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) ordered_accumulate(sums[r][v], third, weights[2][v]);
    }
  };
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vector a0 = ordered_splat(a + r * kPairedGroup);
    const Vector a1 = ordered_splat(a + r * kPairedGroup + kLanes);
    Vector x[kVectors];
    Vector y[kVectors];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      x[v] = kPairs ? ordered_add(a0, weights[1][v]) : a1;
      y[v] = kPairs ? ordered_add(a1, weights[0][v]) : weights[1][v];
    }
    // The next row's plain FMAs fill the wait for these sums.
    if (r == 0) add_third(0);
    if (r + 1 < kRows) add_third(r + 1);
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (!kPairs) ordered_accumulate(sums[r][v], a0, weights[0][v]);
      ordered_accumulate(sums[r][v], x[v], y[v]);
    }
  }
}

/// What is left to prefetch, and how many bytes of it to take for every two triples.
struct Prefetcher {
  uintptr_t at;
  int64_t step;
};

/// Multiplies a tile by the panels of `columns` columns from `column` on. It prefetches kLines
/// cache lines for every two triples.
template <bool kPairs, int kRows, int kVectors, int kLines = 2>
__attribute__((flatten)) void multiply_paired_tile(const PairedLayout& layout,
                                                   const PairedBlock& block, const float* tile,
                                                   int64_t column, int64_t end,
                                                   Prefetcher& prefetcher) {
  const auto& header = *reinterpret_cast<const PairedTile*>(tile);
  const Epilogue epilogue(block.activation);
  int64_t row_starts[kRows];
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) row_starts[r] = header.rows[r] * block.c_stride;
  uintptr_t ahead = prefetcher.at;
  const int64_t ahead_step = prefetcher.step;

  for (; column < end; column += kPairedNr) {
    const float* panel = block.panels + column / kPairedNr * layout.panel_size;
    Vector sums[kRows][kVectors];
    // Visits each sum, with its row and its vector.
    const auto each = [&](const auto& visit) __attribute__((always_inline)) {
      FERRULE_UNROLL
      for (int r = 0; r < kRows; ++r) {
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) visit(sums[r][v], r, v);
      }
    };
    float* c = block.c + column;
    const float* addend = block.addend == nullptr ? nullptr : block.addend + column;
    each([&](Vector& sum, int r, int v) {
      sum = kPairs ? splat(header.corrections[r]) + load(panel + kPairedNr + v * kLanes) : zero();
      __builtin_prefetch(c + row_starts[r] + v * kLanes);
    });
    if (addend != nullptr && addend != c) {
      each([&](Vector&, int r, int v) { __builtin_prefetch(addend + row_starts[r] + v * kLanes); });
    }

    const float* a = tile + PairedLayout::kTileHeader;
    const float* b = panel + PairedLayout::kPanelHeader;
    for (int64_t left = layout.triples; left > 0; left -= kLanes) {
      const float* const last = a + smaller(left, kLanes);
      // A new group starts with a miss on each of its lines, unless they are fetched ahead.
      const float* next_group = a + kPairedMr * kPairedGroup;
      do {
        FERRULE_UNROLL
        for (int line = 0; line < kLines; ++line) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          __builtin_prefetch(reinterpret_cast<const char*>(ahead + line * 64), 0, 2);
        }
        ahead = opaque(ahead + ahead_step);
        __builtin_prefetch(next_group);
        __builtin_prefetch(next_group + kLanes);
        multiply_triple<kPairs>(a, b, sums);
        __builtin_prefetch(next_group + 2 * kLanes);
        next_group = opaque(next_group + kPairedGroup);
        multiply_triple<kPairs>(a + 1, b + 3 * kPairedNr, sums);
        b = opaque(b + 6 * kPairedNr);
        a = opaque(a + 2);
      } while (a != last);
      a += kPairedMr * kPairedGroup - kLanes;
    }

    // Only the last vector of a row can be partial.
    const Partial last{(kVectors - 1) * kLanes,
                       smaller(kLanes, end - column - (kVectors - 1) * kLanes)};
    const auto read = [&](const float* row, int v) __attribute__((always_inline)) {
      return v + 1 < kVectors ? load(row) : last.read(row);
    };
    Vector biases[kVectors];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      biases[v] = block.bias == nullptr ? zero() : read(block.bias + column, v);
    }
    each([&](Vector& sum, int r, int v) {
      if (kPairs) sum *= splat(header.scales[r]);
      sum = hn::MulAdd(sum, load(panel + v * kLanes), biases[v]);
    });
    if (addend != nullptr) {
      each([&](Vector& sum, int r, int v) { sum += read(addend + row_starts[r], v); });
    }
    if (epilogue.clips) each([&](Vector& sum, int, int) { sum = epilogue(sum); });
    each([&](Vector& sum, int r, int v) {
      v + 1 < kVectors ? store(sum, c + row_starts[r]) : last.write(sum, c + row_starts[r]);
    });
  }
  prefetcher.at = ahead;
}

using PairedTileKernel = void (*)(const PairedLayout&, const PairedBlock&, const float*, int64_t,
                                  int64_t, Prefetcher&);

template <bool kPairs, int kVectors, int kRows = kPairedMr>
FERRULE_INLINE PairedTileKernel paired_tile_kernel(int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return paired_tile_kernel<kPairs, kVectors, kRows - 1>(rows);
  }
  return multiply_paired_tile<kPairs, kRows, kVectors>;
}

template <bool kPairs>
void multiply_paired_tiles(const PairedLayout& layout, const PairedBlock& block, const float* first,
                           int64_t rows, Prefetcher& prefetcher) {
  const Epilogue epilogue(block.activation);
  // The columns of the panels that need both vectors.
  const int64_t wide = smaller(block.columns, (block.columns + kLanes - 1) / kPairedNr * kPairedNr);
  const PairedHeights heights(kPairs ? block.rows : 0);
  for (int64_t index = 0; rows > 0; ++index) {
    const float* tile = first + (kPairs ? index : -index) * layout.tile_size;
    const int64_t height = smaller(rows, heights.of_tile(index));
    rows -= height;
    PairedTileKernel kernel = paired_tile_kernel<kPairs, 2>(height);
    if (kPairs && height == kPairedMr) {
      if (prefetcher.step <= 64) kernel = multiply_paired_tile<true, kPairedMr, 2, 1>;
      if (prefetcher.step > 2 * 64) kernel = multiply_paired_tile<true, kPairedMr, 2, 6>;
    }
    kernel(layout, block, tile, 0, wide, prefetcher);
    if (wide < block.columns) {
      paired_tile_kernel<kPairs, 1>(height)(layout, block, tile, wide, block.columns, prefetcher);
    }
    const int32_t* places = reinterpret_cast<const PairedTile*>(tile)->rows;
    const int64_t run = places[height - 1] - places[0] == height - 1 ? height : 1;
    for (int64_t r = 0; r < height; r += run) {
      epilogue.finish(block.c + places[r] * block.c_stride, block.columns, run, block.c_stride);
    }
  }
}

void multiply_paired(const PairedLayout& layout, const PairedBlock& block) {
  const int64_t tiles = (block.rows + kPairedMr - 1) / kPairedMr;
  const int64_t steps = layout.triples / 2 * tiles * ((block.columns + kPairedNr - 1) / kPairedNr);
  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(block.ahead),
                        smaller((block.ahead_bytes + steps - 1) / steps, 6 * 64)};
  multiply_paired_tiles<true>(layout, block, block.tiles, block.paired, prefetcher);
  multiply_paired_tiles<false>(layout, block, block.tiles + tiles * layout.tile_size,
                               block.rows - block.paired, prefetcher);
}

}  // namespace

constinit const PairedKernel kPairedGemm{.survey = survey_paired,
                                         .pack_panel = pack_paired_panel,
                                         .pack_rows = pack_paired_rows,
                                         .run = multiply_paired};

}  // namespace ferrule::cpu::FERRULE_TARGET
#endif
