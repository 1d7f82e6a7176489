// Masks, as Bool tensors and as biases that broadcast against batch x heads x queries x keys.
#pragma once

#include "ops/builder.h"

namespace ferrule::ops {

/// 0, 1, ... along the length axis of queries or keys.
Variable* positions_of(Builder& add, Variable* heads);
/// One integer for each sequence, as int64 batch x 1 x 1 x 1.
Variable* per_sequence(Builder& add, Variable* values);

/// The sliding window: how far a query sees to each side of its own position. -1 means no limit.
struct Reach {
  int64_t left = -1;
  int64_t right = -1;
};

/// Whether each key is within each query's reach; null if there is no limit. The first query is at
/// the position `offset` among the keys: null for 0, a scalar, or per_sequence().
Variable* within_reach(Builder& add, Variable* query, Variable* key, Variable* offset, Reach reach);
/// Whether each key comes before its sequence's length.
Variable* within_length(Builder& add, Variable* key, Variable* lengths);

/// 0 where `allowed`, and `blocked` elsewhere; null if `allowed` is.
Variable* bias_of(Builder& add, Variable* allowed, double blocked, DataType type);
/// `bias` where `allowed`, and minus infinity elsewhere, whatever the bias holds there. Either may
/// be null.
Variable* hiding(Builder& add, Variable* allowed, Variable* bias, DataType type);
/// Combines two masks with `op_type`. If either is null, returns the other.
Variable* combine(Builder& add, std::string_view op_type, Variable* a, Variable* b);
/// A bias whose last axis is filled up with `blocked` until it covers the keys.
Variable* extend_to_keys(Builder& add, Variable* bias, Variable* key, double blocked);

}  // namespace ferrule::ops
