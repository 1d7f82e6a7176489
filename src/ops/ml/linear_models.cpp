// Linear models and support vector machines.
#include <algorithm>

#include "ops/ml/parts.h"

namespace ferrule::ops {
namespace {

/// The attribute `name` as a matrix of so many rows, each as wide as those of `x`.
Variable* weight_rows(const ir::Attributes& attributes, std::string_view name, int64_t rows,
                      const Variable* x, Builder& add) {
  const std::vector<float>& list = attributes.reals(name);
  require(rows > 0 && !list.empty() && std::ssize(list) % rows == 0,
          "its {} {} do not make {} rows", list.size(), name, rows);
  const int64_t width = std::ssize(list) / rows;
  if (x->fact.shape) {
    require(!differs(x->fact.shape->back(), width), "it takes {} features, but its input has {}",
            width, x->fact.shape->back());
  }
  return add.constant(Tensor::from({rows, width}, list));
}

Variable* dot_products(Builder& add, Variable* x, Variable* rows) {
  return add("MatMul", {x, add("Transpose", {rows})});
}

/// Adds the attribute `name`, which has one number, one for each of `count` scores, or none.
Variable* with_offsets(const ir::Attributes& attributes, std::string_view name, int64_t count,
                       Variable* scores, Builder& add) {
  const std::vector<float>& offsets = attributes.reals(name);
  require(offsets.size() <= 1 || std::ssize(offsets) == count,
          "its {} has {} numbers for {} scores", name, offsets.size(), count);
  return offsets.empty() ? scores : add("Add", {scores, float_list(add, offsets)});
}

Variable* linear_scores(const ir::Attributes& attributes, std::string_view offsets, int64_t count,
                        Variable* input, Builder& add) {
  Variable* x = as_rows(add, input);
  Variable* weights = weight_rows(attributes, "coefficients", count, x, add);
  return with_offsets(attributes, offsets, count, dot_products(add, x, weights), add);
}

Variables linear_regressor(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  const int64_t targets = attributes.integer("targets", 1);
  return {transformed(add, linear_scores(attributes, "intercepts", targets, in[0], add),
                      read_transform(attributes))};
}

Variables linear_classifier(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  const Tensor labels = read_either_list(attributes, "classlabels_ints", "classlabels_strings");
  const size_t intercepts = attributes.reals("intercepts").size();
  bool pairs = labels.size() == 2 && intercepts == 1;
  if (labels.size() == 2 && intercepts == 0) {
    // Only the input's width tells one row of coefficients from two.
    const Dim width = as_rows(add, in[0])->fact.shape.value_or(Dims(2)).back();
    if (!width.is_constant()) return {};
    pairs = width.is(std::ssize(attributes.reals("coefficients")));
  }
  Variable* scores = linear_scores(attributes, "intercepts", pairs ? 1 : labels.size(), in[0], add);
  return classified(add, scores, labels, pairs ? Pairing::Margin : Pairing::None,
                    read_transform(attributes));
}

/// The kernel function of each sample with each of `count` support vectors.
Variable* kernel_values(const ir::Attributes& attributes, int64_t count, Variable* input,
                        Builder& add) {
  enum Kernel : uint8_t { Linear, Polynomial, Radial, Sigmoid };
  const size_t kernel = attributes.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  const std::vector<float>& parameters = attributes.reals("kernel_params");
  require(kernel == Linear || parameters.size() == 3,
          "its kernel_params must be gamma, coef0 and the degree");
  const auto number = [&](double value) { return add.scalar(value, DataType::Float32); };
  Variable* x = as_rows(add, input);
  Variable* vectors = weight_rows(attributes, "support_vectors", count, x, add);
  if (kernel == Radial) {
    Variable* squares = add("com.microsoft::CDist", {x, vectors});
    return add("Exp", {add("Mul", {squares, number(-parameters[0])})});
  }
  Variable* y = dot_products(add, x, vectors);
  if (kernel == Linear) return y;
  y = add("Add", {add("Mul", {y, number(parameters[0])}), number(parameters[1])});
  if (kernel == Sigmoid) return add("Tanh", {y});
  if (parameters[2] == 3) return add("Mul", {add("Mul", {y, y}), y});
  return add("Pow", {y, number(parameters[2])});
}

Variables svm_regressor(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  const int64_t count = attributes.integer("n_supports", 0);
  Variable* y = linear_scores(
      attributes, "rho", 1, count == 0 ? in[0] : kernel_values(attributes, count, in[0], add), add);
  if (attributes.flag("one_class")) {
    const auto number = [&](double value) { return add.scalar(value, DataType::Float32); };
    y = add("Where", {add("Greater", {y, number(0)}), number(1), number(-1)});
  }
  return {transformed(add, y, read_transform(attributes))};
}

/// The coefficients as a matrix with a column for each pair of classes and a row for each support
/// vector. The file stores one row fewer than there are classes, because no vector needs a
/// coefficient against its own class.
Tensor pair_coefficients(const std::vector<float>& given, const std::vector<int64_t>& counts,
                         int64_t vectors) {
  const int64_t classes = std::ssize(counts);
  require(std::ssize(given) == (classes - 1) * vectors,
          "it has {} coefficients for {} classes and {} support vectors", given.size(), classes,
          vectors);
  const int64_t pairs = classes * (classes - 1) / 2;
  Tensor dense(DataType::Float32, {vectors, pairs});
  int64_t vector = 0;
  for (int64_t own = 0; own < classes; ++own) {
    for (const int64_t end = vector + counts[own]; vector < end; ++vector) {
      for (int64_t row = 0; row < classes - 1; ++row) {
        const int64_t first = std::min(own, row);
        const int64_t second = std::max(own, row + 1);
        const int64_t pair = first * (2 * classes - first - 1) / 2 + second - first - 1;
        dense.data<float>()[vector * pairs + pair] = given[row * vectors + vector];
      }
    }
  }
  return dense;
}

Variables svm_classifier(const ir::Attributes& attributes, Builder& add, const Variables& in) {
  const Tensor labels = read_either_list(attributes, "classlabels_ints", "classlabels_strings");
  const Transform transform = read_transform(attributes);
  const std::vector<int64_t>& counts = attributes.integers("vectors_per_class");
  int64_t vectors = 0;
  for (const int64_t count : counts) {
    require(count >= 0 && count <= INT32_MAX, "its vectors_per_class holds {}", count);
    vectors += count;
  }
  const int64_t classes = labels.size();
  if (vectors == 0) {
    return classified(add, linear_scores(attributes, "rho", classes, in[0], add), labels,
                      Pairing::None, transform);
  }
  require(classes > 1 && std::ssize(counts) == classes,
          "it has {} labels, but support vectors for {} classes", classes, counts.size());
  const Tensor weights = pair_coefficients(attributes.reals("coefficients"), counts, vectors);
  Variable* margins =
      add("MatMul", {kernel_values(attributes, vectors, in[0], add), add.constant(weights)});
  margins = with_offsets(attributes, "rho", weights.shape()[1], margins, add);

  const bool has_odds = !attributes.reals("prob_a").empty();
  const Variables decided = add.multi("ferrule::OneVersusOne", {margins}, has_odds ? 2 : 1,
                                      {{"classes", classes},
                                       {"prob_a", attributes.reals("prob_a")},
                                       {"prob_b", attributes.reals("prob_b")}});
  Variable* label = add("Gather", {add.constant(labels), decided[0]});
  if (has_odds || classes > 2) {
    return {label, transformed(add, has_odds ? decided[1] : margins, transform)};
  }
  return {label, classified(add, margins, labels, Pairing::Margin, transform)[1]};
}

const Registration kLinearModels{
    ml_composite<linear_regressor>("LinearRegressor"),
    ml_composite<linear_classifier>("LinearClassifier"),
    ml_composite<svm_regressor>("SVMRegressor"),
    ml_composite<svm_classifier>("SVMClassifier"),
};

}  // namespace
}  // namespace ferrule::ops
