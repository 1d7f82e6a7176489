// What the operators of ai.onnx.ml are made of. Most are composites.
#pragma once

#include "ops/composite.h"

namespace ferrule::ops {

constexpr std::string_view kMlDomain = "ai.onnx.ml";
constexpr int kNewestMlOpset = 5;

/// Numbered as in TreeEnsemble's attribute.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

/// How a two-class model's one score s becomes two.
enum class Pairing : uint8_t {
  None,
  Margin,       ///< -s and s.
  Probability,  ///< 1 - s and s.
};

/// The attribute post_transform.
Transform read_transform(const ir::Attributes& attributes);

/// Whichever of the lists `integers` and `strings` the node has, as a tensor. It must have one.
Tensor read_either_list(const ir::Attributes& attributes, std::string_view integers,
                        std::string_view strings);

/// Numbers of shape NxC, or of shape C as one row, as a matrix of `type`.
Variable* as_rows(Builder& add, Variable* x, DataType type = DataType::Float32);

/// A float32 constant of rank 1.
Variable* float_list(Builder& add, const std::vector<float>& list);

/// Scores of shape NxC after `transform`.
Variable* transformed(Builder& add, Variable* scores, Transform transform);

/// A classifier's outputs: the label of each row's first largest score, and the scores after
/// `transform`, in float32.
std::vector<Variable*> classified(Builder& add, Variable* scores, const Tensor& labels,
                                  Pairing pairing, Transform transform);

/// A composite that reads its node's attributes as it decomposes, since they may be very long.
template <std::vector<Variable*> (*kDecompose)(const ir::Attributes&, Builder&,
                                               const std::vector<Variable*>&)>
class MlComposite final : public Composite {
 public:
  explicit MlComposite(const Node& node) : attributes_(node.attributes) {}

  std::vector<Variable*> decompose(Builder& add,
                                   const std::vector<Variable*>& inputs) const override {
    return kDecompose(attributes_, add, inputs);
  }

 private:
  const ir::Attributes& attributes_;
};

template <auto kDecompose>
constexpr Definition ml_composite(std::string_view op_type) {
  return {op_type, make<MlComposite<kDecompose>>, kNoTraits, kMlDomain};
}

}  // namespace ferrule::ops
