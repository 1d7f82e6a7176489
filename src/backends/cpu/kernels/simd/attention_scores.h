// The scores of a tile of keys for a block of queries, as plain or as paired products.
//
// For pairing, each key and each query is scaled by a power of two to about the same norm. A
// score's error is then a rounding error of the product of their norms, and softmax turns that into
// a relative error of the weight. So a score is paired only if that product is small. The choice
// depends on nothing but its own key and query, and a hidden key cannot change another's score.
#pragma once

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/simd/folds.h"
#include "backends/cpu/kernels/simd/paired.h"

namespace ferrule::cpu::FERRULE_TARGET {

constexpr int kAttentionPanel = AttentionLayout::kPanel;
/// The register tile: keys, or columns of the values, by vectors of queries.
constexpr int kAttentionRows = kRegisters == 32 ? 8 : 4;
constexpr int kAttentionVectors = kLanes == 8 || HWY_ARCH_ARM ? 3 : 2;

template <int kVectors>
using AttentionSums = Vector[kAttentionRows][kVectors];

template <int kVectors, class Visit>
FERRULE_INLINE void each_of_tile(const Visit& visit) {
  FERRULE_UNROLL
  for (int r = 0; r < kAttentionRows; ++r) {
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) visit(r, v);
  }
}

/// Adds the outer product of some scalars, `kStep` apart, and a row of vectors.
template <int kStep, int kVectors>
FERRULE_INLINE void add_outer_product(const float* scalars, const float* row,
                                      AttentionSums<kVectors>& sums) {
  Vector vectors[kVectors];
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) vectors[v] = load(row + v * kLanes);
  FERRULE_UNROLL
  for (int r = 0; r < kAttentionRows; ++r) {
    if constexpr (kVectors == 1) {
      accumulate_scalar(sums[r][0], scalars + r * kStep, vectors[0]);
      continue;
    }
    const Vector scalar = splat(scalars[r * kStep]);
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) accumulate(sums[r][v], scalar, vectors[v]);
  }
}

/// Calls visit(keys, queries) at every `kDepths` depths. The padding up to four of them is zeros.
template <int kDepths, int kVectors, class Visit>
FERRULE_INLINE void along_depth(const AttentionLayout& layout, const float* keys,
                                const float* queries, const Visit& visit) {
  for (int64_t left = (layout.depth + 3) / 4 * 4; left > 0; left -= kAttentionPanel) {
    const float* key = keys;
    const float* const end = key + smaller(left, kAttentionPanel);
    do {
      visit(key, queries);
      queries = opaque(queries + kDepths * kVectors * kLanes);
      key = opaque(key + kDepths);
    } while (key != end);
    keys += layout.padded_keys * kAttentionPanel;
  }
}

template <int kVectors>
FERRULE_INLINE void plain_scores(const AttentionLayout& layout, const float* keys,
                                 const float* queries, AttentionSums<kVectors>& sums) {
  constexpr int kDepths = HWY_ARCH_WASM ? 1 : 4;
  each_of_tile<kVectors>([&](int r, int v) { sums[r][v] = zero(); });
  along_depth<kDepths, kVectors>(layout, keys, queries, [&](const float* key, const float* query) {
    FERRULE_UNROLL
    for (int i = 0; i < kDepths; ++i) {
      add_outer_product<kAttentionPanel>(key + i, query + i * kVectors * kLanes, sums);
    }
  });
}

#if FERRULE_HAS_PAIRED

/// The most that the norms of a key and a query, and attention's scale, may multiply to. The error
/// of a weight then stays within a few millionths.
constexpr float kMostPairedNorms = 64;

/// Counts the elements that use their last eight bits, which zeros and whole numbers do not.
FERRULE_INLINE void count_fine(Vector x, Vector& count) {
  const __mmask16 is_fine =
      _mm512_test_epi32_mask(hn::BitCast(kPairedBitsTag, x).raw, hn::Set(kPairedBitsTag, 0xFF).raw);
  count.raw = _mm512_mask_add_ps(count.raw, is_fine, count.raw, splat(1).raw);
}

/// How the rows in the lanes are scaled, from the sums of their squares. Rows of mostly fine
/// elements have some products that round, so their plain score would not be exact either.
struct PairedNorms {
  PairedNorms(Vector energy, Vector fine_count, int64_t depth) {
    const auto is_ordinary = hn::And(hn::And(energy > splat(0x1p-40F), energy < splat(0x1p40F)),
                                     fine_count > splat(0.75F * static_cast<float>(depth)));
    norms = hn::IfThenElse(is_ordinary, hn::Sqrt(energy), splat(kInfinity));
    // Nothing is scaled up, so a plain product of these overflows no sooner than it must.
    scales = hn::IfThenElse(is_ordinary, nearest_power(norms) * splat(0x1p20F), splat(1));
    inverses = inverse_power(scales);
  }

  /// Infinity for a row that is not to be paired: coarse, tiny, huge or not finite.
  Vector norms;
  Vector scales;
  Vector inverses;
};

/// Where the numbers that follow the packed keys and values start.
struct PairedKeys {
  explicit PairedKeys(const AttentionLayout& layout)
      : scales(layout.padded_keys * (layout.padded_depth + layout.padded_width)),
        corrections(scales + layout.padded_keys),
        norms(corrections + layout.padded_keys),
        ranges(norms + layout.padded_keys) {}

  int64_t scales;
  int64_t corrections;
  int64_t norms;
  /// At each tile's first key, the least and the largest norm in the tile.
  int64_t ranges;
};

/// Of each four depths, the first two are a pair.
FERRULE_INLINE void scale_keys(const AttentionLayout& layout, float* packed) {
  const PairedKeys places(layout);
  const int64_t panel_step = layout.padded_keys * kAttentionPanel;
  const Partial tile{0, kAttentionRows};
  for (int64_t key = 0; key < layout.keys; key += kAttentionRows) {
    Vector sums[kAttentionRows];
    const auto sum_rows = [&](const auto& visit) __attribute__((always_inline)) {
      FERRULE_UNROLL
      for (int r = 0; r < kAttentionRows; ++r) sums[r] = zero();
      float* rows = packed + key * kAttentionPanel;
      for (int64_t at = 0; at < layout.depth; at += kAttentionPanel, rows += panel_step) {
        FERRULE_UNROLL
        for (int r = 0; r < kAttentionRows; ++r) visit(r, rows + r * kAttentionPanel);
      }
      return sums_of_each(sums);
    };
    const PairedNorms norms(
        sum_rows([&](int r, float* row) { accumulate(sums[r], load(row), load(row)); }),
        sum_rows([&](int r, float* row) { count_fine(load(row), sums[r]); }), layout.depth);
    const RowNumbers inverses(norms.inverses);
    const Vector corrections = sum_rows([&](int r, float* row) {
      const Vector x = load(row) * inverses[r];
      store(x, row);
      sums[r].raw = _mm512_mask3_fnmadd_ps(x.raw, hn::Shuffle2301(x).raw, sums[r].raw, 0x1111);
    });
    tile.write(norms.scales, packed + places.scales + key);
    tile.write(corrections, packed + places.corrections + key);
    tile.write(norms.norms, packed + places.norms + key);
    const Partial real{0, smaller(kAttentionRows, layout.keys - key)};
    packed[places.ranges + key] =
        hn::GetLane(hn::MinOfLanes(kTag, real.or_else(norms.norms, splat(kInfinity))));
    packed[places.ranges + key + 1] =
        hn::GetLane(hn::MaxOfLanes(kTag, real.or_else(norms.norms, zero())));
  }
}

/// Scales a block's transposed queries in place, and then gives their scores over `scales`.
template <int kVectors>
class PairedQueries {
 public:
  FERRULE_INLINE PairedQueries(const AttentionLayout& layout, const AttentionBlock& block,
                               float* queries)
      : queries_(queries) {
    constexpr int kStep = kVectors * kLanes;
    const int64_t end = (layout.depth + 3) / 4 * 4 * kStep;
    const Vector scale = hn::Max(hn::Abs(splat(block.scale)), splat(1e-10F));
    Vector least = splat(kInfinity);
    Vector most = zero();
    for (int v = 0; v < kVectors; ++v) {
      float* column = queries + v * kLanes;
      Vector energies[4] = {zero(), zero(), zero(), zero()};
      Vector counts[2] = {zero(), zero()};
      for (int64_t at = 0; at < end; at += 4 * kStep) {
        FERRULE_UNROLL
        for (int i = 0; i < 4; ++i) {
          accumulate(energies[i], load(column + at + i * kStep), load(column + at + i * kStep));
          count_fine(load(column + at + i * kStep), counts[i % 2]);
        }
      }
      const PairedNorms norms((energies[0] + energies[1]) + (energies[2] + energies[3]),
                              counts[0] + counts[1], layout.depth);
      Vector correction = zero();
      for (int64_t at = 0; at < end; at += 4 * kStep) {
        Vector x[4];
        FERRULE_UNROLL
        for (int i = 0; i < 4; ++i) {
          x[i] = load(column + at + i * kStep) * norms.inverses;
          store(x[i], column + at + i * kStep);
        }
        correction = hn::NegMulAdd(x[0], x[1], correction);
      }
      corrections_[v] = correction;
      scales[v] = norms.scales;
      bounds_[v] = splat(kMostPairedNorms) / (norms.norms * scale);
      const Partial real{0, smaller(kLanes, block.count - v * kLanes)};
      least = hn::Min(least, real.or_else(bounds_[v], splat(kInfinity)));
      most = hn::Max(most, real.or_else(bounds_[v], zero()));
    }
    least_bound_ = hn::GetLane(hn::MinOfLanes(kTag, least));
    most_bound_ = hn::GetLane(hn::MaxOfLanes(kTag, most));
  }

  FERRULE_INLINE void score(const AttentionLayout& layout, const float* packed, int64_t key,
                            float* scores) const {
    const PairedKeys places(layout);
    const float* keys = packed + key * kAttentionPanel;
    const float* numbers = packed + key;
    const bool pairs_all = numbers[places.ranges + 1] < least_bound_;
    const auto place = [&](int r, int v) { return scores + (r * kVectors + v) * kLanes; };
    AttentionSums<kVectors> sums;
    if (!pairs_all) {
      plain_scores(layout, keys, queries_, sums);
      each_of_tile<kVectors>([&](int r, int v) {
        store(sums[r][v] * splat(numbers[places.scales + r]), place(r, v));
      });
      if (numbers[places.ranges] >= most_bound_) return;
    }
    each_of_tile<kVectors>([&](int r, int v) {
      sums[r][v] = corrections_[v] + splat(numbers[places.corrections + r]);
    });
    along_depth<4, kVectors>(layout, keys, queries_, [&](const float* four, const float* query) {
      add_four_depths(four, query, sums);
    });
    each_of_tile<kVectors>([&](int r, int v) { sums[r][v] *= splat(numbers[places.scales + r]); });
    if (!pairs_all) {
      each_of_tile<kVectors>([&](int r, int v) {
        sums[r][v] = hn::IfThenElse(splat(numbers[places.norms + r]) < bounds_[v], sums[r][v],
                                    load(place(r, v)));
      });
    }
    each_of_tile<kVectors>([&](int r, int v) { store(sums[r][v], place(r, v)); });
  }

  Vector scales[kVectors];

 private:
  FERRULE_INLINE static void add_four_depths(const float* keys, const float* queries,
                                             AttentionSums<kVectors>& sums) {
    Vector q[4][kVectors];
    FERRULE_UNROLL
    for (int i = 0; i < 4 * kVectors; ++i) {
      q[i / kVectors][i % kVectors] = ordered_load(queries + i * kLanes);
    }
    const auto add_plainly = [&](int r, int i) __attribute__((always_inline)) {
      const Vector k = ordered_splat(keys + r % kAttentionRows * kAttentionPanel + i);
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v)
        ordered_accumulate(sums[r % kAttentionRows][v], k, q[i][v]);
    };
    // Each sum takes its three terms in the same order, whichever row of the tile it is in.
    add_plainly(0, 2);
    FERRULE_UNROLL
    for (int r = 0; r < kAttentionRows; ++r) {
      const Vector k0 = ordered_splat(keys + r * kAttentionPanel);
      const Vector k1 = ordered_splat(keys + r * kAttentionPanel + 1);
      Vector x[kVectors];
      Vector y[kVectors];
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        x[v] = ordered_add(k0, q[1][v]);
        y[v] = ordered_add(k1, q[0][v]);
      }
      if (r + 1 < kAttentionRows) add_plainly(r + 1, 2);
      if (r > 0) add_plainly(r - 1, 3);
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) ordered_accumulate(sums[r][v], x[v], y[v]);
    }
    add_plainly(kAttentionRows - 1, 3);
  }

  const float* queries_;
  Vector corrections_[kVectors];
  /// A key is paired with a query if its norm is below the query's bound.
  Vector bounds_[kVectors];
  float least_bound_;
  float most_bound_;
};

#endif

}  // namespace ferrule::cpu::FERRULE_TARGET
