// com.microsoft's GroupQueryAttention, whose cache may be longer than the sequences in it.
#include <array>

#include "ops/attention/cache_format.h"
#include "ops/attention/cached.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

class GroupQueryAttention final : public CachingAttention {
 public:
  explicit GroupQueryAttention(const Node& node)
      : query_heads_(head_count(node, "num_heads")),
        key_heads_(head_count(node, "kv_num_heads")),
        rotates_(node.attributes.flag("do_rotary")),
        interleaved_(node.attributes.flag("rotary_interleaved")),
        is_smooth_(node.attributes.integer("smooth_softmax", 0) == 1),
        slides_(node.attributes.flag("sliding_window_cache")),
        key_format_(node, 'k', kKeyScale),
        value_format_(node, 'v', kValueScale) {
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
    require(!slides_ || window > 0, "sliding_window_cache needs a positive local_window_size");
    const bool is_padded = node.input(kQueryLengths) != nullptr;
    require(!is_padded || reach_.right == 0, "query_seqlens needs a causal mask");
    require((!slides_ && !is_padded) ||
                (node.input(kPastKey) != nullptr && node.input(kPastValue) != nullptr),
            "{} needs past_key and past_value", slides_ ? "sliding_window_cache" : "query_seqlens");
    require(key_format_.is_quantized() || value_format_.is_quantized() ||
                !attributes.is_nonzero("kv_cache_bit_width"),
            "kv_cache_bit_width needs a k_quant_type or v_quant_type");
    if (node.output(3) != nullptr) {
      const int64_t stage = attributes.integer("qk_output", 0);
      require(stage == 1 || stage == 2, "output_qk needs a qk_output of 1 or 2, not {}", stage);
      refuse(slides_, "output_qk with sliding_window_cache");
      scores_ = static_cast<Scores>(stage);
    }
    for (size_t i = kQueryLengths + 1; i < node.inputs().size(); ++i) {
      refuse(node.input(i) != nullptr, fmt::format("input {}", i));
    }
  }

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    require_inputs(in, {kLastPositions, kTotal});
    require(is_floating(in[0]->fact.type), "it needs a floating-point type, not {}",
            in[0]->fact.type);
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

    const Step step = step_of(add, in);
    if (rotates_) {
      Variable* positions = rotary_positions(add, in[kPositions], step);
      query = rotated(add, in, query, positions);
      // A layer that shares another layer's KV cache has no new keys, and so no positions for them.
      if (!same(dims_of(key)[2], dims_of(query)[2])) {
        Variable* steps = add("Min", {positions_of(add, key),
                                      add("Sub", {step.count, add.scalar(1, DataType::Int64)})});
        positions = add("Gather", {positions, steps}, {{"axis", 1}});
      }
      key = rotated(add, in, key, positions);
    }

    const Rows rows =
        slides_ ? window_rows(add, in, key, step) : Rows{step.starts, step.lengths, step.total};
    Variables outputs{nullptr};
    const auto cached = [&](const CacheFormat& format, Variable* latest, Variable* past) {
      Variable* cache =
          add("ferrule::WriteCache", {format.stored(add, in, latest, past), rows.starts, rows.total,
                                      past, rows.ends, step.count, step.valid});
      outputs.push_back(slides_ ? add("ferrule::SlideCache",
                                      {cache, rows.first_kept, rows.ends, rows.capacity},
                                      {{"window", reach_.left + 1}})
                                : cache);
      return format.restored(add, in, latest, cache);
    };
    key = cached(key_format_, key, in[kPastKey]);
    Variable* value = cached(value_format_, parts[2], in[kPastValue]);

    constexpr DataType kScores = DataType::Float32;
    Variable* allowed = combine(add, "And", within_length(add, key, rows.ends),
                                within_reach(add, query, key, rows.starts, reach_));
    Variable* given = nullptr;
    if (in[kBias] != nullptr) {
      given = add.cast(in[kBias], kScores);
      given = slides_ ? window_columns(add, given, key, rows.origins)
                      : extend_to_keys(add, given, key, 0);
    }
    Variable* bias = hiding(add, allowed, given, kScores);
    const Attended attended =
        attend(add, add.cast(query, kScores), add.cast(key, kScores), value, bias, options_);
    Variable* sinks = sinks_of(add, in);
    Variable* share = sinks == nullptr ? nullptr : share_beside_sinks(add, attended, sinks);
    const DataType type = query->fact.type;
    outputs[0] = merge_heads(add, add.cast(combine(add, "Mul", attended.output, share), type));
    if (scores_ != Scores::None) {
      Variable* scores = scores_ == Scores::BeforeSoftmax
                             ? add("Where", {allowed, attended.biased, add.scalar(0, kScores)})
                             : combine(add, "Mul", attended.weights, share);
      scores = add("Slice",
                   {scores, add.integers({0}), unsqueeze(add, step.total, {0}), add.integers({3})});
      outputs.push_back(add.cast(scores, type));
    }
    return outputs;
  }

  Variables with_cache_operators(Builder& add, const Variables& in) const override {
    if (slides_ || key_format_.is_quantized() || value_format_.is_quantized() ||
        scores_ != Scores::None || in[kQueryLengths] != nullptr ||
        in[0]->fact.type != DataType::Float32) {
      return {};
    }
    Variables parts = by_head(add, in);
    const Step step = step_of(add, in);
    std::array<HeadRange, 3> ranges{};
    if (in[kQueryNorm] != nullptr || in[kKeyNorm] != nullptr) {
      parts[0] = normalized(add, parts[0], in[kQueryNorm], query_epsilon_);
      parts[1] = normalized(add, parts[1], in[kKeyNorm], key_epsilon_);
    } else if (in[1] != nullptr) {
      parts = in;
      ranges = {{{0, query_heads_, query_heads_},
                 {0, key_heads_, key_heads_},
                 {0, key_heads_, key_heads_}}};
    } else {
      parts = {in[0], in[0], in[0]};
      const int64_t all = query_heads_ + 2 * key_heads_;
      ranges = {{{0, query_heads_, all},
                 {query_heads_, key_heads_, all},
                 {all - key_heads_, key_heads_, all}}};
    }
    const auto attributes_of = [&](size_t part) {
      ir::Attributes attributes = ranges.at(part).attributes();
      attributes.set("interleaved", int64_t{interleaved_});
      return attributes;
    };
    Variables common(kCachedInputCount);
    common[kStartsInput] = step.starts;
    common[kLengthsInput] = step.lengths;
    Variables rotating = common;
    if (rotates_) {
      rotating[kCosinesInput] = add.cast(in[kCosines], DataType::Float32);
      rotating[kSinesInput] = add.cast(in[kSines], DataType::Float32);
      rotating[kPositionsInput] =
          add.cast(rotary_positions(add, in[kPositions], step), DataType::Int64);
    }
    const auto cached = [&](Variables inputs, size_t part, Variable* past) {
      inputs[0] = parts[part];
      inputs[kPastInput] = past;
      inputs[kTotalInput] = step.total;
      inputs[kQueryCountInput] = step.count;
      return add("ferrule::AppendToCache", inputs, attributes_of(part));
    };
    Variables inputs = rotating;
    inputs[0] = parts[0];
    inputs[kKeysInput] = cached(rotating, 1, in[kPastKey]);
    inputs[kValuesInput] = cached(common, 2, in[kPastValue]);
    if (in[kBias] != nullptr) inputs[kCachedMaskInput] = add.cast(in[kBias], DataType::Float32);
    inputs[kSinksInput] = sinks_of(add, in);
    const GroupedSettings settings{options_.scale, options_.softcap,        reach_, true, false,
                                   true,           ShortMask::CoversLengths};
    Variable* heads =
        add("ferrule::GroupedAttention", inputs, settings.attributes(attributes_of(0)));
    return {flatten_heads(add, heads), inputs[kKeysInput], inputs[kValuesInput]};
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
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths,
  };

  /// What output_qk holds. Either way, a key that is out of reach has 0.
  enum class Scores : uint8_t { None, BeforeSoftmax, AfterSoftmax };

  /// Where the new tokens are in their sequences.
  struct Step {
    // Scalars.
    Variable* count;
    Variable* total;
    Variable* is_first;  ///< Whether they are an initial prompt; null with query_seqlens.
    // One for each sequence.
    Variable* starts;
    Variable* lengths;
    Variable* valid;  ///< query_seqlens, or null.
  };

  /// Where the new tokens are among the keys that the queries attend to.
  struct Rows {
    Variable* starts;
    Variable* ends;
    Variable* total;
    // Only for a sliding-window cache.
    Variable* origins = nullptr;  ///< The position of row 0 in its sequence.
    Variable* first_kept = nullptr;
    Variable* capacity = nullptr;
  };

  /// An initial prompt starts at 0 and may be padded on the right. Later tokens go at the end of
  /// their sequence. With query_seqlens, any step may be padded.
  static Step step_of(Builder& add, const Variables& in) {
    Step step{};
    step.count = size_of(add, in[0], 1);
    step.total = add.reshape(add.cast(in[kTotal], DataType::Int64), {});
    step.lengths =
        add("Add", {per_sequence(add, in[kLastPositions]), add.scalar(1, DataType::Int64)});
    if (in[kQueryLengths] != nullptr) {
      require(is_integer(in[kQueryLengths]->fact.type), "query_seqlens must be integers, not {}",
              in[kQueryLengths]->fact.type);
      expect_shape(dims_of(in[kQueryLengths]), "query_seqlens", {dims_of(in[0])[0]});
      step.valid = per_sequence(add, in[kQueryLengths]);
      step.starts = add("Sub", {step.lengths, step.valid});
    } else {
      step.is_first = add("Equal", {step.count, step.total});
      step.starts = add("Where", {step.is_first, add.scalar(0, DataType::Int64),
                                  add("Sub", {step.lengths, step.count})});
    }
    return step;
  }

  /// A step may evict keys that its own first queries need. So the queries attend to a longer
  /// cache, with room for the past and all new tokens, and only then is it cut down.
  Rows window_rows(Builder& add, const Variables& in, Variable* key, const Step& step) const {
    expect_shape(dims_of(in[kPastKey]), "past_key", Dims(4));
    expect_shape(dims_of(in[kPastValue]), "past_value", {{}, {}, dims_of(in[kPastKey])[2], {}});
    Variable* capacity = size_of(add, in[kPastKey], 2);
    const Variables evicted = add.multi(
        "ferrule::CountEvicted",
        {step.starts, step.lengths, step.total, capacity, size_of(add, key, 2), step.count}, 2,
        {{"window", reach_.left + 1}});
    return {.starts = add("Sub", {step.starts, evicted[0]}),
            .ends = add("Sub", {step.lengths, evicted[0]}),
            .total = add("Add", {capacity, step.count}),
            .origins = evicted[0],
            .first_kept = add("Sub", {evicted[1], evicted[0]}),
            .capacity = capacity};
  }

  /// The bias has a column for each position of the sequence. This takes those of the cache's rows,
  /// and gives 0 to rows beyond them.
  static Variable* window_columns(Builder& add, Variable* bias, Variable* key, Variable* origins) {
    expect_shape(dims_of(bias), "attention_bias", Dims(4));
    Variable* columns =
        add("Min", {add("Add", {origins, positions_of(add, key)}), size_of(add, bias, 3)});
    bias = add("Pad", {bias, add.integers({0, 1}), nullptr, add.integers({3})});
    bias = add("Expand", {bias, add("Shape", {origins})});
    Variable* lines =
        add("Concat", {add("Shape", {bias}, {{"end", 3}}), add.integers({1})}, {{"axis", 0}});
    return add("GatherElements", {bias, add("Expand", {columns, lines})}, {{"axis", 3}});
  }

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
  static Variable* rotary_positions(Builder& add, Variable* given, const Step& step) {
    Variable* steps =
        add("Range", {add.scalar(0, DataType::Int64), step.count, add.scalar(1, DataType::Int64)});
    const auto by_row = [&](Variable* x) { return add("Squeeze", {x, add.integers({1, 2})}); };
    Variable* positions = given != nullptr ? given : add("Add", {by_row(step.starts), steps});
    if (step.valid != nullptr) {
      // Padding may lie beyond the rotary tables. A negative start is left for WriteCache to
      // report.
      Variable* zero = add.scalar(0, DataType::Int64);
      Variable* is_token = add("And", {add("Less", {steps, by_row(step.valid)}),
                                       add("GreaterOrEqual", {by_row(step.starts), zero})});
      return add("Where", {is_token, positions, zero});
    }
    if (given == nullptr) return positions;
    Variable* first = add("Gather", {add.reshape(given, {-1}), add.integers({0})});
    return add("Where", {step.is_first, add("Add", {first, steps}), given});
  }

  Variable* rotated(Builder& add, const std::vector<Variable*>& in, Variable* heads,
                    Variable* positions) const {
    const int64_t rotated_size = (dims_of(in[kCosines])[1] * 2).value();
    return add("RotaryEmbedding", {heads, in[kCosines], in[kSines], positions},
               {{"interleaved", int64_t{interleaved_}}, {"rotary_embedding_dim", rotated_size}});
  }

  /// Null if there are none.
  Variable* sinks_of(Builder& add, const Variables& in) const {
    if (in[kSinks] != nullptr) return add.cast(in[kSinks], DataType::Float32);
    return is_smooth_ ? add.constant(Tensor(DataType::Float32, {query_heads_})) : nullptr;
  }

  int64_t query_heads_;
  int64_t key_heads_;
  bool rotates_;
  bool interleaved_;
  bool is_smooth_;  ///< Whether each head has a sink of 0.
  bool slides_;     ///< Whether the cache holds only the latest positions.
  CacheFormat key_format_;
  CacheFormat value_format_;
  Scores scores_ = Scores::None;
  Reach reach_;
  AttentionOptions options_;
  float query_epsilon_;
  float key_epsilon_;
};

const Registration kGroupQueryOperators{
    {"GroupQueryAttention", make<GroupQueryAttention>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
