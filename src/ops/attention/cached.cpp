#include "ops/attention/cached.h"

#include <cmath>

#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

/// What the two operators do with x.
class OnNewTokens : public Composite {
 public:
  explicit OnNewTokens(const Node& node)
      : range_(HeadRange::of(node.attributes)), interleaved_(node.attributes.flag("interleaved")) {}

 protected:
  Dims shape_by_head(const Inference& rule) const {
    if (range_.all == 0) return rule.shape(0, 4);
    const Dims& x = rule.shape(0, 3);
    return {x[0], range_.count, x[1], head_size(x[2], range_.all)};
  }

  Variable* rotated_heads(Builder& add, const Variables& in) const {
    Variable* x = in[0];
    if (range_.all > 0) {
      x = add("Slice", {split_heads(add, x, range_.all), add.integers({range_.first}),
                        add.integers({range_.first + range_.count}), add.integers({1})});
    }
    if (in[kCosinesInput] == nullptr || dims_of(x)[2].is(0)) return x;
    return add("RotaryEmbedding", {x, in[kCosinesInput], in[kSinesInput], in[kPositionsInput]},
               {{"interleaved", int64_t{interleaved_}},
                {"rotary_embedding_dim", (dims_of(in[kCosinesInput])[1] * 2).value()}});
  }

 private:
  HeadRange range_;
  bool interleaved_;
};

class AppendToCache final : public OnNewTokens {
 public:
  using OnNewTokens::OnNewTokens;

  void infer(Inference& rule) const override {
    rule.set_type(0, DataType::Float32);
    Dims shape = shape_by_head(rule);
    Dim past = 0;
    if (rule.has(kPastInput)) {
      expect_shape(rule.shape(kPastInput), "the past", {shape[0], shape[1], {}, shape[3]});
      past = rule.shape(kPastInput)[2];
    }
    shape[2] = rule.has(kTotalInput)
                   ? max(scalar_element(rule, kTotalInput, "total_sequence_length"), past)
                   : past + shape[2];
    rule.set_shape(0, shape);
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    Variable* x = rotated_heads(add, in);
    if (in[kTotalInput] == nullptr) return {append_to_cache(add, in[kPastInput], x)};
    return {add("ferrule::WriteCache", {x, in[kStartsInput], in[kTotalInput], in[kPastInput],
                                        in[kLengthsInput], in[kQueryCountInput]})};
  }

  double flops(Inference& /*rule*/) const override { return 0; }
};

class GroupedAttention final : public OnNewTokens {
 public:
  explicit GroupedAttention(const Node& node)
      : OnNewTokens(node), settings_(GroupedSettings::of(node.attributes)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, DataType::Float32);
    Dims shape = shape_by_head(rule);
    shape[3] = rule.shape(kValuesInput, 4)[3];
    for (const size_t input : {kKeysInput, kValuesInput, kCachedMaskInput, kCachedFillInput}) {
      if (rule.has(input) && rule.rank(input) == 4) {
        shape[0] = ir::broadcast(Dims{shape[0]}, Dims{rule.shape(input)[0]})[0];
      }
    }
    if (settings_.merges) std::swap(shape[1], shape[2]);
    rule.set_shape(0, shape);
  }

  Variables decompose(Builder& add, const Variables& in) const override {
    Variable* query = rotated_heads(add, in);
    Variable* key = in[kKeysInput];
    Variable* mask = in[kCachedMaskInput];
    if (mask != nullptr && settings_.short_mask != ShortMask::Broadcasts) {
      mask = extend_to_keys(add, mask, key, -HUGE_VAL);
    }
    Variable* starts = in[kStartsInput] == nullptr ? nullptr : per_sequence(add, in[kStartsInput]);
    Variable* allowed = within_reach(add, query, key, starts, settings_.reach);
    if (in[kLengthsInput] != nullptr) {
      allowed = combine(add, "And", allowed, within_length(add, key, in[kLengthsInput]));
    }
    Variable* y = attended(add, query, in, hiding(add, allowed, mask, DataType::Float32));
    return {settings_.merges ? add.transpose(y, {0, 2, 1, 3}) : y};
  }

  /// A causal product has half the work of a whole one.
  double flops(Inference& rule) const override {
    const Shape q = ir::to_shape(shape_by_head(rule)).value();
    const Shape v = rule.fact(kValuesInput).sizes();
    int64_t keys = settings_.reach.right == 0 ? std::max(v[2] - q[2] / 2, v[2] / 2) : v[2];
    if (settings_.reach.left >= 0 && settings_.reach.right >= 0) {
      keys = std::min(
          keys, std::min(settings_.reach.left, keys) + std::min(settings_.reach.right, keys) + 1);
    }
    return 2.0 * static_cast<double>(q[0] * q[1] * q[2]) *
           static_cast<double>(keys * (q[3] + v[3]));
  }

 private:
  Variable* attended(Builder& add, Variable* query, const Variables& in, Variable* bias) const {
    if (!settings_.hides && settings_.softcap == 0) {
      const float scale = settings_.scale_for(dims_of(query)[3].value());
      Variable* key = add.transpose(repeat_heads(add, in[kKeysInput], query), {0, 1, 3, 2});
      return add(
          "ferrule::Attention",
          {query, key, repeat_heads(add, in[kValuesInput], query), bias, in[kCachedFillInput]},
          {{"scale", scale}, {"zero_nan", int64_t{settings_.zero_nan}}});
    }
    const Attended all = attend(add, query, in[kKeysInput], in[kValuesInput], bias,
                                {.scale = settings_.scale, .softcap = settings_.softcap});
    if (in[kSinksInput] == nullptr) return all.output;
    return add("Mul", {all.output, share_beside_sinks(add, all, in[kSinksInput])});
  }

  GroupedSettings settings_;
};

const Registration kCachedAttentionOperators{
    {"AppendToCache", make<AppendToCache>, kAppends, kFusedDomain},
    {"GroupedAttention", make<GroupedAttention>, kAttends, kFusedDomain},
};

}  // namespace

HeadRange HeadRange::of(const ir::Attributes& attributes) {
  const HeadRange range{attributes.integer("first_head", 0), attributes.integer("heads", 0),
                        attributes.integer("all_heads", 0)};
  require(range.first >= 0 && range.count >= 0 && range.all >= range.count &&
              range.first <= range.all - range.count,
          "it cannot take {} of {} heads from head {} on", range.count, range.all, range.first);
  return range;
}

ir::Attributes HeadRange::attributes() const {
  return {{"first_head", first}, {"heads", count}, {"all_heads", all}};
}

GroupedSettings GroupedSettings::of(const ir::Attributes& attributes) {
  return {attributes.has("scale") ? std::optional(attributes.real("scale")) : std::nullopt,
          attributes.real("softcap", 0),
          {attributes.integer("left", -1), attributes.integer("right", -1)},
          attributes.flag("hides"),
          attributes.flag("zero_nan"),
          attributes.flag("merges"),
          static_cast<ShortMask>(attributes.integer("short_mask", 0))};
}

float GroupedSettings::scale_for(int64_t size) const {
  return scale.value_or(static_cast<float>(1 / std::sqrt(static_cast<double>(size))));
}

ir::Attributes GroupedSettings::attributes(ir::Attributes others) const {
  if (scale) others.set("scale", *scale);
  others.set("softcap", softcap);
  others.set("left", reach.left);
  others.set("right", reach.right);
  others.set("hides", int64_t{hides});
  others.set("zero_nan", int64_t{zero_nan});
  others.set("merges", int64_t{merges});
  others.set("short_mask", static_cast<int64_t>(short_mask));
  return others;
}

Variable* appended(Builder& add, Variable* past, Variable* latest) {
  return past == nullptr ? latest : add("ferrule::AppendToCache", {latest, past});
}

}  // namespace ferrule::ops
