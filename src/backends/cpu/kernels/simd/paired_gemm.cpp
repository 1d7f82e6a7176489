// The micro-kernel of the paired-product GEMM; see kernels/paired.h.
#include "backends/cpu/kernels/simd/maths.h"
#include "backends/cpu/kernels/simd/paired.h"

#if FERRULE_HAS_PAIRED
namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// How a tile is multiplied: plainly, or in pairs with separate or with embedded broadcasts.
enum class Products { Plain, Paired, PairedEmbedded };

template <Products kProducts, int kRows, int kVectors>
FERRULE_INLINE void multiply_triple(const float* a, const float* b,
                                    Vector (&sums)[kRows][kVectors]) {
  constexpr bool kEmbeds = kProducts == Products::PairedEmbedded;
  Vector weights[3][kVectors];
  FERRULE_UNROLL
  for (int i = 0; i < 3 * kVectors; ++i) {
    weights[i % 3][i / 3] = ordered_load(b + i % 3 * kPairedNr + i / 3 * kLanes);
  }
  const auto add_third = [&](int r) __attribute__((always_inline)) {
    const float* a2 = a + r * kPairedGroup + 2 * kLanes;
    // A broadcast within the FMA saves an instruction but costs a load. One row in four balances
    // them.
    if (kEmbeds || kVectors == 1 || r % 4 == 1) {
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
    const auto a0 = broadcast_operand<kEmbeds>(a + r * kPairedGroup);
    const auto a1 = broadcast_operand<kEmbeds>(a + r * kPairedGroup + kLanes);
    Vector x[kVectors];
    Vector y[kVectors];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (kProducts == Products::Plain) {
        x[v] = a1;
        y[v] = weights[1][v];
      } else {
        x[v] = ordered_add(a0, weights[1][v]);
        y[v] = ordered_add(a1, weights[0][v]);
      }
    }
    // The next row's plain FMAs fill the wait for these sums.
    if (r == 0) add_third(0);
    if (r + 1 < kRows) add_third(r + 1);
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (kProducts == Products::Plain) ordered_accumulate(sums[r][v], a0, weights[0][v]);
      ordered_accumulate(sums[r][v], x[v], y[v]);
    }
  }
}

/// Visits each sum, with its row and its vector.
template <int kRows, int kVectors, class Visit>
FERRULE_INLINE void each_sum(Vector (&sums)[kRows][kVectors], const Visit& visit) {
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) visit(sums[r][v], r, v);
  }
}

/// What is left to prefetch, and how many bytes of it to take for every two triples.
struct Prefetcher {
  uintptr_t at;
  int64_t step;
};

/// Scales the sums of a tile and a panel, and applies the part of the epilogue that is cheap.
template <bool kPairs, int kRows, int kVectors>
FERRULE_INLINE void store_paired_sums(const PairedBlock& block, const PairedTile& header,
                                      const float* panel, int64_t column, int64_t end,
                                      const int64_t (&row_starts)[kRows],
                                      Vector (&sums)[kRows][kVectors]) {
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
  each_sum(sums, [&](Vector& sum, int r, int v) {
    const Vector of_row = splat(header.scales[r]);
    const Vector of_column = load(panel + v * kLanes);
    // A plain row may be tiny, so its scale comes last.
    sum = kPairs ? hn::MulAdd(sum * of_row, of_column, biases[v])
                 : hn::MulAdd(sum * of_column, of_row, biases[v]);
  });
  if (block.addend != nullptr) {
    const float* addend = block.addend + column;
    each_sum(sums, [&](Vector& sum, int r, int v) { sum += read(addend + row_starts[r], v); });
  }
  const Epilogue epilogue(block.activation);
  if (epilogue.clips) each_sum(sums, [&](Vector& sum, int, int) { sum = epilogue(sum); });
  float* c = block.c + column;
  each_sum(sums, [&](Vector& sum, int r, int v) {
    v + 1 < kVectors ? store(sum, c + row_starts[r]) : last.write(sum, c + row_starts[r]);
  });
}

/// Multiplies a tile by the panels of columns [column, end), kPanels at a time. It prefetches
/// kLines cache lines for every two triples.
template <Products kProducts, int kRows, int kVectors, int kLines = 2, int kPanels = 1>
__attribute__((flatten)) void multiply_paired_tile(const PairedLayout& layout,
                                                   const PairedBlock& block, const float* tile,
                                                   int64_t column, int64_t end,
                                                   Prefetcher& prefetcher) {
  constexpr bool kPairs = kProducts != Products::Plain;
  const auto& header = *reinterpret_cast<const PairedTile*>(tile);
  int64_t row_starts[kRows];
  FERRULE_UNROLL
  for (int r = 0; r < kRows; ++r) row_starts[r] = header.rows[r] * block.c_stride;
  uintptr_t ahead = prefetcher.at;
  const int64_t ahead_step = prefetcher.step;

  for (; column < end; column += kPanels * kPairedNr) {
    const float* panels[kPanels];
    const float* b[kPanels];
    Vector sums[kPanels][kRows][kVectors];
    FERRULE_UNROLL
    for (int p = 0; p < kPanels; ++p) {
      panels[p] = block.panels + (column / kPairedNr + p) * layout.panel_size;
      b[p] = panels[p] + PairedLayout::kPanelHeader;
      each_sum(sums[p], [&](Vector& sum, int r, int v) {
        sum = kPairs ? splat(header.corrections[r]) + load(panels[p] + kPairedNr + v * kLanes)
                     : zero();
      });
    }
    const auto prefetch = [&](const float* matrix) __attribute__((always_inline)) {
      each_sum(sums[0], [&](Vector&, int r, int v) {
        __builtin_prefetch(matrix + column + row_starts[r] + v * kLanes);
      });
    };
    prefetch(block.c);
    if (block.addend != nullptr && block.addend != block.c) prefetch(block.addend);

    const float* a = tile + PairedLayout::kTileHeader;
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
        FERRULE_UNROLL
        for (int triple = 0; triple < 2; ++triple) {
          __builtin_prefetch(next_group + 2 * triple * kLanes);
          if (triple == 0) __builtin_prefetch(next_group + kLanes);
          FERRULE_UNROLL
          for (int p = 0; p < kPanels; ++p) {
            multiply_triple<kProducts>(a + triple, b[p] + triple * 3 * kPairedNr, sums[p]);
          }
        }
        next_group = opaque(next_group + kPairedGroup);
        FERRULE_UNROLL
        for (int p = 0; p < kPanels; ++p) b[p] = opaque(b[p] + 6 * kPairedNr);
        a = opaque(a + 2);
      } while (a != last);
      a += kPairedMr * kPairedGroup - kLanes;
    }
    FERRULE_UNROLL
    for (int p = 0; p < kPanels; ++p) {
      store_paired_sums<kPairs>(block, header, panels[p], column + p * kPairedNr, end, row_starts,
                                sums[p]);
    }
  }
  prefetcher.at = ahead;
}

using PairedTileKernel = void (*)(const PairedLayout&, const PairedBlock&, const float*, int64_t,
                                  int64_t, Prefetcher&);

template <Products kProducts, int kVectors, int kLines = 2, int kRows = kPairedMr>
FERRULE_INLINE PairedTileKernel paired_tile_kernel(int64_t rows) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return paired_tile_kernel<kProducts, kVectors, kLines, kRows - 1>(rows);
  }
  return multiply_paired_tile<kProducts, kRows, kVectors, kLines>;
}

template <Products kProducts>
void multiply_paired_tiles(const PairedLayout& layout, const PairedBlock& block, const float* first,
                           int64_t rows, Prefetcher& prefetcher) {
  constexpr bool kPairs = kProducts != Products::Plain;
  const Epilogue epilogue(block.activation);
  // The columns of the panels that need both vectors.
  const int64_t wide = smaller(block.columns, (block.columns + kLanes - 1) / kPairedNr * kPairedNr);
  const PairedHeights heights(kPairs ? block.rows : 0);
  for (int64_t index = 0; rows > 0; ++index) {
    const float* tile = first + (kPairs ? index : -index) * layout.tile_size;
    const int64_t height = smaller(rows, heights.of_tile(index));
    rows -= height;
    PairedTileKernel kernel = prefetcher.step > 2 * 64 ? paired_tile_kernel<kProducts, 2, 6>(height)
                                                       : paired_tile_kernel<kProducts, 2>(height);
    if (prefetcher.step > 6 * 64) kernel = paired_tile_kernel<kProducts, 2, 12>(height);
    if (height == kPairedMr && prefetcher.step <= 64)
      kernel = multiply_paired_tile<kProducts, kPairedMr, 2, 1>;
    // A single row waits for B to arrive, which it does sooner from several places at once.
    constexpr int kGroup = 4;
    const int64_t done = block.rows == 1 ? wide / (kGroup * kPairedNr) * kGroup * kPairedNr : 0;
    if (done > 0)
      multiply_paired_tile<kProducts, 1, 2, 0, kGroup>(layout, block, tile, 0, done, prefetcher);
    kernel(layout, block, tile, done, wide, prefetcher);
    if (wide < block.columns) {
      paired_tile_kernel<kProducts, 1>(height)(layout, block, tile, wide, block.columns,
                                               prefetcher);
    }
    const int32_t* places = reinterpret_cast<const PairedTile*>(tile)->rows;
    const int64_t run = places[height - 1] - places[0] == height - 1 ? height : 1;
    for (int64_t r = 0; r < height; r += run) {
      epilogue.finish(block.c + places[r] * block.c_stride, block.columns, run, block.c_stride);
    }
  }
}

template <Products kProducts>
void multiply_paired(const PairedLayout& layout, const PairedBlock& block) {
  const int64_t tiles = (block.rows + kPairedMr - 1) / kPairedMr;
  const int64_t steps = layout.triples / 2 * tiles * ((block.columns + kPairedNr - 1) / kPairedNr);
  Prefetcher prefetcher{reinterpret_cast<uintptr_t>(block.ahead),
                        smaller((block.ahead_bytes + steps - 1) / steps, 12 * 64)};
  multiply_paired_tiles<kProducts>(layout, block, block.tiles, block.paired, prefetcher);
  multiply_paired_tiles<Products::Plain>(layout, block, block.tiles + tiles * layout.tile_size,
                                         block.rows - block.paired, prefetcher);
}

}  // namespace

constinit const PairedKernel kPairedGemm{.survey = survey_paired,
                                         .pack_panel = pack_paired_panel,
                                         .pack_rows = pack_paired_rows,
                                         .run = multiply_paired<Products::Paired>,
                                         .run_embedded = multiply_paired<Products::PairedEmbedded>};

}  // namespace ferrule::cpu::FERRULE_TARGET
#endif
