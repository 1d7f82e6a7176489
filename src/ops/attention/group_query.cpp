// com.microsoft's GroupQueryAttention, whose cache may be longer than the sequences in it.
#include <algorithm>
#include <cstring>

#include "base/convert.h"
#include "base/tensors.h"
#include "ops/attention/core.h"
#include "ops/attention/mask.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

/// WriteCache(latest, starts, total, past, lengths, queries) builds the new KV cache. Each sequence
/// gets the past up to its start, then the latest tokens, then zeros. If there are no latest
/// tokens, it gets the past up to its length. The result is as long as `total` or the past. The
/// past may be omitted, and may be 16-bit while the tokens are float32.
class WriteCache final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    Dims shape = rule.shape(0, 4);
    unify(ir::product(rule.shape(1)), shape[0], "the size of seqlens_k and the batch size");
    shape[2] = scalar_element(rule, 2, "total_sequence_length");
    if (rule.has(3)) {
      if (rule.type(0) != DataType::Float32 || !is_floating(rule.type(3)) ||
          bit_width(rule.type(3)) != 16) {
        require(rule.type(3) == rule.type(0), "the past is {}, but the new keys or values are {}",
                rule.type(3), rule.type(0));
      }
      expect_shape(rule.shape(3), "the past", {shape[0], shape[1], {}, shape[3]});
      shape[2] = max(shape[2], rule.shape(3)[2]);
    }
    rule.set_shape(0, shape);
  }

  void run(Call& call) const override {
    const Tensor& latest = call.input(0);
    Tensor& cache = call.output(0);
    require(is_floating(cache.type()), "it needs a floating-point type, not {}", cache.type());
    const Shape& shape = cache.shape();
    const int64_t count = latest.shape()[2];
    const int64_t past = call.has(3) ? call.input(3).shape()[2] : 0;
    const int64_t size = shape[3];
    const size_t bytes = size * element_size(cache.type());
    const auto* starts = call.read<int64_t>(1);
    const auto* lengths = call.read<int64_t>(4);
    const int64_t queries = *call.read<int64_t>(5);
    require(count == 0 || count == queries,
            "there are {} new keys for {} queries: give one for each, or none to attend over the "
            "past alone",
            count, queries);
    auto* const to = static_cast<std::byte*>(cache.raw_data());
    for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
      const int64_t length = lengths[head / shape[1]];
      require(starts[head / shape[1]] >= 0 && length >= 0,
              "seqlens_k gives a sequence {} tokens, which is too few for {} queries", length,
              queries);
      const int64_t start = count == 0 ? length : starts[head / shape[1]];
      require(start <= past && start + count <= shape[2],
              "seqlens_k puts {} new tokens at position {}, but the past has {} and "
              "total_sequence_length leaves room for {}",
              count, start, past, shape[2]);
      require(length <= start + count, "seqlens_k gives a first prompt of {} tokens a length of {}",
              count, length);
      const int64_t first = head * shape[2];
      if (start > 0) {
        const Tensor& from = call.input(3);
        convert(static_cast<const std::byte*>(from.raw_data()) +
                    head * past * size * element_size(from.type()),
                from.type(), to + first * bytes, cache.type(), start * size);
      }
      copy_elements(latest, head * count * size, cache, (first + start) * size, count * size);
      std::memset(to + (first + start + count) * bytes, 0, (shape[2] - start - count) * bytes);
    }
  }
};

class GroupQueryAttention final : public Composite {
 public:
  explicit GroupQueryAttention(const Node& node)
      : query_heads_(head_count(node, "num_heads")),
        key_heads_(head_count(node, "kv_num_heads")),
        rotates_(node.attributes.flag("do_rotary")),
        interleaved_(node.attributes.flag("rotary_interleaved")),
        is_smooth_(node.attributes.integer("smooth_softmax", 0) == 1) {
    const ir::Attributes& attributes = node.attributes;
    if (attributes.flag("causal", true)) reach_.right = 0;
    const int64_t window = attributes.integer("local_window_size", -1);
    require(window == -1 || (window > 0 && reach_.right == 0),
            "local_window_size must be -1, or positive with a causal mask, but is {}", window);
    if (window > 0) reach_.left = window - 1;
    if (const float scale = attributes.real("scale", 0); scale != 0) options_.scale = scale;
    options_.softcap = attributes.real("softcap", 0);
    const float epsilon = attributes.real("qk_norm_epsilon", 1e-6F);
    query_epsilon_ = attributes.real("q_norm_epsilon", epsilon);
    key_epsilon_ = attributes.real("k_norm_epsilon", epsilon);
    refuse(attributes.flag("sliding_window_cache"), "the attribute \"sliding_window_cache\"");
    refuse(attributes.text("k_quant_type", "NONE") != "NONE" ||
               attributes.text("v_quant_type", "NONE") != "NONE",
           "a quantized cache");
    for (size_t i = kKeyNorm + 1; i < node.inputs().size(); ++i) {
      refuse(node.input(i) != nullptr, fmt::format("input {}", i));
    }
  }

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    require_inputs(in, {kLastPositions, kTotal});
    if (!are_ranked(in)) return {};
    if (rotates_) {
      require_inputs(in, {kCosines, kSines});
      expect_shape(dims_of(in[kCosines]), "cos_cache", Dims(2));
      if (!dims_of(in[kCosines])[1].is_constant()) return {};
    }
    const std::vector<Variable*> parts = by_head(add, in);
    if (parts.empty()) return {};
    Variable* query = normalized(add, parts[0], in[kQueryNorm], query_epsilon_);
    Variable* key = normalized(add, parts[1], in[kKeyNorm], key_epsilon_);

    // An initial prompt starts at 0 and may be padded on the right. Later tokens go at the end of
    // their sequence.
    Variable* count = size_of(add, query, 2);
    Variable* total = add.reshape(add.cast(in[kTotal], DataType::Int64), {});
    Variable* is_first = add("Equal", {count, total});
    Variable* one = add.scalar(1, DataType::Int64);
    Variable* lengths = add("Add", {per_sequence(add, in[kLastPositions]), one});
    Variable* starts =
        add("Where", {is_first, add.scalar(0, DataType::Int64), add("Sub", {lengths, count})});
    if (rotates_) {
      Variable* positions = rotary_positions(add, in[kPositions], query, starts, is_first);
      query = rotated(add, in, query, positions);
      // A layer that shares another layer's KV cache has no new keys, and so no positions for them.
      if (!same(dims_of(key)[2], dims_of(query)[2])) {
        Variable* steps = add("Min", {positions_of(add, key), add("Sub", {count, one})});
        positions = add("Gather", {positions, steps}, {{"axis", 1}});
      }
      key = rotated(add, in, key, positions);
    }
    const auto cached = [&](Variable* latest, Variable* past) {
      return add("ferrule::WriteCache", {latest, starts, total, past, lengths, count});
    };
    key = cached(key, in[kPastKey]);
    Variable* value = cached(parts[2], in[kPastValue]);

    constexpr DataType kScores = DataType::Float32;
    Variable* allowed = combine(add, "And", within_length(add, key, lengths),
                                within_reach(add, query, key, starts, reach_));
    Variable* given =
        in[kBias] == nullptr ? nullptr : extend_to_keys(add, add.cast(in[kBias], kScores), key, 0);
    Variable* bias = hiding(add, allowed, given, kScores);
    const Attended attended =
        attend(add, add.cast(query, kScores), add.cast(key, kScores), value, bias, options_);
    Variable* output = less_sinks(add, attended, in[kSinks]);
    return {merge_heads(add, add.cast(output, query->fact.type)), key, value};
  }

 private:
  enum Input : uint8_t {
    kPastKey = 3,
    kPastValue,
    kLastPositions,
    kTotal,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks,
    kQueryNorm = 14,
    kKeyNorm,
  };

  /// Queries, keys and values, which may all come in the first input. Nothing if their widths are
  /// not known yet.
  std::vector<Variable*> by_head(Builder& add, const std::vector<Variable*>& in) const {
    require((in[1] == nullptr) == (in[2] == nullptr), "key and value must be given together");
    std::vector<Variable*> parts(in.begin(), in.begin() + (in[1] == nullptr ? 1 : 3));
    for (const Variable* part : parts) {
      expect_shape(dims_of(part), "queries, keys and values", Dims(3));
      if (!dims_of(part)[2].is_constant()) return {};
    }
    if (parts.size() == 1) {
      const int64_t size = head_size(dims_of(in[0])[2], query_heads_ + 2 * key_heads_).value();
      parts = split_last(add, in[0], {query_heads_ * size, key_heads_ * size, key_heads_ * size});
    }
    unify(dims_of(parts[1])[1], dims_of(parts[2])[1], "the numbers of new keys and values");
    return {split_heads(add, parts[0], query_heads_), split_heads(add, parts[1], key_heads_),
            split_heads(add, parts[2], key_heads_)};
  }

  static Variable* normalized(Builder& add, Variable* heads, Variable* scale, float epsilon) {
    return scale == nullptr ? heads
                            : add("RMSNormalization", {heads, scale}, {{"epsilon", epsilon}});
  }

  /// `given` holds the position IDs and may be null. An initial prompt uses only the first of them.
  static Variable* rotary_positions(Builder& add, Variable* given, Variable* query,
                                    Variable* starts, Variable* is_first) {
    Variable* steps = positions_of(add, query);
    if (given == nullptr)
      return add("Add", {add("Squeeze", {starts, add.integers({1, 2})}), steps});
    Variable* first = add("Gather", {add.reshape(given, {-1}), add.integers({0})});
    return add("Where", {is_first, add("Add", {first, steps}), given});
  }

  Variable* rotated(Builder& add, const std::vector<Variable*>& in, Variable* heads,
                    Variable* positions) const {
    const int64_t rotated_size = (dims_of(in[kCosines])[1] * 2).value();
    return add("RotaryEmbedding", {heads, in[kCosines], in[kSines], positions},
               {{"interleaved", int64_t{interleaved_}}, {"rotary_embedding_dim", rotated_size}});
  }

  /// An attention sink is one more score in each softmax, with no value. It scales the other
  /// weights by sum / (sum + exp(sink)).
  Variable* less_sinks(Builder& add, const Attended& attended, Variable* sinks) const {
    if (sinks == nullptr && !is_smooth_) return attended.output;
    Variable* lead = add("ReduceLogSumExp", {attended.biased, add.integers({-1})});
    if (sinks != nullptr) {
      lead =
          add("Sub", {lead, add.reshape(add.cast(sinks, lead->fact.type), {query_heads_, 1, 1})});
    }
    return add("Mul", {attended.output, add("Sigmoid", {lead})});
  }

  int64_t query_heads_;
  int64_t key_heads_;
  bool rotates_;
  bool interleaved_;
  bool is_smooth_;  ///< Whether each head has a sink of 0.
  Reach reach_;
  AttentionOptions options_;
  float query_epsilon_;
  float key_epsilon_;
};

const Registration kGroupQueryOperators{
    {"GroupQueryAttention", make<GroupQueryAttention>, kNoTraits, kMicrosoftDomain},
    {"WriteCache", make<WriteCache>, kNoTraits, kFusedDomain},
};

}  // namespace
}  // namespace ferrule::ops
