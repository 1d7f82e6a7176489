// Attention over a span of a KV cache; see kernels/cached_attention.h.
#include "backends/cpu/kernels/cached_attention.h"

#include "backends/cpu/kernels/simd/folds.h"
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

enum PartialField : uint8_t { kLargestScore, kWeightSum, kSawKey };

/// Spreads the prefetches of some rows evenly over a loop.
class RowPrefetcher {
 public:
  FERRULE_INLINE RowPrefetcher(const float* rows, int64_t floats, int64_t iterations)
      : next_(rows), left_(HWY_ARCH_WASM ? 0 : floats), share_(floats / iterations + 1) {}

  FERRULE_INLINE void advance() {
    for (due_ += share_; due_ > 0 && left_ > 0; due_ -= 16, left_ -= 16) {
      __builtin_prefetch(next_ + (done_ += 16) - 16, 0, 2);
    }
  }

 private:
  const float* next_;
  int64_t left_;
  int64_t share_;
  int64_t due_ = 0;
  int64_t done_ = 0;
};

FERRULE_INLINE void score_span(const AttentionSpan& span, float* scores) {
  RowPrefetcher ahead(span.keys_ahead, span.ahead_rows * span.depth,
                      (span.count - 1) / kRowsAtOnce + 1);
  for (int64_t first = 0; first < span.count; first += kRowsAtOnce) {
    ahead.advance();
    const float* keys[kRowsAtOnce];
    Vector sums[kRowsAtOnce];
    FERRULE_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      keys[r] = span.keys + smaller(first + r, span.count - 1) * span.depth;
      sums[r] = zero();
    }
    for_each_vector(span.depth, [&](auto part) {
      const Vector query = part.read(span.query);
      FERRULE_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r)
        sums[r] = hn::MulAdd(part.read(keys[r]), query, sums[r]);
    });
    store(sums_of_each(sums), scores + first);
  }
}

/// Applies the scale, the cap, the fill and the mask, and returns the largest result.
FERRULE_INLINE float bias_span(const AttentionSpan& span, float* scores) {
  Vector largest = splat(-kInfinity);
  for_each_vector(span.count, [&](auto part) {
    Vector score = part.read(scores) * splat(span.scale);
    if (span.softcap > 0) {
      score = hyperbolic_tangent(score / splat(span.softcap)) * splat(span.softcap);
    }
    if (span.fill != nullptr) {
      const Vector fill = part.read(span.fill);
      score = hn::IfThenElse(hn::Eq(fill, splat(kInfinity)), score, fill);
    }
    if (span.mask != nullptr) {
      const Vector addend = part.read(span.mask);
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

template <int kVectors, class Part>
FERRULE_INLINE void sum_span(const AttentionSpan& span, const float* weights, Part part,
                             RowPrefetcher& ahead) {
  const float* const hidden = span.hides ? span.mask : nullptr;
  // Two keys at a time hide the latency of the additions.
  Vector sums[2][kVectors];
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) sums[0][v] = sums[1][v] = zero();
  for (int64_t first = 0; first < span.count; first += 2) {
    ahead.advance();
    FERRULE_UNROLL
    for (int i = 0; i < 2; ++i) {
      const int64_t key = first + i;
      if (key == span.count || (hidden != nullptr && hidden[key] == -kInfinity)) continue;
      const Vector weight = splat(weights[key]);
      FERRULE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vector value = part.read(span.values + key * span.width + v * kLanes);
        sums[i][v] = hn::MulAdd(value, weight, sums[i][v]);
      }
    }
  }
  FERRULE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    part.write(sums[0][v] + sums[1][v], span.partial + AttentionSpan::kMean + v * kLanes);
  }
}

__attribute__((flatten)) void attend_to_span(const AttentionSpan& span) {
  float scores[AttentionSpan::kMostKeys + kLanes];
  score_span(span, scores);
  const float largest = bias_span(span, scores);
  bool saw_key = !span.hides || span.mask == nullptr;
  for (int64_t key = 0; !saw_key && key < span.count; ++key) saw_key = span.mask[key] != -kInfinity;
  span.partial[kLargestScore] = largest;
  span.partial[kWeightSum] = weigh_span(span, largest, scores);
  span.partial[kSawKey] = saw_key ? 1 : 0;

  const int64_t passes =
      span.width / (4 * kLanes) + (span.width % (4 * kLanes) + kLanes - 1) / kLanes;
  RowPrefetcher ahead(span.values_ahead, span.ahead_rows * span.width,
                      passes * ((span.count + 1) / 2));
  int64_t at = 0;
  for (; at + 4 * kLanes <= span.width; at += 4 * kLanes)
    sum_span<4>(span, scores, Whole{at}, ahead);
  for_each_vector(span.width, [&](auto part) { sum_span<1>(span, scores, part, ahead); }, at);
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
