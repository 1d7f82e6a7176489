#include "ops/fused/fused.h"

#include <algorithm>
#include <cmath>

#include "ops/attention/core.h"
#include "ops/composite.h"
#include "ops/fused/activation.h"
#include "ops/fused/channels_last.h"
#include "ops/math/matmul.h"

namespace ferrule::ops {
namespace {

class FusedLayer final : public Composite {
 public:
  FusedLayer(const Node& node, bool is_convolution)
      : is_convolution_(is_convolution),
        attributes_(node.attributes),
        activation_(read_activation(node.attributes)) {}

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    Variable* bias = inputs[kBiasInput];
    Variable* y = nullptr;
    if (is_convolution_ && attributes_.flag(ir::kChannelsLastMark)) {
      if (!inputs[1]->fact.shape) return {};
      const size_t rank = inputs[1]->fact.shape->size();
      Variable* x = add.transpose(inputs[0], channels_permutation(rank, /*to_last=*/false));
      y = add.transpose(add("Conv", {x, inputs[1], bias}, attributes_),
                        channels_permutation(rank, /*to_last=*/true));
    } else if (is_convolution_) {
      y = add("Conv", {inputs[0], inputs[1], bias}, attributes_);
    } else {
      y = add("MatMul", {inputs[0], attributes_.is_nonzero("transB") ? add("Transpose", {inputs[1]})
                                                                     : inputs[1]});
      if (bias != nullptr) y = add("Add", {y, bias});
    }
    if (inputs[kResidualInput] != nullptr && attributes_.flag(kAddsLastMark)) {
      return {add("Add", {apply_activation(add, activation_, y), inputs[kResidualInput]})};
    }
    if (inputs[kResidualInput] != nullptr) y = add("Add", {y, inputs[kResidualInput]});
    return {apply_activation(add, activation_, y)};
  }

 private:
  bool is_convolution_;
  ir::Attributes attributes_;
  Activation activation_;
};

class FusedAttention final : public Composite {
 public:
  explicit FusedAttention(const Node& node) : attributes_(node.attributes) {}

  // The decomposition's rule would give the same, but is most of the cost of a new input shape.
  void infer(Inference& rule) const override {
    rule.set_type(0, rule.common_type());
    Dims scores = matmul_shape(operand_shape(rule, 0), operand_shape(rule, 1));
    for (const size_t input : {kMaskInput, kFillInput}) {
      if (rule.has(input)) scores = broadcast(scores, rule.shape(input));
    }
    rule.set_shape(0, permuted_shape(matmul_shape(scores, operand_shape(rule, 2)), 3));
  }

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    const auto permuted = [&](Variable* x, size_t which) {
      return attention_operand(add, attributes_, x, which);
    };
    const DataType type = inputs[0]->fact.type;
    const AttentionScale scale(attributes_);
    Variable* queries = add("Mul", {permuted(inputs[0], 0), add.scalar(scale.of_queries, type)});
    Variable* scores = add("MatMul", {queries, permuted(inputs[1], 1)});
    scores = add("Mul", {scores, add.scalar(scale.of_scores, type)});
    if (Variable* fill = inputs[kFillInput]) {
      scores = add("Where", {add("Equal", {fill, add.scalar(HUGE_VAL, type)}), scores, fill});
    }
    Variable* mask = inputs[kMaskInput];
    if (mask != nullptr && attributes_.flag("hides")) {
      Variable* weights = add("Softmax", {masked_scores(add, scores, mask)});
      return {permuted(weigh_visible_values(add, weights, permuted(inputs[2], 2), mask), 3)};
    }
    if (mask != nullptr) scores = add("Add", {scores, mask});
    Variable* weights = add("Softmax", {scores});
    if (attributes_.flag("zero_nan")) {
      weights = add("Where", {add("IsNaN", {weights}), add.scalar(0, type), weights});
    }
    return {permuted(add("MatMul", {weights, permuted(inputs[2], 2)}), 3)};
  }

 private:
  Dims permuted_shape(const Dims& shape, size_t which) const {
    const std::vector<int64_t>& order = attributes_.integers(kAttentionPermutations.at(which));
    if (order.empty()) return shape;
    require(order.size() == shape.size(), "it cannot transpose a tensor of shape {}", shape);
    Dims permuted;
    for (const int64_t axis : order) permuted.push_back(shape[normalize_axis(axis, shape.size())]);
    return permuted;
  }

  Dims operand_shape(const Inference& rule, size_t which) const {
    Dims shape = rule.shape(which);
    if (const std::optional<TensorPart> part = attention_part(attributes_, which)) {
      const auto axis =
          shape.begin() + static_cast<int64_t>(normalize_axis(part->axis, shape.size()));
      const int64_t end = part->start + std::max<int64_t>(part->length, 1);
      require(!axis->is_constant() || (part->start >= 0 && end <= axis->value()),
              "it reads positions {} to {} of an axis of {}", part->start, end, *axis);
      *axis = part->length;
      if (part->drops_axis()) shape.erase(axis);
    }
    return permuted_shape(shape, which);
  }

  ir::Attributes attributes_;
};

const Registration kFusedOperators{
    {"Conv", make<FusedLayer, true>, kNoTraits, kFusedDomain},
    {"Linear", make<FusedLayer, false>, kNoTraits, kFusedDomain},
    {"Attention", make<FusedAttention>, kNoTraits, kFusedDomain},
};

}  // namespace

Variable* attention_operand(Builder& add, const ir::Attributes& attributes, Variable* x,
                            size_t which) {
  if (const auto part = which < 3 ? attention_part(attributes, which) : std::nullopt) {
    Variable* axes = add.integers({part->axis});
    x = add("Slice", {x, add.integers({part->start}),
                      add.integers({part->start + std::max<int64_t>(part->length, 1)}), axes});
    if (part->drops_axis()) x = add("Squeeze", {x, axes});
  }
  const std::vector<int64_t>& permutation = attributes.integers(kAttentionPermutations.at(which));
  return permutation.empty() ? x : add.transpose(x, permutation);
}

AttentionScale::AttentionScale(float scale) {
  of_queries = std::isnormal(scale) ? std::ldexp(1.0F, std::min(std::ilogb(scale), 0)) : 1;
  of_scores = scale / of_queries;
}

std::optional<TensorPart> attention_part(const ir::Attributes& attributes, size_t input) {
  const std::vector<int64_t>& numbers = attributes.integers(kAttentionParts.at(input));
  if (numbers.size() != 3) return std::nullopt;
  return TensorPart{numbers[0], numbers[1], numbers[2]};
}

}  // namespace ferrule::ops
