// How GroupQueryAttention stores its keys or its values in the KV cache.
#pragma once

#include "ops/composite.h"

namespace ferrule::ops {

/// A quantized cache is symmetric, with one scale or one for each channel of each head. It holds
/// int8, float8e4m3fn, or two 4-bit values with an offset of 8 in each uint8, the first in the low
/// half.
class CacheFormat {
 public:
  /// `letter` is 'k' or 'v', as in the names of the attributes. The scale is that input.
  CacheFormat(const Node& node, char letter, size_t scale_input);

  bool is_quantized() const { return bits_ != 0; }

  /// New keys or values as they are stored. `past` may be null.
  Variable* stored(Builder& add, const Variables& inputs, Variable* heads,
                   const Variable* past) const;
  /// What a cache stands for. `heads` are new keys or values, which give the sizes.
  Variable* restored(Builder& add, const Variables& inputs, const Variable* heads,
                     Variable* cache) const;

 private:
  Variable* scale(Builder& add, const Variables& inputs, const Variable* heads) const;

  char letter_;
  size_t scale_input_;
  int64_t bits_ = 0;
  bool is_per_channel_;
};

}  // namespace ferrule::ops
