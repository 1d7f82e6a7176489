// ONNX's Attention.
#include <algorithm>
#include <array>
#include <cmath>

#include "ops/attention/cached.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

class Attention final : public CachingAttention {
 public:
  explicit Attention(const Node& node)
      : reach_{node.attributes.integer("left_window_size", -1),
               node.attributes.integer("right_window_size", -1)},
        scores_mode_(node.attributes.integer("qk_matmul_output_mode", 0)),
        wants_scores_(node.output(3) != nullptr),
        pads_mask_(node.opset >= 24) {
    const ir::Attributes& attributes = node.attributes;
    require(reach_.left >= -1 && reach_.right >= -1, "a window size must be -1 or more");
    require(scores_mode_ >= 0 && scores_mode_ <= 3,
            "qk_matmul_output_mode must be from 0 to 3, not {}", scores_mode_);
    if (attributes.flag("is_causal")) reach_.right = 0;
    if (attributes.has("q_num_heads")) query_heads_ = head_count(node, "q_num_heads");
    if (attributes.has("kv_num_heads")) key_heads_ = head_count(node, "kv_num_heads");
    if (attributes.has("scale")) options_.scale = attributes.real("scale");
    options_.softcap = attributes.real("softcap", 0);
    if (attributes.has("softmax_precision")) {
      options_.softmax_type = data_type_from_number(attributes.integer("softmax_precision"));
    }
  }

  std::vector<Variable*> decompose(Builder& add, const std::vector<Variable*>& in) const override {
    require_inputs(in, {1, 2});
    require((in[kPastKey] == nullptr) == (in[kPastValue] == nullptr),
            "past_key and past_value must be given together");
    require(in[kPastKey] == nullptr || in[kLengths] == nullptr,
            "nonpad_kv_seqlen cannot be combined with past_key and past_value");
    if (!are_ranked(in)) return {};
    check_ranks(in);
    const bool is_merged = dims_of(in[0]).size() == 3;
    require(!is_merged || (query_heads_ > 0 && key_heads_ > 0),
            "inputs of rank 3 need the attributes q_num_heads and kv_num_heads");
    const auto heads = [&](Variable* value, int64_t count) {
      return is_merged ? split_heads(add, value, count) : value;
    };
    Variable* query = heads(in[0], query_heads_);
    Variable* key = append_to_cache(add, in[kPastKey], heads(in[1], key_heads_));
    Variable* value = append_to_cache(add, in[kPastValue], heads(in[2], key_heads_));
    Variable* bias = make_bias(add, in, query, key);
    Attended attended = attend(add, query, key, value, bias, options_);

    // The weights of a query that may see no key are zeros.
    if (bias != nullptr && wants_scores_ && scores_mode_ == 3) {
      const DataType type = query->fact.type;
      Variable* best = dims_of(bias).empty() ? bias : add("ReduceMax", {bias, add.integers({-1})});
      Variable* is_blind = add("Equal", {best, add.scalar(-HUGE_VAL, type)});
      attended.weights = add("Where", {is_blind, add.scalar(0, type), attended.weights});
    }
    return {is_merged ? merge_heads(add, attended.output) : attended.output, key, value,
            std::array{attended.scaled, attended.capped, attended.biased,
                       attended.weights}[scores_mode_]};
  }

  Variables with_cache_operators(Builder& add, const Variables& in) const override {
    const auto is_float = [](const Variable* x) { return x->fact.type == DataType::Float32; };
    const bool is_merged = dims_of(in[0]).size() == 3;
    const bool is_grouped =
        is_merged ? query_heads_ != key_heads_ : differs(dims_of(in[0])[1], dims_of(in[1])[1]);
    const bool hides_keys = reach_.left >= 0 || reach_.right >= 0 || in[kLengths] != nullptr;
    const bool has_float_softmax =
        options_.softmax_type == DataType::Undefined || options_.softmax_type == DataType::Float32;
    if (!(is_grouped || hides_keys || in[kPastKey] != nullptr) || wants_scores_ ||
        !has_float_softmax || !std::all_of(in.begin(), in.begin() + 3, is_float)) {
      return {};
    }
    const auto cached = [&](Variable* past, Variable* x) {
      return appended(add, past, is_merged ? split_heads(add, x, key_heads_) : x);
    };
    Variables inputs{in[0], cached(in[kPastKey], in[1]), cached(in[kPastValue], in[2]),
                     additive_mask(add, in[kMask], DataType::Float32)};
    inputs.resize(kCachedInputCount);
    if (in[kLengths] != nullptr) {
      inputs[kLengthsInput] = add.cast(in[kLengths], DataType::Int64);
      inputs[kStartsInput] =
          add("Sub", {inputs[kLengthsInput], size_of(add, in[0], is_merged ? 1 : 2)});
    } else if (in[kPastKey] != nullptr && hides_keys) {
      inputs[kStartsInput] = size_of(add, in[kPastKey], 2);
    }
    const GroupedSettings settings{options_.scale,
                                   options_.softcap,
                                   reach_,
                                   hides_keys || in[kMask] != nullptr,
                                   false,
                                   is_merged,
                                   pads_mask_ ? ShortMask::Hides : ShortMask::Broadcasts};
    const HeadRange range = is_merged ? HeadRange{0, query_heads_, query_heads_} : HeadRange{};
    Variable* y = add("ferrule::GroupedAttention", inputs, settings.attributes(range.attributes()));
    return {is_merged ? flatten_heads(add, y) : y, inputs[kKeysInput], inputs[kValuesInput]};
  }

 private:
  static constexpr size_t kMask = 3;
  static constexpr size_t kPastKey = 4;
  static constexpr size_t kPastValue = 5;
  static constexpr size_t kLengths = 6;

  static void check_ranks(const std::vector<Variable*>& in) {
    for (size_t i = 0; i < 3; ++i) {
      const Dims& shape = dims_of(in[i]);
      require((shape.size() == 3 || shape.size() == 4) && shape.size() == dims_of(in[0]).size(),
              "Q, K and V must all have rank 3 or all rank 4, but input {} is {}", i, shape);
    }
  }

  static Variable* additive_mask(Builder& add, Variable* mask, DataType type) {
    if (mask == nullptr) return nullptr;
    return mask->fact.type == DataType::Bool ? bias_of(add, mask, -HUGE_VAL, type)
                                             : add.cast(mask, type);
  }

  Variable* make_bias(Builder& add, const std::vector<Variable*>& in, Variable* query,
                      Variable* key) const {
    const DataType type = query->fact.type;
    Variable* offset = in[kPastKey] == nullptr ? nullptr : size_of(add, in[kPastKey], 2);
    Variable* allowed = nullptr;
    if (in[kLengths] != nullptr) {
      expect_shape(dims_of(in[kLengths]), "nonpad_kv_seqlen", {dims_of(query)[0]});
      offset = add("Sub", {per_sequence(add, in[kLengths]), size_of(add, query, 2)});
      allowed = within_length(add, key, in[kLengths]);
    }
    allowed = combine(add, "And", allowed, within_reach(add, query, key, offset, reach_));

    Variable* mask = additive_mask(add, in[kMask], type);
    if (mask != nullptr && pads_mask_) mask = extend_to_keys(add, mask, key, -HUGE_VAL);
    return hiding(add, allowed, mask, type);
  }

  Reach reach_;
  int64_t scores_mode_;
  bool wants_scores_;
  bool pads_mask_;  ///< Before opset 24 a mask is only broadcast.
  int64_t query_heads_ = 0;
  int64_t key_heads_ = 0;
  AttentionOptions options_;
};

const Registration kAttentionOperators{{"Attention", make<Attention>}};

}  // namespace
}  // namespace ferrule::ops
