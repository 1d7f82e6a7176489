// The parts that every attention operator is built from. Queries, keys and values are
// batch x heads x length x size, and scores are batch x heads x queries x keys.
#pragma once

#include <initializer_list>
#include <optional>

#include "ops/composite.h"

namespace ferrule::ops {

/// The shape of a variable whose rank is known.
inline const Dims& dims_of(const Variable* value) { return value->fact.shape.value(); }

/// Whether the rank of every input that is present is known.
bool are_ranked(const std::vector<Variable*>& inputs);
/// Throws unless these inputs are present.
void require_inputs(const std::vector<Variable*>& inputs, std::initializer_list<size_t> indices);
/// Throws an Unsupported error if the node `uses` the feature.
void refuse(bool uses, std::string_view feature);
/// An attribute that counts heads.
int64_t head_count(const Node& node, std::string_view name);
/// The size of each of `heads` equal parts of `width`, which is not empty.
Dim head_size(const Dim& width, int64_t heads);

/// The size of an axis, as an int64 scalar.
Variable* size_of(Builder& add, Variable* value, int64_t axis);
Variable* unsqueeze(Builder& add, Variable* value, const std::vector<int64_t>& axes);
/// Cuts the last axis into parts of these sizes.
std::vector<Variable*> split_last(Builder& add, Variable* value, const std::vector<int64_t>& sizes);

/// From batch x length x (heads * size).
Variable* split_heads(Builder& add, Variable* value, int64_t heads);
/// The reverse of split_heads().
Variable* merge_heads(Builder& add, Variable* value);
/// The same from batch x length x heads x size.
Variable* flatten_heads(Builder& add, Variable* value);
/// `past`, if it is not null, followed by `latest`.
Variable* append_to_cache(Builder& add, Variable* past, Variable* latest);
/// Grouped-query attention: gives each query head its own copy of the key or value head that it
/// shares.
Variable* repeat_heads(Builder& add, Variable* value, Variable* query);

struct AttentionOptions {
  /// 1 / sqrt(size) if not given.
  std::optional<float> scale;
  /// If positive, scores are squashed into (-softcap, softcap) before the bias is added.
  float softcap = 0;
  /// What the softmax is computed in, if not the queries' type.
  DataType softmax_type = DataType::Undefined;
};

/// scores + bias. The result is minus infinity wherever the bias is, even if the score is NaN.
Variable* masked_scores(Builder& add, Variable* scores, Variable* bias);
/// weights * value, over the keys that `bias` does not hide.
Variable* weigh_visible_values(Builder& add, Variable* weights, Variable* value, Variable* bias);

/// The intermediate results of attention, in the order in which they are computed.
struct Attended {
  Variable* scaled;
  Variable* capped;
  Variable* biased;
  Variable* weights;
  Variable* output;
};

/// Scaled dot-product attention: Softmax(MatMul(query, key^T) * scale + bias) times value. Adjacent
/// query heads may share a key and value head. `bias` may be null. A bias of minus infinity hides a
/// key from a query, whose result then does not depend on that key or its value. A query that sees
/// no key gives zeros.
Attended attend(Builder& add, Variable* query, Variable* key, Variable* value, Variable* bias,
                const AttentionOptions& options);

/// An attention sink is one more score in each softmax, with no value. It scales the other weights
/// by sum / (sum + exp(sink)), which this returns. `sinks` has one for each head.
Variable* share_beside_sinks(Builder& add, const Attended& attended, Variable* sinks);

}  // namespace ferrule::ops
