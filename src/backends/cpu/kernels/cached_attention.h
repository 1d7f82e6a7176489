// Attention for the few queries of a decoding step, after Flash-Decoding (Dao et al., 2023): each
// span of the keys gives a partial result, so that threads can share one head's cache.
//
// A query's arithmetic depends only on its own keys. So a token gets the same bits alone, in a
// batch and among speculated tokens.
#pragma once

#include <cstdint>

namespace ferrule::cpu {

/// Some consecutive keys, and queries that all see them. ops/fused/fused.h says what the mask, the
/// fill and the flags mean.
struct AttentionSpan {
  static constexpr int64_t kMostKeys = 128;
  static constexpr int64_t kMostQueries = 8;
  /// A partial result starts with its largest score, the sum of its weights, and whether it saw a
  /// key. The weighted mean of its values follows, at this offset, padded to a multiple of it.
  static constexpr int64_t kMean = 16;

  /// One row for each query, `step` apart.
  template <class T>
  struct Rows {
    T* data;
    int64_t step;
  };

  int64_t query_count;
  Rows<const float> queries;
  const float* keys;
  const float* values;
  int64_t count;
  int64_t depth;           ///< Of a query and of a key.
  int64_t width;           ///< Of a value.
  Rows<const float> mask;  ///< May be null.
  Rows<const float> fill;  ///< May be null.
  float scale;
  float softcap;  ///< 0 for none.
  bool hides;
  bool zero_nan;
  Rows<float> partials;
  /// What the thread will read next. It is only prefetched.
  const float* ahead;
};

/// The partial results of one query, which are `step` apart.
struct AttentionPartials {
  const float* partials;
  int64_t count;
  int64_t step;
  int64_t width;
  /// One more score, which has no value. Minus infinity for none.
  float sink;
  bool zero_nan;
  float* result;
};

/// A row of the tables of rotary position embedding.
struct Rotation {
  const float* cosines = nullptr;
  const float* sines = nullptr;
  int64_t pairs = 0;
  bool is_interleaved = false;
};

struct CachedAttentionKernel {
  void (*attend)(const AttentionSpan& span);
  void (*merge)(const AttentionPartials& partials);
  /// Rotates the first pairs of a head, copies the rest, and multiplies all by `factor`.
  void (*rotate)(const Rotation& rotation, const float* x, int64_t size, float factor, float* y);
};

}  // namespace ferrule::cpu
