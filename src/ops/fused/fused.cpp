#include "ops/fused/fused.h"

#include "ops/composite.h"
#include "ops/fused/activation.h"

namespace ferrule::ops {
namespace {

class FusedProduct final : public Composite {
 public:
  FusedProduct(const Node& node, bool is_convolution)
      : is_convolution_(is_convolution),
        attributes_(node.attributes),
        activation_(read_activation(node.attributes)) {}

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    Variable* bias = inputs[kBiasInput];
    Variable* y = nullptr;
    if (is_convolution_) {
      y = add("Conv", {inputs[0], inputs[1], bias}, attributes_);
    } else {
      y = add("MatMul",
              {inputs[0], attributes_.flag("transB") ? add("Transpose", {inputs[1]}) : inputs[1]});
      if (bias != nullptr) y = add("Add", {y, bias});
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

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    const auto permuted = [&](Variable* x, size_t which) {
      const std::vector<int64_t>& permutation =
          attributes_.integers(kAttentionPermutations.at(which));
      return permutation.empty() ? x : add.transpose(x, permutation);
    };
    const DataType type = inputs[0]->fact.type;
    Variable* scores = add("MatMul", {permuted(inputs[0], 0), permuted(inputs[1], 1)});
    scores = add("Mul", {scores, add.scalar(attributes_.real("scale", 1), type)});
    if (inputs[kMaskInput] != nullptr) scores = add("Add", {scores, inputs[kMaskInput]});
    Variable* weights = add("Softmax", {scores});
    if (attributes_.flag("zero_nan")) {
      weights = add("Where", {add("IsNaN", {weights}), add.scalar(0, type), weights});
    }
    return {permuted(add("MatMul", {weights, permuted(inputs[2], 2)}), 3)};
  }

 private:
  ir::Attributes attributes_;
};

const Registration kFusedOperators{
    {"Conv", make<FusedProduct, true>, kNoTraits, kFusedDomain},
    {"Linear", make<FusedProduct, false>, kNoTraits, kFusedDomain},
    {"Attention", make<FusedAttention>, kNoTraits, kFusedDomain},
};

}  // namespace
}  // namespace ferrule::ops
