// Fused attention with a query in each lane; see kernels/attention.h.
#include "backends/cpu/kernels/simd/attention_scores.h"
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

void pack_attention_panels(const MatrixView& m, int64_t padded_keys, float* panels) {
  const auto* from = static_cast<const float*>(m.data);
  const int64_t panel_step = padded_keys * kAttentionPanel;
  for (int64_t column = 0; column < m.columns; column += kAttentionPanel) {
    const int64_t columns = smaller(kAttentionPanel, m.columns - column);
    float* panel = panels + column * padded_keys;
    const int64_t filled = columns == kAttentionPanel ? m.depth * kAttentionPanel : 0;
    std::memset(panel + filled, 0, (panel_step - filled) * sizeof(float));
    if (m.column_step == 1) continue;
    transpose(from + column * m.column_step, m.column_step, panel, kAttentionPanel, columns,
              m.depth);
  }
  for (int64_t key = 0; m.column_step == 1 && key < m.depth; ++key) {
    const float* row = from + key * m.depth_step;
    float* to = panels + key * kAttentionPanel;
    for_each_vector(m.columns, [&](auto part) {
      const uint64_t at = part.at;
      store(part.read(row), to + at / kAttentionPanel * panel_step + at % kAttentionPanel);
    });
  }
}

__attribute__((flatten)) void pack_attention(const AttentionLayout& layout, const MatrixView& keys,
                                             const MatrixView& values, float* packed) {
  pack_attention_panels(keys, layout.padded_keys, packed);
#if FERRULE_HAS_PAIRED
  if (layout.is_paired) scale_keys(layout, packed);
#endif
  pack_attention_panels(values, layout.padded_keys,
                        packed + layout.padded_keys * layout.padded_depth);
}

/// The lanes past the last query see nothing, so they keep no key from being skipped.
void transpose_attention_mask(const AttentionBlock::Rows& mask, int64_t queries, int64_t keys,
                              float* to) {
  const int64_t step = (queries + kLanes - 1) / kLanes * kLanes;
  for (int64_t key = 0; key < keys && (mask.step == 0 || queries < step); ++key) {
    const Vector fill = splat(mask.step == 0 ? mask.data[key] : -kInfinity);
    for (int64_t at = 0; at < step; at += kLanes) store(fill, to + key * step + at);
  }
  if (mask.step != 0) transpose(mask.data, mask.step, to, step, queries, keys);
}

/// A block's online softmax. All its matrices are transposed, with a column for each query.
template <int kVectors>
class OnlineSoftmax {
 public:
  static constexpr int kStep = kVectors * kLanes;

  FERRULE_INLINE OnlineSoftmax(const AttentionLayout& layout, const AttentionBlock& block)
      : layout_(layout),
        block_(block),
        sums_(block.scratch + kStep * layout.padded_depth),
        scores_(sums_ + kStep * layout.padded_width),
        end_(layout.keys),
        ahead_(block.ahead),
        ahead_end_(block.ahead + block.ahead_count) {
    if (block.band != nullptr) {
      begin_ = block.band->firsts[0] / 8 * 8;
      end_ = block.band->lasts[kStep - 1];
    }
    const int64_t keys = end_ > begin_ ? end_ - begin_ : 1;
    const int64_t chunks = (keys - 1) / AttentionLayout::kMostChunk + 1;
    chunk_ = ((keys - 1) / chunks / 8 + 1) * 8;
    ahead_share_ = block.ahead_count * kAttentionRows / keys + 1;
  }

  /// `score(key, scores)` writes a tile's scores, divided by each query's `scales`.
  template <class Score>
  FERRULE_INLINE void run(const Vector (&scales)[kVectors], const Score& score) {
    // A positive scale does not change which score is largest, so it can wait for the exponential.
    const bool defers_scale = block_.mask.data == nullptr && block_.fill.data == nullptr &&
                              block_.softcap <= 0 && block_.scale > 1e-10F && block_.scale < 1e10F;
    Vector ones[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      ones[v] = splat(1);
      to_exponent_[v] = defers_scale ? scales[v] * splat(block_.scale * kLog2E) : splat(kLog2E);
      is_cleared_[v] = hn::FirstN(kTag, 0);
      shrinks_[v] = splat(1);
    }
    // If a sum is not finite, a second pass leaves out what is hidden, and a third makes the
    // weights small enough that only a true result can overflow.
    for (int pass = 0;; ++pass) {
      start();
      for (int64_t first = begin_; first < end_; first += chunk_) {
        const int64_t keys = read_masks(first, smaller(chunk_, end_ - first));
        if (keys == 0) continue;
        for (int64_t key = 0; key < keys; key += kAttentionRows) {
          prefetch();
          score(first + key, scores_ + key * kStep);
        }
        Vector largest[kVectors];
        if (!defers_scale && block_.softcap > 0) {
          cap(keys, scales);
          bias(keys, ones, 1, largest);
        } else if (!defers_scale || mask_ != nullptr) {
          bias(keys, defers_scale ? ones : scales, defers_scale ? 1 : block_.scale, largest);
        } else {
          find_largest(keys, largest);
        }
        weigh(keys, largest);
        if (pass > 0) {
          sum_values_carefully(first, keys);
        } else {
          sum_values(first, keys);
        }
        has_sums_ = true;
      }
      if (!has_sums_) std::memset(sums_, 0, kStep * layout_.padded_width * sizeof(float));
      if (normalize(pass > 0) || pass == 2) break;
    }
    transpose(sums_, kStep, block_.results, block_.result_step, layout_.width, block_.count);
  }

 private:
  /// Calls visit(v, at) for each vector of some rows.
  template <class Visit>
  FERRULE_INLINE static void each_vector(int64_t rows, const Visit& visit) {
    for (int64_t at = 0; at < rows * kStep; at += kStep) {
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(v, at + v * kLanes);
    }
  }

  FERRULE_INLINE void start() {
    has_sums_ = false;
    for (int v = 0; v < kVectors; ++v) {
      largest_[v] = splat(-kInfinity);
      is_blind_[v] = hn::FirstN(kTag, block_.hides ? kLanes : 0);
      totals_[v] = zero();
    }
  }

  FERRULE_INLINE void prefetch() {
    const void* const* end = ahead_ + smaller(ahead_share_, ahead_end_ - ahead_);
    for (; ahead_ != end; ++ahead_) __builtin_prefetch(*ahead_, 0, 2);
  }

  /// Returns how many keys are left without those at the end that no query sees.
  FERRULE_INLINE int64_t read_masks(int64_t first, int64_t keys) {
    const auto read = [&](const AttentionBlock::Rows& rows, int64_t buffer) -> const float* {
      if (rows.data == nullptr) return nullptr;
      if (rows.is_transposed) return rows.data + first * kStep;
      float* to = scores_ + buffer * kStep * AttentionLayout::kMostChunk;
      transpose_attention_mask({rows.data + first, rows.step}, block_.count, keys, to);
      return to;
    };
    mask_ = read(block_.mask, 1);
    if (block_.band != nullptr) hide_outside_band(first, keys);
    for (int v = 0; mask_ == nullptr && v < kVectors; ++v) is_blind_[v] = hn::FirstN(kTag, 0);
    for (; hides() && keys > 0; --keys) {
      bool is_seen = false;
      each_vector(1, [&](int, int64_t at) {
        is_seen |= !hn::AllTrue(kTag, is_hidden((keys - 1) * kStep + at));
      });
      if (is_seen) break;
    }
    fill_ = read(block_.fill, 2);
    return keys;
  }

  /// Only a chunk on the band's edge needs a mask.
  FERRULE_INLINE void hide_outside_band(int64_t first, int64_t keys) {
    const AttentionBlock::Band& band = *block_.band;
    if (first >= band.firsts[kStep - 1] && first + keys <= band.lasts[0]) return;
    const hn::RebindToSigned<Tag> whole;
    const float* const given = mask_;
    float* const mask = scores_ + kStep * AttentionLayout::kMostChunk;
    each_vector(keys, [&](int v, int64_t at) {
      const auto key = hn::Set(whole, static_cast<int32_t>(first + at / kStep));
      const auto is_seen = hn::AndNot(key < hn::LoadU(whole, band.firsts + v * kLanes),
                                      key < hn::LoadU(whole, band.lasts + v * kLanes));
      store(hn::IfThenElse(hn::RebindMask(kTag, is_seen),
                           given == nullptr ? zero() : load(given + at), splat(-kInfinity)),
            mask + at);
    });
    mask_ = mask;
  }

  /// Whether the current chunk may have hidden keys.
  FERRULE_INLINE bool hides() const { return block_.hides && mask_ != nullptr; }

  FERRULE_INLINE hn::Mask<Tag> is_hidden(int64_t at) const {
    return hn::Eq(load(mask_ + at), splat(-kInfinity));
  }

  FERRULE_INLINE void find_largest(int64_t keys, Vector (&largest)[kVectors]) const {
    const float* scores = scores_;
    for (int v = 0; v < kVectors; ++v) largest[v] = load(scores + (keys - 1) * kStep + v * kLanes);
    each_vector(keys / 2, [&](int v, int64_t at) {
      largest[v] =
          hn::Max(largest[v], hn::Max(load(scores + at), load(scores + keys / 2 * kStep + at)));
    });
  }

  /// Scales the scores, and squashes them into (-softcap, softcap).
  __attribute__((noinline)) void cap(int64_t keys, const Vector (&scales)[kVectors]) {
    const Vector limit = splat(block_.softcap);
    each_vector(keys, [&](int v, int64_t at) {
      const Vector score = load(scores_ + at) * scales[v] * splat(block_.scale);
      store(hyperbolic_tangent(score / limit) * limit, scores_ + at);
    });
  }

  /// Applies the scale, the fill and the mask, and finds the largest results.
  __attribute__((noinline, flatten)) void bias(int64_t keys, const Vector (&scales)[kVectors],
                                               float factor, Vector (&largest)[kVectors]) {
    float* const scores = scores_;
    const float* const mask = mask_;
    const float* const fill = fill_;
    const Vector scale = splat(factor);
    const auto apply = [&](const auto& change) __attribute__((always_inline)) {
      for (int v = 0; v < kVectors; ++v) largest[v] = splat(-kInfinity);
      each_vector(keys, [&](int v, int64_t at) {
        const Vector score = change(load(scores + at) * scales[v] * scale, v, at);
        store(score, scores + at);
        largest[v] = hn::Max(largest[v], score);
      });
    };
    const bool hides = block_.hides;
    if (mask != nullptr && fill == nullptr && !hides) {
      return apply([&](Vector score, int, int64_t at) { return score + load(mask + at); });
    }
    hn::Mask<Tag> is_blind[kVectors];
    for (int v = 0; v < kVectors; ++v) is_blind[v] = is_blind_[v];
    apply([&](Vector score, int v, int64_t at) {
      if (fill != nullptr) {
        score = hn::IfThenElse(hn::Eq(load(fill + at), splat(kInfinity)), score, load(fill + at));
      }
      if (mask == nullptr) return score;
      const Vector addend = load(mask + at);
      if (!hides) return score + addend;
      const auto is_hidden = hn::Eq(addend, splat(-kInfinity));
      is_blind[v] = hn::And(is_blind[v], is_hidden);
      return hn::IfThenElse(is_hidden, addend, score + addend);
    });
    for (int v = 0; v < kVectors; ++v) is_blind_[v] = is_blind[v];
  }

  /// Turns the scores into weights. A NaN that the maximum misses still reaches the total.
  FERRULE_INLINE void weigh(int64_t keys, const Vector (&largest)[kVectors]) {
    float* const scores = scores_;
    Vector shifts[kVectors];
    Vector factors[kVectors];
    Vector totals[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      const Vector before = largest_[v];
      largest_[v] = hn::Max(before, largest[v]);
      shifts[v] = hn::IfThenZeroElse(hn::Eq(largest_[v], splat(-kInfinity)), largest_[v]);
      factors[v] = to_exponent_[v];
      decays_[v] = exp2_of_negative((before - shifts[v]) * factors[v]);
      totals[v] = zero();
    }
    each_vector(keys, [&](int v, int64_t at) {
      const Vector weight = exp2_of_negative((load(scores + at) - shifts[v]) * factors[v]);
      store(weight, scores + at);
      totals[v] += weight;
    });
    for (int v = 0; v < kVectors; ++v) totals_[v] = hn::MulAdd(totals_[v], decays_[v], totals[v]);
  }

  /// `add(values, at, sums)` takes a key's values and the place of its weights.
  template <class Add>
  FERRULE_INLINE void sum_tiles(int64_t first, int64_t keys, const Add& add) {
    const float* const values =
        block_.packed + layout_.padded_keys * layout_.padded_depth + first * kAttentionPanel;
    for (int64_t column = 0; column < layout_.width; column += kAttentionRows) {
      const int64_t within = column % kAttentionPanel;
      const float* value = values + (column - within) * layout_.padded_keys + within;
      AttentionSums<kVectors> sums;
      each_of_tile<kVectors>([&](int r, int v) { sums[r][v] = zero(); });
      const float* weights = scores_;
      const float* const end = weights + keys * kStep;
      do {
        add(value, weights, sums);
        value = opaque(value + kAttentionPanel);
        weights = opaque(weights + kStep);
      } while (weights != end);
      float* const tile = sums_ + column * kStep;
      if (has_sums_) {
        each_of_tile<kVectors>([&](int r, int v) {
          accumulate(sums[r][v], load(tile + r * kStep + v * kLanes), decays_[v]);
        });
      }
      each_of_tile<kVectors>(
          [&](int r, int v) { store(sums[r][v], tile + r * kStep + v * kLanes); });
    }
  }

  __attribute__((noinline, flatten)) void sum_values(int64_t first, int64_t keys) {
    sum_tiles(first, keys, [](const float* value, const float* weights, auto& sums) {
      add_outer_product<1>(value, weights, sums);
    });
  }

  /// A weight of zero hides only a finite value, so this leaves the hidden ones out. For all else
  /// it gives the same bits as sum_values().
  __attribute__((noinline)) void sum_values_carefully(int64_t first, int64_t keys) {
    for (int v = 0; v < kVectors; ++v) {
      decays_[v] = hn::IfThenElse(is_cleared_[v], splat(1), decays_[v]);
    }
    sum_tiles(first, keys, [&](const float* value, const float* weights, auto& sums) {
      each_of_tile<kVectors>([&](int r, int v) {
        Vector sum = sums[r][v];
        accumulate(sum, splat(value[r]),
                   hn::IfThenZeroElse(is_cleared_[v], load(weights + v * kLanes) * shrinks_[v]));
        sums[r][v] =
            hides() ? hn::IfThenElse(is_hidden(weights - scores_ + v * kLanes), sums[r][v], sum)
                    : sum;
      });
    });
  }

  /// Divides the sums by the totals. Returns false if they must be computed again with care.
  FERRULE_INLINE bool normalize(bool shrinks) {
    Vector factors[kVectors];
    Vector poison[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      const auto gives_zeros = block_.zero_nan ? hn::Not(totals_[v] > zero()) : is_blind_[v];
      is_cleared_[v] = gives_zeros;
      Vector total = totals_[v];
      if (block_.sink != -kInfinity) {
        total += exponential(splat(block_.sink) - largest_[v] * (to_exponent_[v] / splat(kLog2E)));
      }
      factors[v] = splat(1) / hn::IfThenElse(gives_zeros, splat(1), total * shrinks_[v]);
      poison[v] = zero();
    }
    float* const sums = sums_;
    each_vector(layout_.width, [&](int v, int64_t at) {
      const Vector sum = load(sums + at);
      poison[v] = hn::Or(poison[v], sum * zero());
      store(sum * factors[v], sums + at);
    });
    bool is_finite = true;
    const float shrink =
        1 / static_cast<float>(uint64_t{1} << (64 - __builtin_clzll(layout_.keys | 1)));
    for (int v = 0; v < kVectors; ++v) {
      // Nothing mends a total that is NaN, unless its weights count as zero.
      const auto is_spoilt = hn::AndNot(hn::Eq(poison[v], zero()),
                                        hn::Or(hn::Eq(totals_[v], totals_[v]), is_cleared_[v]));
      is_finite &= hn::AllFalse(kTag, is_spoilt);
      if (shrinks) shrinks_[v] = hn::IfThenElse(is_spoilt, splat(shrink), shrinks_[v]);
    }
    return is_finite;
  }

  const AttentionLayout& layout_;
  const AttentionBlock& block_;
  float* sums_;
  float* scores_;
  // Of the current chunk; null if there is none.
  const float* mask_ = nullptr;
  const float* fill_ = nullptr;
  bool has_sums_ = false;
  // The keys that some query may see.
  int64_t begin_ = 0;
  int64_t end_;
  int64_t chunk_;
  const void* const* ahead_;
  const void* const* ahead_end_;
  int64_t ahead_share_;  ///< The lines to prefetch for each tile of keys.
  Vector to_exponent_[kVectors];
  Vector largest_[kVectors];
  Vector totals_[kVectors];
  /// What the last chunk's larger scores have reduced the earlier weights by.
  Vector decays_[kVectors];
  /// A power of two, by which sum_values_carefully() multiplies the weights.
  Vector shrinks_[kVectors];
  /// The queries that have seen no key so far.
  hn::Mask<Tag> is_blind_[kVectors];
  /// The queries whose weights all count as zero.
  hn::Mask<Tag> is_cleared_[kVectors];
};

template <int kVectors = kAttentionVectors>
__attribute__((flatten, noinline)) void attend(const AttentionLayout& layout,
                                               const AttentionBlock& block) {
  constexpr int kStep = kVectors * kLanes;
  static_assert(kStep <= AttentionLayout::kMostQueries);
  if constexpr (kVectors > 1) {
    if (block.count <= kStep - kLanes) return attend<kVectors - 1>(layout, block);
  }
  float* const queries = block.scratch;
  const int64_t filled = block.count == kStep ? layout.depth : 0;
  std::memset(queries + filled * kStep, 0, (layout.padded_depth - filled) * kStep * sizeof(float));
  transpose(block.queries.data, block.queries.step, queries, kStep, block.count, layout.depth);
  const Vector query_scale = splat(block.query_scale);
  const float* const end = queries + layout.depth * kStep;
  for (float* at = queries; at != end; at += kLanes) store(load(at) * query_scale, at);
  OnlineSoftmax<kVectors> softmax(layout, block);
#if FERRULE_HAS_PAIRED
  if (layout.is_paired) {
    const PairedQueries<kVectors> paired(layout, block, queries);
    return softmax.run(paired.scales, [&](int64_t key, float* scores) {
      paired.score(layout, block.packed, key, scores);
    });
  }
#endif
  Vector ones[kVectors];
  for (int v = 0; v < kVectors; ++v) ones[v] = splat(1);
  softmax.run(ones, [&](int64_t key, float* scores) {
    AttentionSums<kVectors> sums;
    plain_scores(layout, block.packed + key * kAttentionPanel, queries, sums);
    each_of_tile<kVectors>(
        [&](int r, int v) { store(sums[r][v], scores + r * kStep + v * kLanes); });
  });
}

}  // namespace

constinit const AttentionKernel kAttention{.block_queries = kAttentionVectors * kLanes,
                                           .pack = pack_attention,
                                           .transpose_mask = transpose_attention_mask,
                                           .run = attend<>};

}  // namespace ferrule::cpu::FERRULE_TARGET
