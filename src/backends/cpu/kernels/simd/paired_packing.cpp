// Scales, checks and packs the operands of the paired-product kernel.
#include "backends/cpu/kernels/simd/folds.h"
#include "backends/cpu/kernels/simd/maths.h"
#include "backends/cpu/kernels/simd/paired.h"

#if FERRULE_HAS_PAIRED
namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// The RMS to which rows of A and columns of B are scaled. A block's weights then sum to about 1 at
/// most, so that a row that is not paired, and so not scaled down, overflows no sooner than it
/// must.
constexpr float kPairedRms = 0x1p-10F;

/// The power of two nearest to each column's mean magnitude; 0 for a column of zeros.
FERRULE_INLINE Vector column_sizes(const float* b, int64_t row_step, int64_t depth) {
  Vector sum = zero();
  for (int64_t k = 0; k < depth; ++k) sum += hn::Abs(load(b + k * row_step));
  const Vector mean = sum * splat(1.0F / static_cast<float>(depth));
  return hn::IfThenZeroElse(hn::Eq(sum, zero()), hn::Max(splat(__FLT_MIN__), nearest_power(mean)));
}

/// MR rows of A, with what decides how each is packed.
struct StagedRows {
  /// Where each row's elements are contiguous: in A, or if they span segments, in `values`.
  const float* rows[kPairedMr];
  static constexpr int64_t kStep = PairedLayout::kMostDepth + kLanes;
  alignas(64) float values[kPairedMr * kStep];
  alignas(64) float scales[kLanes];
  alignas(64) float inverse_scales[kLanes];
  /// A bit for each row that is safe to pair.
  unsigned safe;
};

template <bool kGathers>
FERRULE_INLINE void stage_rows(const PairedRows& task, int64_t depth, int64_t first,
                               StagedRows& staged) {
  const float* rows[kPairedMr];
  Vector energies[kPairedMr];
  Vector magnitudes[kPairedMr];
  Vector bits[kPairedMr];
  FERRULE_UNROLL
  for (int r = 0; r < kPairedMr; ++r) {
    rows[r] = task.a + task.row_offsets[smaller(first + r, task.rows - 1)];
    staged.rows[r] = kGathers ? staged.values + r * StagedRows::kStep
                              : rows[r] + *task.segment_offsets + task.start;
    energies[r] = magnitudes[r] = bits[r] = zero();
  }
  const int64_t* segment = task.segment_offsets;
  for (int64_t done = 0, start = task.start; done < depth; start = 0, ++segment) {
    const int64_t count = smaller(task.segment_depth - start, depth - done);
    const int64_t offset = *segment + start;
    for_each_vector(count, [&](auto part) __attribute__((always_inline)) {
      const Vector factors = part.read(task.factors + done);
      FERRULE_UNROLL
      for (int r = 0; r < kPairedMr; ++r) {
        Vector x = part.read(rows[r] + offset);
        if (kGathers) store(x, staged.values + r * StagedRows::kStep + done + part.at);
        x *= factors;
        accumulate(energies[r], x, x);
        magnitudes[r] += hn::Abs(x);
        bits[r] = hn::Or(bits[r], x);
      }
    });
    done += count;
  }

  // NaN and infinity fail these tests too.
  const Vector energy = sums_of_each(energies);
  const Vector magnitude = sums_of_each(magnitudes);
  const auto is_safe = hn::And(hn::And(energy > splat(1e-30F), energy < splat(1e30F)),
                               magnitude * magnitude > energy * splat(task.least_spread));
  staged.safe = is_safe.raw;
  // Whole numbers, such as counts and one-hot rows, leave the low bits zero. Their plain sums may
  // be exact.
  FERRULE_UNROLL
  for (int r = 0; r < kPairedMr; ++r) {
    const bool is_coarse = _mm512_test_epi32_mask(hn::BitCast(kPairedBitsTag, bits[r]).raw,
                                                  hn::Set(kPairedBitsTag, 0xFF).raw) == 0;
    staged.safe &= ~(static_cast<unsigned>(is_coarse) << r);
  }
  const float per_element = 1 / (kPairedRms * kPairedRms * static_cast<float>(depth));
  // A tiny row is scaled up, or its products with the scaled weights would underflow.
  const Vector plain_scale = hn::IfThenElse(energy < splat(2e-30F), splat(0x1p-70F), splat(1));
  const Vector scale =
      hn::IfThenElse(hn::Mask<Tag>{static_cast<__mmask16>(staged.safe)},
                     nearest_power(hn::Sqrt(energy * splat(per_element))), plain_scale);
  store(scale, staged.scales);
  store(inverse_power(scale), staged.inverse_scales);
}

/// Stages rows from the results of the prologue, which stay in the L1 cache.
__attribute__((noinline, flatten)) void stage_prepared_rows(const PairedRows& task, int64_t depth,
                                                            int64_t first, StagedRows& staged) {
  const RowPrologue& prologue = *task.prologue;
  const int64_t count = smaller(kPairedMr, task.rows - first);
  const float* a = task.a + *task.segment_offsets + task.start;
  float* prepared = staged.values;
  if (prologue.normalizes) {
    normalize({a + task.row_offsets[first], prepared, count, depth, prologue.scale, prologue.shift,
               prologue.epsilon, prologue.centres});
  } else {
    const Epilogue epilogue(prologue.activation);
    const float* rows[kPairedMr];
    for (int r = 0; r < kPairedMr; ++r)
      rows[r] = a + task.row_offsets[first + smaller(r, count - 1)];
    for_each_vector(depth, [&](auto part) {
      const Vector scale = part.read(prologue.scale + task.start);
      const Vector shift =
          prologue.shift == nullptr ? zero() : part.read(prologue.shift + task.start);
      FERRULE_UNROLL
      for (int r = 0; r < kPairedMr; ++r) {
        part.write(epilogue(hn::MulAdd(part.read(rows[r]), scale, shift)), prepared + r * depth);
      }
    });
    epilogue.finish(prepared, count * depth);
  }
  int64_t offsets[kPairedMr];
  for (int r = 0; r < kPairedMr; ++r) offsets[r] = r * depth;
  const int64_t no_offset = 0;
  stage_rows<false>(
      {prepared, offsets, count, &no_offset, depth, 0, task.factors, task.least_spread}, depth, 0,
      staged);
}

/// Scales a row into its place in a tile, and returns its products a0 a1, negated.
FERRULE_INLINE Vector place_row(const float* row, const float* factors, int64_t depth, Vector scale,
                                float* to) {
  Vector products = zero();
  const auto place = [&](auto first, auto second, auto third) __attribute__((always_inline)) {
    const Vector a0 = first.read(row) * (first.read(factors) * scale);
    const Vector a1 = second.read(row) * (second.read(factors) * scale);
    store(a0, to);
    store(a1, to + kLanes);
    store(third.read(row) * (third.read(factors) * scale), to + 2 * kLanes);
    products = hn::NegMulAdd(a0, a1, products);
    to += kPairedMr * kPairedGroup;
  };
  int64_t at = 0;
  for (; at + kPairedGroup <= depth; at += kPairedGroup) {
    place(Whole{at}, Whole{at + kLanes}, Whole{at + 2 * kLanes});
  }
  if (at < depth) {
    const int64_t triples = (depth - at + 5) / 6 * 2;
    const auto third = [&](int64_t index) {
      const int64_t start = smaller(at + index * triples, depth);
      return Partial{start, smaller(triples, depth - start)};
    };
    place(third(0), third(1), third(2));
  }
  return products;
}

}  // namespace

bool survey_paired(const PairedLayout& layout, const PairedSource& b, float* row_sizes) {
  std::memset(row_sizes, 0, layout.depth * sizeof(float));
  for (int64_t column = 0; column < b.columns; column += kLanes) {
    const float* first = b.data + column;
    const Vector size = column_sizes(first, b.row_step, layout.depth);
    const auto is_zero = hn::Eq(size, zero());
    const auto is_ordinary = hn::And(size > splat(0x1p-100F), size < splat(0x1p20F));
    if (!hn::AllTrue(kTag, hn::Or(is_zero, is_ordinary))) return false;
    const Vector inverse = hn::IfThenZeroElse(is_zero, inverse_power(size));
    auto is_fine = is_zero;
    for (int64_t k = 0; k < layout.depth; k += kPairedMr) {
      Vector sizes[kPairedMr];
      FERRULE_UNROLL
      for (int r = 0; r < kPairedMr; ++r) {
        sizes[r] = hn::Abs(load(first + smaller(k + r, layout.depth - 1) * b.row_step)) * inverse;
        const Vector units = sizes[r] * splat(128);
        is_fine = hn::Or(is_fine, hn::Ne(units, hn::Round(units)));
      }
      const Partial part{k, smaller(kPairedMr, layout.depth - k)};
      part.write(part.read(row_sizes) + sums_of_each(sizes), row_sizes);
    }
    if (!hn::AllTrue(kTag, is_fine)) return false;
  }
  return true;
}

int64_t pack_paired_panel(const PairedLayout& layout, const PairedSource& b,
                          const float* row_scales, float* panel) {
  if (b.columns <= kLanes) std::memset(panel, 0, layout.panel_size * sizeof(float));
  Vector most_negligible = zero();
  for (int64_t column = 0; column < b.columns; column += kLanes) {
    const float* first = b.data + column;
    // A first scaling keeps the squares in range.
    const Vector size = column_sizes(first, b.row_step, layout.depth);
    const auto is_zero = hn::Eq(size, zero());
    const Vector rough = hn::IfThenZeroElse(is_zero, inverse_power(size));
    const auto weights = [&](int64_t k) {
      return load(first + k * b.row_step) * rough * splat(row_scales[k]);
    };
    Vector energy = zero();
    for (int64_t k = 0; k < layout.depth; ++k) accumulate(energy, weights(k), weights(k));
    const float per_element = 1 / (kPairedRms * kPairedRms * static_cast<float>(layout.depth));
    const Vector rest = nearest_power(hn::Sqrt(energy * splat(per_element)));
    const Vector fine = hn::IfThenZeroElse(is_zero, inverse_power(rest));
    store(size * rest, panel + column);

    Vector products = zero();
    Vector negligible = zero();
    float* to = panel + PairedLayout::kPanelHeader + column;
    const auto place = [&](int64_t k) {
      Vector weight = zero();
      if (k < layout.depth && row_scales[k] != 0) {
        weight = weights(k) * fine;
        negligible += hn::IfThenElseZero(hn::Abs(weight) < splat(kPairedRms / 64), splat(1));
      }
      store(weight, to);
      to += kPairedNr;
      return weight;
    };
    for (int64_t group = 0; group < layout.depth; group += kPairedGroup) {
      const int64_t third = (smaller(kPairedGroup, layout.depth - group) + 5) / 6 * 2;
      Vector of_group = zero();
      for (int64_t k = group; k < group + third; ++k) {
        const Vector b0 = place(k);
        accumulate(of_group, b0, place(k + third));
        place(k + 2 * third);
      }
      products -= of_group;
    }
    store(products, panel + kPairedNr + column);
    most_negligible = hn::Max(most_negligible, hn::IfThenZeroElse(is_zero, negligible));
  }
  return static_cast<int64_t>(hn::GetLane(hn::MaxOfLanes(kTag, most_negligible)));
}

__attribute__((flatten)) int64_t pack_paired_rows(const PairedLayout& layout,
                                                  const PairedRows& rows, float* tiles) {
  const PairedRows task = rows;
  const int64_t depth = layout.depth;
  const int64_t tile_size = layout.tile_size;
  const uint64_t last_tile = (task.rows + kPairedMr - 1) / kPairedMr;
  const PairedHeights heights(task.rows);
  int64_t paired = 0;
  int64_t plain = 0;
  const bool gathers = task.start + depth > task.segment_depth;
  StagedRows staged;  // NOLINT(*-member-init)
  for (int64_t first = 0; first < task.rows; first += kPairedMr) {
    if (task.prologue->scale != nullptr) {
      stage_prepared_rows(task, depth, first, staged);
    } else {
      gathers ? stage_rows<true>(task, depth, first, staged)
              : stage_rows<false>(task, depth, first, staged);
    }
    const int64_t count = smaller(kPairedMr, task.rows - first);
    Vector products[kPairedMr];
    float* corrections[kPairedMr];
    FERRULE_UNROLL
    for (int r = 0; r < kPairedMr; ++r) {
      products[r] = zero();
      if (r >= count) continue;
      const bool is_safe = (staged.safe >> r & 1) != 0;
      const uint64_t slot = is_safe ? heights.place(paired++) : plain++;
      float* tile = tiles + (is_safe ? slot / kPairedMr : last_tile - slot / kPairedMr) * tile_size;
      const uint64_t lane = slot % kPairedMr;
      auto& header = *reinterpret_cast<PairedTile*>(tile);
      header.scales[lane] = staged.scales[r];
      header.rows[lane] = static_cast<int32_t>(first + r);
      corrections[r] = &header.corrections[lane];
      products[r] = place_row(staged.rows[r], task.factors, depth, splat(staged.inverse_scales[r]),
                              tile + PairedLayout::kTileHeader + lane * kPairedGroup);
    }
    float sums[kLanes];
    store(sums_of_each(products), sums);
    for (int64_t r = 0; r < count; ++r) *corrections[r] = sums[r];
  }
  return paired;
}

}  // namespace ferrule::cpu::FERRULE_TARGET
#endif
