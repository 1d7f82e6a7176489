#include "ops/ml/parts.h"

#include "base/tensors.h"

namespace ferrule::ops {

Transform read_transform(const ir::Attributes& attributes) {
  return static_cast<Transform>(attributes.choice(
      "post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Tensor read_either_list(const ir::Attributes& attributes, std::string_view integers,
                        std::string_view strings) {
  const std::vector<std::string>& texts = attributes.texts(strings);
  require(texts.empty() != attributes.integers(integers).empty(), "it needs either {} or {}",
          integers, strings);
  return texts.empty() ? int64_tensor(attributes.integers(integers))
                       : Tensor::from({std::ssize(texts)}, texts);
}

Variable* as_rows(Builder& add, Variable* x, DataType type) {
  require(is_floating(x->fact.type) || is_integer(x->fact.type), "it needs numbers, not {}",
          x->fact.type);
  if (x->fact.shape) {
    const Dims& shape = *x->fact.shape;
    require(shape.size() == 1 || shape.size() == 2,
            "its input must have a row for each sample, but is of shape {}", shape);
    if (shape.size() == 2) return add.cast(x, type);
  }
  return add.cast(add("Flatten", {x}, {{"axis", -1}}), type);
}

Variable* float_list(Builder& add, const std::vector<float>& list) {
  return add.constant(Tensor::from({std::ssize(list)}, list));
}

Variable* transformed(Builder& add, Variable* scores, Transform transform) {
  if (transform == Transform::None) return scores;
  return add("ferrule::Scores", {scores}, {{"transform", static_cast<int64_t>(transform)}});
}

std::vector<Variable*> classified(Builder& add, Variable* scores, const Tensor& labels,
                                  Pairing pairing, Transform transform) {
  const std::vector<Variable*> results = add.multi(
      "ferrule::Scores", {scores}, 2,
      {{"transform", static_cast<int64_t>(transform)}, {"pairing", static_cast<int64_t>(pairing)}});
  return {add("Gather", {add.constant(labels), results[1]}),
          add.cast(results[0], DataType::Float32)};
}

}  // namespace ferrule::ops
