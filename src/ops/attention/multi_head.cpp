// com.microsoft's Attention, MultiHeadAttention and DecoderMaskedMultiHeadAttention, which differ
// in where queries, keys and values come from.
#include <cfloat>

#include "ops/attention/core.h"
#include "ops/attention/mask.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

class PaddedAttention : public Composite {
 public:
  explicit PaddedAttention(const Node& node)
      : heads_(head_count(node, "num_heads")),
        is_causal_(node.attributes.flag("unidirectional")),
        blocked_(node.attributes.real("mask_filter_value", -10000)) {
    if (const float scale = node.attributes.real("scale", 0); scale != 0) options_.scale = scale;
  }

 protected:
  /// All but the first three may be null.
  struct Operands {
    Variable* query;
    Variable* key;
    Variable* value;
    Variable* past_key;
    Variable* past_value;
    Variable* mask;
    Variable* bias;
  };

  int64_t heads() const { return heads_; }

  /// Returns the output, the present keys and values, and the scores. As in ONNX Runtime, scores
  /// are float32, and a query that sees only padding attends to the padding.
  std::vector<Variable*> attend_to(Builder& add, const Operands& in) const {
    constexpr DataType kScores = DataType::Float32;
    Variable* key = append_to_cache(add, in.past_key, in.key);
    Variable* value = append_to_cache(add, in.past_value, in.value);
    Variable* kept = unpadded(add, in.mask, key);
    Variable* seen = is_causal_ ? causal_mask(add, in, key) : nullptr;
    Variable* given = in.bias == nullptr ? nullptr : add.cast(in.bias, kScores);
    Variable* padding = bias_of(add, kept, blocked_, kScores);
    Variable* bias =
        hiding(add, visible(add, kept, seen), combine(add, "Add", padding, given), kScores);
    const Attended attended =
        attend(add, add.cast(in.query, kScores), add.cast(key, kScores), value, bias, options_);

    // As in ONNX Runtime, the scores output is finite even for masked keys.
    Variable* lowered = padding;
    if (seen != nullptr) {
      lowered = add("Where", {seen, padding == nullptr ? add.scalar(0, kScores) : padding,
                              add.scalar(-FLT_MAX, kScores)});
    }
    Variable* scores = combine(add, "Add", attended.capped, combine(add, "Add", lowered, given));
    const DataType type = in.query->fact.type;
    return {merge_heads(add, add.cast(attended.output, type)), key, value, add.cast(scores, type)};
  }

 private:
  /// The keys that each query reads, given the padding mask `kept` and the causal mask `seen`. Null
  /// means all keys.
  Variable* visible(Builder& add, Variable* kept, Variable* seen) const {
    // A mask_filter_value of small magnitude deliberately leaves some weight on the padding.
    constexpr float kLeavesNoWeight = -1000;
    if (kept == nullptr || blocked_ > kLeavesNoWeight) return seen;
    Variable* real = add.cast(combine(add, "And", kept, seen), DataType::Float32);
    Variable* sees_only_padding = add(
        "Less", {add("ReduceMax", {real, add.integers({-1})}), add.scalar(1, DataType::Float32)});
    return combine(add, "And", add("Or", {kept, sees_only_padding}), seen);
  }

  /// The queries come after the past. The last query sees every key, even if there are more new
  /// keys than queries, so a single query is never masked.
  static Variable* causal_mask(Builder& add, const Operands& in, Variable* key) {
    Variable* past = in.past_key == nullptr ? nullptr : size_of(add, in.past_key, 2);
    Variable* seen = within_reach(add, in.query, key, past, {.right = 0});
    if (same(dims_of(in.query)[2], dims_of(in.key)[2])) return seen;
    Variable* last = add("Sub", {size_of(add, in.query, 2), add.scalar(1, DataType::Int64)});
    return add("Or",
               {seen, unsqueeze(add, add("Equal", {positions_of(add, in.query), last}), {1})});
  }

  /// Which keys are not padding; null if none is.
  static Variable* unpadded(Builder& add, Variable* mask, Variable* key) {
    if (mask == nullptr) return nullptr;
    const Dims& shape = dims_of(mask);
    refuse(shape.empty() || shape.size() > 3, fmt::format("a mask of rank {}", shape.size()));
    if (shape.size() == 1) return between_bounds(add, mask, key);
    // Exporters write a single column to stand for no mask.
    if (shape.size() == 2 && shape[1].is(1)) return nullptr;
    Variable* kept = add("Greater", {mask, add.scalar(0, mask->fact.type)});
    return shape.size() == 2 ? unsqueeze(add, kept, {1, 2}) : unsqueeze(add, kept, {1});
  }

  /// `bounds` begins with the end of each sequence. If it has twice as many entries, the rest are
  /// the starts. In its longest layout the rest are cumulative lengths, which are redundant.
  static Variable* between_bounds(Builder& add, Variable* bounds, Variable* key) {
    const Dim& count = dims_of(bounds)[0];
    const Dim& batch = dims_of(key)[0];
    if (same(count, batch)) return within_length(add, key, bounds);
    require(!differs(count, batch) || !differs(count, batch * 2) || !differs(count, batch * 3 + 2),
            "a mask of {} entries does not fit a batch of {}", count, batch);
    Variable* one = unsqueeze(add, size_of(add, key, 0), {0});
    Variable* two = add("Add", {one, one});
    Variable* ends = add("Slice", {bounds, add.integers({0}), one});
    Variable* second = add("Slice", {add("Concat", {bounds, bounds}, {{"axis", 0}}), one, two});
    Variable* starts = add("Where", {add("Equal", {add("Shape", {bounds}), two}), second,
                                     add.scalar(0, bounds->fact.type)});
    return add("And",
               {within_length(add, key, ends), add("Not", {within_length(add, key, starts)})});
  }

  int64_t heads_;
  bool is_causal_;
  float blocked_;
  AttentionOptions options_;
};

/// Self-attention with its projection.
class ProjectedAttention final : public PaddedAttention {
 public:
  explicit ProjectedAttention(const Node& node)
      : PaddedAttention(node),
        widths_(node.attributes.integers("qkv_hidden_sizes")),
        wants_present_(node.output(1) != nullptr) {
    require(widths_.empty() || widths_.size() == 3, "qkv_hidden_sizes must have three entries");
    refuse(node.attributes.flag("do_rotary"), "the attribute \"do_rotary\"");
    refuse(node.attributes.flag("past_present_share_buffer"),
           "a buffer shared by past and present");
  }

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    require_inputs(in, {1});
    if (!are_ranked(in)) return {};
    expect_shape(dims_of(in[1]), "the weights", Dims(2));
    const Dim& width = dims_of(in[1])[1];
    if (!width.is_constant()) return {};
    Variable* projected = combine(add, "Add", add("MatMul", {in[0], in[1]}), in[2]);
    const std::vector<Variable*> parts =
        split_last(add, projected, widths_.empty() ? std::vector(3, width.value() / 3) : widths_);
    Variable* past = in[4];
    if (past != nullptr) expect_shape(dims_of(past), "past", {2, {}, heads(), {}, {}});
    const auto past_half = [&](int half) {
      return past == nullptr ? nullptr : add("Gather", {past, add.scalar(half, DataType::Int64)});
    };
    const std::vector<Variable*> outputs = attend_to(
        add, {split_heads(add, parts[0], heads()), split_heads(add, parts[1], heads()),
              split_heads(add, parts[2], heads()), past_half(0), past_half(1), in[3], in[5]});
    if (!wants_present_) return {outputs[0]};
    return {outputs[0],
            add("Concat", {unsqueeze(add, outputs[1], {0}), unsqueeze(add, outputs[2], {0})},
                {{"axis", 0}})};
  }

 private:
  std::vector<int64_t> widths_;
  bool wants_present_;
};

class MultiHeadAttention : public PaddedAttention {
 public:
  using PaddedAttention::PaddedAttention;

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    if (!are_ranked(in)) return {};
    for (size_t i = 0; i < 3; ++i) {
      if (in[i] == nullptr) continue;
      require(dims_of(in[i]).size() >= 3, "input {} cannot have the shape {}", i, dims_of(in[i]));
      if (!dims_of(in[i]).back().is_constant()) return {};
    }
    require((in[6] == nullptr) == (in[7] == nullptr),
            "past_key and past_value must be given together");
    std::vector<Variable*> parts = unpack(add, in);
    // Keys and values that are already split by head were projected in an earlier step, biases
    // included.
    const size_t merged = dims_of(parts[1]).size() == 4 ? 1 : 3;
    if (in[3] != nullptr) {
      std::vector<int64_t> widths;
      for (size_t i = 0; i < 3; ++i) {
        widths.push_back((dims_of(parts[i]).back() * (i < merged ? 1 : heads())).value());
      }
      const std::vector<Variable*> biases = split_last(add, in[3], widths);
      for (size_t i = 0; i < merged; ++i) parts[i] = add("Add", {parts[i], biases[i]});
    }
    for (size_t i = 0; i < 3; ++i) {
      if (i < merged) parts[i] = split_heads(add, parts[i], heads());
      expect_shape(dims_of(parts[i]), "keys and values", {{}, heads(), {}, {}});
      if (!dims_of(parts[i])[1].is_constant()) return {};
    }
    const Operands operands{parts[0], parts[1], parts[2], in[6], in[7], in[4], in[5]};
    // Exporters also give the past's length to cross-attention, which has no past.
    if (in[6] == nullptr || (in[8] == nullptr && in[9] == nullptr)) return attend_to(add, operands);
    require(in[8] != nullptr, "cache_indirection needs past_sequence_length");
    return attend_to_buffers(add, operands, in[8], in[9]);
  }

 private:
  /// Attention whose past lies at the start of buffers of a fixed size. The present is those
  /// buffers with the new keys and values written after it. `beams` may be null.
  Variables attend_to_buffers(Builder& add, Operands in, Variable* past_length,
                              Variable* beams) const {
    Variable* length = add.reshape(add.cast(past_length, DataType::Int64), {1});
    Variable* starts = add("Expand", {length, add("Shape", {in.query}, {{"end", 1}})});
    Variable* keys = add("TensorScatter", {in.past_key, in.key, starts});
    Variable* values = add("TensorScatter", {in.past_value, in.value, starts});
    const auto up_to = [&](Variable* x, Variable* end, int64_t axis) {
      return add("Slice", {x, add.integers({0}), end, add.integers({axis})});
    };
    // The past is cut from the present, so that the length is checked even if that is not wanted.
    in.past_key = up_to(keys, length, 2);
    in.past_value = up_to(values, length, 2);
    if (beams != nullptr) {
      expect_shape(dims_of(beams), "cache_indirection", Dims(3));
      in.past_key = from_beams(add, in.past_key, up_to(beams, length, 2));
      in.past_value = from_beams(add, in.past_value, up_to(beams, length, 2));
    }
    Variable* total = add("Add", {length, size_of(add, in.key, 2)});
    if (in.mask != nullptr && dims_of(in.mask).size() > 1) in.mask = up_to(in.mask, total, -1);
    if (in.bias != nullptr) in.bias = up_to(in.bias, total, -1);
    const Variables outputs = attend_to(add, in);
    return {outputs[0], keys, values, outputs[3]};
  }

  /// Beam search leaves each past token in the row of the beam that made it. `beams` names that
  /// beam, as batch x beams x length.
  static Variable* from_beams(Builder& add, Variable* past, Variable* beams) {
    const ir::Attributes keeps_zeros{{"allowzero", 1}};
    Variable* shape =
        add("Concat", {add("Shape", {beams}, {{"end", 2}}), add("Shape", {past}, {{"start", 1}})},
            {{"axis", 0}});
    Variable* sources = add("Expand", {unsqueeze(add, beams, {2, 4}), shape});
    Variable* chosen =
        add("GatherElements", {add("Reshape", {past, shape}, keeps_zeros), sources}, {{"axis", 1}});
    return add("Reshape", {chosen, add("Shape", {past})}, keeps_zeros);
  }

  /// Queries, keys and values, of which all three or the last two may come packed in one input as
  /// batch x length x heads x count x size.
  std::vector<Variable*> unpack(Builder& add, const std::vector<Variable*>& in) const {
    std::vector<Variable*> parts;
    for (size_t i = 0; parts.size() < 3; ++i) {
      require_inputs(in, {i});
      const Dims& shape = dims_of(in[i]);
      if (shape.size() != 5) {
        parts.push_back(in[i]);
        continue;
      }
      const int64_t count = 3 - std::ssize(parts);
      expect_shape(shape, "a packed input", {{}, {}, heads(), count, {}});
      for (int64_t which = 0; which < count; ++which) {
        Variable* part = add("Gather", {in[i], add.integers({which})}, {{"axis", 3}});
        parts.push_back(add.reshape(part, {0, 0, (shape[4] * heads()).value()}));
      }
    }
    return parts;
  }
};

/// MultiHeadAttention with its inputs in another order. Its beam_width only repeats a size of
/// cache_indirection.
class DecoderMaskedAttention final : public MultiHeadAttention {
 public:
  explicit DecoderMaskedAttention(const Node& node) : MultiHeadAttention(node) {
    require(node.input(5) == nullptr ||
                (node.attributes.flag("past_present_share_buffer") && node.input(7) != nullptr),
            "a past needs past_present_share_buffer and past_sequence_length");
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    Variables parts(in.begin(), in.begin() + 3);
    if (in[1] == nullptr && in[2] == nullptr) {
      parts = add.multi("Split", {in[0]}, 3, {{"axis", -1}, {"num_outputs", 3}});
    }
    return MultiHeadAttention::decompose(
        add, {parts[0], parts[1], parts[2], in[10], in[3], in[4], in[5], in[6], in[7], in[9]});
  }
};

const Registration kMultiHeadOperators{
    {"Attention", make<ProjectedAttention>, kNoTraits, kMicrosoftDomain},
    {"DecoderMaskedMultiHeadAttention", make<DecoderMaskedAttention>, kNoTraits, kMicrosoftDomain},
    {"MultiHeadAttention", make<MultiHeadAttention>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
