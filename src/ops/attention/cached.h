// Attention as two fused operators, for a back end whose KV caches can grow in place. Both take
// float32, and can rotate their new tokens first, as RotaryEmbedding does.
//
// AppendToCache(x, past?, ...) gives the present: the past followed by x. With `starts` and the
// three inputs after it, it places each sequence's tokens as WriteCache does.
//
// GroupedAttention(x, keys, values, ...) attends with the queries x, whose adjacent heads share a
// head of keys and values. Each sequence has `lengths` keys, or else all. Its first query is at the
// position `starts`, or else 0, and "left" and "right" limit how far each sees to either side. The
// mask, the fill, "hides" and "zero_nan" are as in ops/fused/fused.h; a key out of reach is hidden.
// The result is batch x heads x queries x size, or with "merges" batch x queries x heads x size.
//
// x is batch x heads x tokens x size. Or it is batch x tokens x ("all_heads" * size), of which
// "heads" heads from "first_head" on are taken.
#pragma once

#include "ops/attention/core.h"
#include "ops/attention/mask.h"

namespace ferrule::ops {

/// The inputs of both operators. AppendToCache's past is kPastInput.
enum CachedInput : uint8_t {
  kKeysInput = 1,
  kValuesInput,
  kCachedMaskInput,
  kCachedFillInput,
  kSinksInput,
  kCosinesInput,
  kSinesInput,
  kPositionsInput,
  kStartsInput,
  kLengthsInput,
  kTotalInput,
  kQueryCountInput,
  kCachedInputCount,
};

/// Up to this many queries of a sequence each get the bits that they would get one at a time.
constexpr int64_t kMostDecodedTokens = 8;

/// Which heads of x an operator takes.
struct HeadRange {
  int64_t first = 0;
  int64_t count = 0;
  int64_t all = 0;  ///< 0 if x has an axis of heads.

  static HeadRange of(const ir::Attributes& attributes);
  ir::Attributes attributes() const;
};

/// What GroupedAttention does with a mask that has fewer columns than there are keys.
enum class ShortMask : uint8_t {
  Broadcasts,
  Hides,
  /// It must cover each sequence's length.
  CoversLengths,
};

struct GroupedSettings {
  std::optional<float> scale;
  float softcap = 0;
  Reach reach;
  bool hides = false;
  bool zero_nan = false;
  bool merges = false;
  ShortMask short_mask = ShortMask::Broadcasts;

  static GroupedSettings of(const ir::Attributes& attributes);
  /// The scale for heads of this size.
  float scale_for(int64_t size) const;
  /// Adds them to `others`.
  ir::Attributes attributes(ir::Attributes others = {}) const;
};

/// An attention operator that can also be written with those two.
class CachingAttention : public Composite {
 public:
  /// As decompose(), which has already accepted these inputs. Nothing if the two cannot do what the
  /// node does, or would gain nothing.
  virtual Variables with_cache_operators(Builder& add, const Variables& inputs) const = 0;
};

/// `past`, if it is not null, followed by `latest`.
Variable* appended(Builder& add, Variable* past, Variable* latest);

/// Throws unless a sequence's `rows` new keys, of which `count` are not padding, fit a cache as
/// WriteCache puts them. Returns the position of the first.
int64_t checked_start(int64_t start, int64_t length, int64_t rows, int64_t count, int64_t queries,
                      int64_t past, int64_t present);

}  // namespace ferrule::ops
