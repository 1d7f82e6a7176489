// TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier, as a Forest and what follows it.
#include <algorithm>

#include "base/convert.h"
#include "ops/ml/forest.h"
#include "ops/ml/parts.h"
#include "ops/ml/tree_attributes.h"

namespace ferrule::ops {
namespace {

/// The forest's results, plus `base` if there is any. Integer inputs are compared with float32
/// thresholds in float32, as they were in training.
Variable* older_scores(const ir::Attributes& attributes, GrowingForest forest,
                       const std::vector<double>& base, Variable* x, Builder& add) {
  require(base.empty() || std::ssize(base) == forest.targets, "it has {} base_values for {} scores",
          base.size(), forest.targets);
  const bool is_double = x->fact.type == DataType::Float64 ||
                         (is_integer(x->fact.type) && has_doubles(attributes, "nodes_values"));
  x = as_rows(add, x, is_double ? DataType::Float64 : DataType::Float32);
  Variable* y = add_forest(add, x, std::move(forest));
  if (std::ranges::all_of(base, [](double each) { return each == 0; })) return y;
  const Tensor offsets = Tensor::from({std::ssize(base)}, base);
  return add("Add", {y, add.constant(converted(offsets, y->fact.type))});
}

Variables tree_regressor(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  constexpr Aggregate kAggregates[] = {Aggregate::Sum, Aggregate::Average, Aggregate::Min,
                                       Aggregate::Max};
  GrowingForest forest = read_older_forest(attributes, "target", attributes.integer("n_targets"));
  forest.aggregate =
      kAggregates[attributes.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  Variable* scores = older_scores(attributes, std::move(forest),
                                  read_doubles(attributes, "base_values"), in[0], add);
  return {add.cast(transformed(add, scores, read_transform(attributes)), DataType::Float32)};
}

/// Converters give a two-class model only one score. It is usually filed under the first class,
/// although it is the second class's score. The specification does not cover this.
Pairing pairing_of(const GrowingForest& forest, Transform transform) {
  const std::vector<int32_t>& targets = forest.vote_targets;
  if (forest.targets != 2 || targets.empty() ||
      std::ranges::count(targets, targets[0]) != std::ssize(targets)) {
    return Pairing::None;
  }
  if (transform == Transform::None && std::ranges::min(forest.vote_weights) >= 0) {
    return Pairing::Probability;
  }
  return targets[0] == 0 || transform == Transform::Logistic ? Pairing::Margin : Pairing::None;
}

Variables tree_classifier(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  const Tensor labels = read_either_list(attributes, "classlabels_int64s", "classlabels_strings");
  const Transform transform = read_transform(attributes);
  GrowingForest forest = read_older_forest(attributes, "class", labels.size());
  std::vector<double> base = read_doubles(attributes, "base_values");
  const Pairing pairing = pairing_of(forest, transform);
  if (pairing != Pairing::None) {
    if (base.size() == 2) base = {base[forest.vote_targets[0]]};
    std::ranges::fill(forest.vote_targets, 0);
    forest.targets = 1;
  } else if (forest.targets == 2 && base.size() == 1) {
    base.push_back(0);
  }
  return classified(add, older_scores(attributes, std::move(forest), base, in[0], add), labels,
                    pairing, transform);
}

Variables tree_ensemble(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  const DataType type = in[0]->fact.type;
  require(is_floating(type), "it needs a floating-point type, not {}", type);
  GrowingForest forest = read_newer_forest(attributes);
  forest.aggregate = static_cast<Aggregate>(
      in_range(attributes.integer("aggregate_function", 1), 4, "aggregate_function"));
  forest.type = type == DataType::Float64 ? type : DataType::Float32;
  const auto transform = static_cast<Transform>(
      in_range(attributes.integer("post_transform", 0), 5, "post_transform"));
  Variable* x = as_rows(add, in[0], forest.type);
  return {add.cast(transformed(add, add_forest(add, x, std::move(forest)), transform), type)};
}

const Registration kTreeEnsembles{
    ml_composite<tree_regressor>("TreeEnsembleRegressor"),
    ml_composite<tree_classifier>("TreeEnsembleClassifier"),
    ml_composite<tree_ensemble>("TreeEnsemble"),
};

}  // namespace
}  // namespace ferrule::ops
