// LinearAttention, of ONNX and of com.microsoft, which keeps a matrix for each head instead of a
// cache that grows.
#include <algorithm>
#include <cmath>

#include "ops/attention/core.h"
#include "ops/nn/checks.h"
#include "ops/nn/state_window.h"

namespace ferrule::ops {
namespace {

/// One head's recurrent state: a row of `width` values for each of the `height` elements of a key.
struct HeadState {
  float* elements;
  int64_t height;
  int64_t width;

  /// Multiplies each row by the exponential of its gate. A `stride` of 0 shares one gate.
  void decay(const float* gates, int64_t stride) const {
    for (int64_t i = 0; i < height; ++i) {
      const float factor = std::exp(gates[i * stride]);
      for (int64_t j = 0; j < width; ++j) elements[i * width + j] *= factor;
    }
  }

  void recall(const float* key, float* value) const {
    std::fill_n(value, width, 0);
    for (int64_t i = 0; i < height; ++i) {
      for (int64_t j = 0; j < width; ++j) value[j] += key[i] * elements[i * width + j];
    }
  }

  void store(const float* key, const float* value) const {
    for (int64_t i = 0; i < height; ++i) {
      for (int64_t j = 0; j < width; ++j) elements[i * width + j] += key[i] * value[j];
    }
  }
};

class LinearAttention final : public Operator {
 public:
  LinearAttention(const Node& node, bool is_microsoft)
      : query_heads_(head_count(node, "q_num_heads")),
        key_heads_(head_count(node, "kv_num_heads")),
        value_heads_(key_heads_),
        scale_(node.attributes.real("scale", 0)),
        window_(node) {
    if (is_microsoft) {
      key_heads_ = 0;
      require(query_heads_ % value_heads_ == 0 || value_heads_ % query_heads_ == 0,
              "one of q_num_heads and kv_num_heads must be a multiple of the other");
      refuse(node.output(2) != nullptr, "its output 2");
    } else if (node.attributes.integer("v_num_heads", 0) != 0) {
      value_heads_ = head_count(node, "v_num_heads");
      require(query_heads_ == key_heads_, "v_num_heads needs q_num_heads to equal kv_num_heads");
    }
    output_heads_ = std::max(query_heads_, value_heads_);
    require(is_microsoft || (query_heads_ % key_heads_ == 0 && value_heads_ % key_heads_ == 0),
            "the numbers of query and value heads must be multiples of kv_num_heads");
    const size_t update =
        node.attributes.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
    require((node.input(kDecay) != nullptr) == (update < 2),
            "decay must be given for the gated update rules, and only for them");
    require((node.input(kRate) != nullptr) == (update % 2 == 0),
            "beta must be given for the delta update rules, and only for them");
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.common_type(0, kPast));
    for (const size_t output : {1, 2})
      rule.set_type(output, rule.type(rule.has(kPast) ? kPast : 0));
    const Dims& query = rule.shape(0, 3);
    const Dim& batch = query[0];
    const Dim& length = query[1];
    const Dim height = head_size(query[2], query_heads_);
    const Dim width = head_size(rule.shape(2, 3)[2], value_heads_);
    const Dim key_heads =
        key_heads_ != 0 ? Dim(key_heads_) : floor_div(rule.shape(1, 3)[2], height);
    require(!key_heads.is_constant() ||
                (key_heads.value() > 0 && value_heads_ % key_heads.value() == 0),
            "kv_num_heads is {}, which is not a multiple of the {} heads of the key", value_heads_,
            key_heads);
    expect_shape(rule.shape(1), "key", {batch, length, height * key_heads});
    expect_shape(rule.shape(2), "value", {batch, length, {}});
    const Dims state = window_.shape_of({batch, value_heads_, height, width});
    if (rule.has(kPast)) expect_shape(rule.shape(kPast), "past_state", state);
    const auto expect_gate = [&](size_t input, std::string_view name, const Dim& other_size) {
      if (!rule.has(input)) return;
      const Dim& size = rule.shape(input, 3)[2];
      expect_shape(rule.shape(input), name,
                   {batch, length, differs(size, other_size) ? Dim(value_heads_) : size});
    };
    expect_gate(kDecay, "decay", height * value_heads_);
    expect_gate(kRate, "beta", 1);
    rule.set_shape(0, {batch, length, width * output_heads_});
    rule.set_shape(1, state);
    rule.set_shape(2, {batch, length, value_heads_, height, width});
  }

  double flops(Inference& rule) const override {
    const Shape query = rule.fact(0).sizes();
    const int64_t head_elements =
        query[2] / query_heads_ * (rule.fact(2).sizes()[2] / value_heads_);
    const int64_t products = output_heads_ + value_heads_ * (rule.has(kRate) ? 2 : 1);
    return 2.0 * static_cast<double>(query[0] * query[1]) * static_cast<double>(head_elements) *
           static_cast<double>(products);
  }

  /// The specification has the recurrence in float32 for every type.
  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t height = shape[2] / query_heads_;
    const int64_t width = call.input(2).shape()[2] / value_heads_;
    const int64_t size = element_count(Shape{height, width});
    const float scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<float>(height));
    const auto optional = [&](size_t i) { return call.has(i) ? call.read<float>(i) : nullptr; };
    const auto* queries = call.read<float>(0);
    const auto* keys = call.read<float>(1);
    const auto* values = call.read<float>(2);
    const float* past = optional(kPast);
    const float* gates = optional(kDecay);
    const float* rates = optional(kRate);
    const int64_t gates_per_head =
        gates == nullptr ? 0 : call.input(kDecay).shape()[2] / value_heads_;
    const bool shares_rate = rates != nullptr && call.input(kRate).shape()[2] == 1;
    auto* outputs = call.write<float>(0);
    float* present = call.wants(1) ? call.write<float>(1) : nullptr;
    float* history = call.wants(2) ? call.write<float>(2) : nullptr;
    const HeadState state{call.scratch<float>(size), height, width};
    auto* correction = call.scratch<float>(width);
    const int64_t readers = output_heads_ / value_heads_;
    const int64_t heads_per_key = value_heads_ / (call.input(1).shape()[2] / height);
    const int64_t state_size = shape[0] * value_heads_ * size;
    const int64_t last = window_.last_slot();
    if (past != nullptr) past += last * state_size;
    if (present != nullptr) std::fill_n(present, last * state_size, 0);

    for (int64_t head = 0; head < shape[0] * value_heads_; ++head) {
      std::fill_n(state.elements, size, 0);
      if (past != nullptr) std::copy_n(past + head * size, size, state.elements);
      for (int64_t step = 0; step < shape[1]; ++step) {
        const int64_t token = head / value_heads_ * shape[1] + step;
        const int64_t slot = token * value_heads_ + head % value_heads_;
        const float* key = keys + slot / heads_per_key * height;
        const float* value = values + slot * width;
        if (gates != nullptr)
          state.decay(gates + slot * gates_per_head, gates_per_head > 1 ? 1 : 0);
        if (rates != nullptr) {
          const float rate = rates[shares_rate ? token : slot];
          state.recall(key, correction);
          for (int64_t j = 0; j < width; ++j) correction[j] = rate * (value[j] - correction[j]);
          value = correction;
        }
        state.store(key, value);
        if (history != nullptr) std::copy_n(state.elements, size, history + slot * size);
        if (const int64_t age = shape[1] - 1 - step; present != nullptr && age > 0 && age <= last) {
          std::copy_n(state.elements, size, present + (last - age) * state_size + head * size);
        }
        for (int64_t reader = slot * readers; reader < (slot + 1) * readers; ++reader) {
          float* output = outputs + reader * width;
          state.recall(queries + reader / (output_heads_ / query_heads_) * height, output);
          for (int64_t j = 0; j < width; ++j) output[j] *= scale;
        }
      }
      if (present != nullptr) {
        std::copy_n(state.elements, size, present + last * state_size + head * size);
      }
    }
  }

 private:
  static constexpr size_t kPast = 3;
  static constexpr size_t kDecay = 4;
  static constexpr size_t kRate = 5;

  int64_t query_heads_;
  int64_t key_heads_;    ///< 0 for com.microsoft, where the width of the key tells.
  int64_t value_heads_;  ///< Each value head has its own state.
  int64_t output_heads_;
  float scale_;
  StateWindow window_;
};

const Registration kLinearAttentionOperators{
    {"LinearAttention", make<LinearAttention, false>},
    {"LinearAttention", make<LinearAttention, true>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
