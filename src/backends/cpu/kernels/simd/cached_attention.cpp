// Attention over a span of a KV cache; see kernels/cached_attention.h.
#include "backends/cpu/kernels/cached_attention.h"

#include "backends/cpu/kernels/simd/folds.h"
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

enum PartialField : uint8_t { kLargestScore, kWeightSum, kSawKey };

using SpanScores = float[AttentionSpan::kMostQueries][AttentionSpan::kMostKeys + kLanes];

/// Prefetches a fixed distance ahead of a reader of `size` floats, and then into the array that it
/// reads next.
class StreamAhead {
 public:
  FERRULE_INLINE StreamAhead(const float* data, int64_t size, const float* next)
      : data_(reinterpret_cast<uintptr_t>(data)),
        size_(size),
        next_(reinterpret_cast<uintptr_t>(next)),
        at_(smaller(size, kDistance)),
        distance_(at_) {}

  /// Is told that the reader has got this far.
  FERRULE_INLINE void reach(int64_t floats) {
    for (; !HWY_ARCH_WASM && at_ < floats + distance_; at_ += 16) {
      const uintptr_t address = at_ < size_ ? data_ + 4 * at_ : next_ + 4 * (at_ - size_);
      __builtin_prefetch(reinterpret_cast<void*>(address));  // NOLINT(performance-no-int-to-ptr)
    }
  }

 private:
  static constexpr int64_t kDistance = 1024;

  uintptr_t data_;
  int64_t size_;
  uintptr_t next_;
  int64_t at_;
  int64_t distance_;
};

FERRULE_INLINE const float* row_of(const AttentionSpan::Rows<const float>& rows, int64_t query) {
  return rows.data == nullptr ? nullptr : rows.data + query * rows.step;
}

/// All the queries pass a few keys while those are in the L1 cache.
FERRULE_INLINE void score_span(const AttentionSpan& span, SpanScores& scores) {
  StreamAhead ahead(span.keys, span.count * span.depth, span.values);
  const int64_t share = kRowsAtOnce * span.depth / span.query_count;
  for (int64_t first = 0; first < span.count; first += kRowsAtOnce) {
    const float* keys[kRowsAtOnce];
    FERRULE_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      keys[r] = span.keys + smaller(first + r, span.count - 1) * span.depth;
    }
    for (int64_t query = 0; query < span.query_count; ++query) {
      ahead.reach(first * span.depth + (query + 1) * share);
      Vector sums[kRowsAtOnce];
      FERRULE_UNROLL
      for (Vector& sum : sums) sum = zero();
      for_each_vector(span.depth, [&](auto part) {
        const Vector x = part.read(span.queries.data + query * span.queries.step);
        FERRULE_UNROLL
        for (int r = 0; r < kRowsAtOnce; ++r) sums[r] = hn::MulAdd(part.read(keys[r]), x, sums[r]);
      });
      store(sums_of_each(sums), scores[query] + first);
    }
  }
}

/// Applies the scale, the cap, the fill and the mask, and returns the largest result.
FERRULE_INLINE float bias_span(const AttentionSpan& span, const float* mask, const float* fills,
                               float* scores) {
  Vector largest = splat(-kInfinity);
  for_each_vector(span.count, [&](auto part) {
    Vector score = part.read(scores) * splat(span.scale);
    if (span.softcap > 0) {
      score = hyperbolic_tangent(score / splat(span.softcap)) * splat(span.softcap);
    }
    if (fills != nullptr) {
      const Vector fill = part.read(fills);
      score = hn::IfThenElse(hn::Eq(fill, splat(kInfinity)), score, fill);
    }
    if (mask != nullptr) {
      const Vector addend = part.read(mask);
      score += addend;
      if (span.hides) score = hn::IfThenElse(hn::Eq(addend, splat(-kInfinity)), addend, score);
    }
    score = part.or_else(score, splat(-kInfinity));
    store(score, scores + part.at);
    largest = hn::Max(largest, score);
  });
  return hn::GetLane(hn::MaxOfLanes(kTag, largest));
}

FERRULE_INLINE Vector weight_of(Vector score, float largest) {
  return exp2_of_negative((score - splat(largest == -kInfinity ? 0 : largest)) * splat(kLog2E));
}

/// Turns the scores into weights that add up to 1, so that no sum of values overflows before its
/// result does. Returns their sum before that.
FERRULE_INLINE float weigh_span(const AttentionSpan& span, float largest, float* scores) {
  Vector sums = zero();
  for (int64_t at = 0; at < span.count; at += kLanes) {
    const Vector weight = weight_of(load(scores + at), largest);
    store(weight, scores + at);
    sums += weight;
  }
  const float sum = sum_of(sums);
  const bool is_void = span.zero_nan ? !(sum > 0) : sum == 0;
  for (int64_t at = 0; at < span.count; at += kLanes) {
    store(is_void ? zero() : load(scores + at) / splat(sum), scores + at);
  }
  return sum;
}

/// Adds the values of keys [first, last) to some columns of `mean`. `hidden` may be null.
template <int kVectors, class Part>
FERRULE_INLINE void sum_values(const AttentionSpan& span, int64_t first, int64_t last,
                               const float* weights, const float* hidden, Part part, float* mean) {
  // Two keys at a time hide the latency of the additions.
  Vector sums[2][kVectors];
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[0][v] = sums[1][v] = zero();
  const auto add = [&](int64_t key, Vector(&to)[kVectors]) __attribute__((always_inline)) {
    if (hidden != nullptr && hidden[key] == -kInfinity) return;
    const Vector weight = splat(weights[key]);
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      to[v] = hn::MulAdd(part.read(span.values + key * span.width + v * kLanes), weight, to[v]);
    }
  };
  for (; first + 2 <= last; first += 2) {
    add(first, sums[0]);
    add(first + 1, sums[1]);
  }
  if (first < last) add(first, sums[0]);
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    float* const to = mean + part.at + v * kLanes;
    store(load(to) + (sums[0][v] + sums[1][v]), to);
  }
}

FERRULE_INLINE void sum_span(const AttentionSpan& span, const SpanScores& weights) {
  constexpr int64_t kKeysAtOnce = 16;
  StreamAhead ahead(span.values, span.count * span.width, span.ahead);
  const int64_t share = kKeysAtOnce * span.width / span.query_count;
  for (int64_t first = 0; first < span.count; first += kKeysAtOnce) {
    const int64_t last = smaller(first + kKeysAtOnce, span.count);
    for (int64_t query = 0; query < span.query_count; ++query) {
      ahead.reach(first * span.width + (query + 1) * share);
      const float* hidden = span.hides ? row_of(span.mask, query) : nullptr;
      float* mean = span.partials.data + query * span.partials.step + AttentionSpan::kMean;
      const auto sum = [&]<int kVectors>(auto part) {
        sum_values<kVectors>(span, first, last, weights[query], hidden, part, mean);
      };
      int64_t at = 0;
      for (; at + 4 * kLanes <= span.width; at += 4 * kLanes) sum.template operator()<4>(Whole{at});
      for_each_vector(span.width, [&](auto part) { sum.template operator()<1>(part); }, at);
    }
  }
}

__attribute__((flatten)) void attend_to_span(const AttentionSpan& given) {
  const AttentionSpan span = given;  // No store can change a copy, so its fields stay in registers.
  SpanScores scores;
  score_span(span, scores);
  for (int64_t query = 0; query < span.query_count; ++query) {
    const float* mask = row_of(span.mask, query);
    const float largest = bias_span(span, mask, row_of(span.fill, query), scores[query]);
    bool saw_key = !span.hides || mask == nullptr;
    for (int64_t key = 0; !saw_key && key < span.count; ++key) saw_key = mask[key] != -kInfinity;
    float* partial = span.partials.data + query * span.partials.step;
    partial[kLargestScore] = largest;
    partial[kWeightSum] = weigh_span(span, largest, scores[query]);
    partial[kSawKey] = saw_key ? 1 : 0;
    for (int64_t at = 0; at < span.width; at += kLanes)
      store(zero(), partial + AttentionSpan::kMean + at);
  }
  sum_span(span, scores);
}

__attribute__((flatten)) void merge_spans(const AttentionPartials& all) {
  const auto partial = [&](int64_t index) { return all.partials + index * all.step; };
  float largest = all.sink;
  bool saw_key = false;
  for (int64_t i = 0; i < all.count; ++i) {
    if (partial(i)[kLargestScore] > largest) largest = partial(i)[kLargestScore];
    saw_key = saw_key || partial(i)[kSawKey] != 0;
  }
  const auto share_of = [&](int64_t index) {
    return weight_of(splat(partial(index)[kLargestScore]), largest) *
           splat(partial(index)[kWeightSum]);
  };
  Vector sum = weight_of(splat(all.sink), largest);
  for (int64_t i = 0; i < all.count; ++i) sum += share_of(i);
  const bool is_void = !saw_key || (all.zero_nan && !(hn::GetLane(sum) > 0));
  for_each_vector(all.width, [&](auto part) { part.write(zero(), all.result); });
  for (int64_t i = 0; i < all.count; ++i) {
    const Vector share = is_void ? zero() : share_of(i) / sum;
    for_each_vector(all.width, [&](auto part) {
      const Vector mean = part.read(partial(i) + AttentionSpan::kMean);
      part.write(hn::MulAdd(mean, share, part.read(all.result)), all.result);
    });
  }
}

__attribute__((flatten)) void rotate_head(const Rotation& rotation, const float* x, int64_t size,
                                          float factor, float* y) {
  const int64_t pairs = rotation.pairs;
  if (rotation.is_interleaved) {
    for (int64_t i = 0; i < pairs; ++i) {
      y[2 * i] = (rotation.cosines[i] * x[2 * i] - rotation.sines[i] * x[2 * i + 1]) * factor;
      y[2 * i + 1] = (rotation.sines[i] * x[2 * i] + rotation.cosines[i] * x[2 * i + 1]) * factor;
    }
  } else {
    for_each_vector(pairs, [&](auto part) {
      const Vector cosine = part.read(rotation.cosines);
      const Vector sine = part.read(rotation.sines);
      const Vector first = part.read(x);
      const Vector second = part.read(x + pairs);
      part.write(hn::NegMulAdd(sine, second, cosine * first) * splat(factor), y);
      part.write(hn::MulAdd(cosine, second, sine * first) * splat(factor), y + pairs);
    });
  }
  for_each_vector(size, [&](auto part) { part.write(part.read(x) * splat(factor), y); }, 2 * pairs);
}

}  // namespace

constinit const CachedAttentionKernel kCachedAttention{
    .attend = attend_to_span, .merge = merge_spans, .rotate = rotate_head};

}  // namespace ferrule::cpu::FERRULE_TARGET
