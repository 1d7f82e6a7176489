#include "tools/sizes/stale_scales.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/convert.h"
#include "base/data_type.h"
#include "graph/constant.h"
#include "ops/operator.h"
#include "passes/queries.h"

namespace ferrule::tools {
namespace {

/// The relative error that rounding may have given a constant.
constexpr double kTolerance = 1e-5;
constexpr double kHalfTolerance = 4e-3;

bool is_one_of(const ir::Node& node, std::initializer_list<std::string_view> types) {
  return node.domain.empty() && std::ranges::count(types, node.op_type) > 0;
}

bool is_factor(const ir::Node& node) { return is_one_of(node, {"Mul", "Div", "Mod"}); }

/// Whether the node's constants are exempt from this check. They are either weights, axes or
/// exponents, or positions and sizes, which are checked against the axis that they act on.
bool has_other_use_for_constants(const ir::Node& at_old, const ir::Node& at_new) {
  constexpr std::string_view kFamilies[] = {
      "CenterCropPad", "Conv",     "CumSum", "Expand",
      "Gather",        "Gemm",     "MatMul", "NonMaxSuppression",
      "Pad",           "Pow",      "Reduce", "Reshape",
      "Scatter",       "Sequence", "Slice",  "Split",
      "Squeeze",       "Tile",     "TopK",   "Trilu",
      "Unsqueeze"};
  // A Resize scale is a true ratio if its input grows with the size. If the input was pooled to a
  // fixed size, the scale encodes the output size.
  if (is_one_of(at_old, {"Resize", "Upsample"})) {
    return ShapePair::of(at_old.input(0), at_new.input(0)).changes();
  }
  return std::ranges::any_of(kFamilies,
                             [&](auto name) { return at_old.op_type.starts_with(name); });
}

/// Whether this input is a number of time steps. An axis that is stepped along is not a batch.
bool counts_steps(const ir::Node& node, size_t input) {
  return (input == 0 && node.is("Loop")) ||
         (input == 1 && is_one_of(node, {"ReverseSequence", "DFT"})) ||
         (input == 4 && is_one_of(node, {"LSTM", "GRU", "RNN"}));
}

/// The distinct magnitudes in a small constant. Empty if there are so many that the constant was
/// probably learned, or if they are quantized values.
std::set<double> numbers_of(const ir::Variable* variable) {
  constexpr size_t kMostNumbers = 4;
  while (variable != nullptr && !variable->fact.constant && variable->producer() != nullptr &&
         (ops::has_trait(*variable->producer(), ops::kView) || variable->producer()->is("Cast"))) {
    variable = variable->producer()->input(0);
  }
  if (variable == nullptr) return {};
  const ir::Fact& fact = variable->fact;
  if (!fact.constant || fact.constant->size() > ir::Fact::kMostElements ||
      !(is_floating(fact.type) || is_integer(fact.type)) || bit_width(fact.type) <= 8) {
    return {};
  }
  std::set<double> numbers;
  for (int64_t i = 0; i < fact.constant->size(); ++i) {
    const auto number = element_as<double>(fact.constant->tensor(), i);
    if (std::isfinite(number)) numbers.insert(std::abs(number));
  }
  return numbers.size() <= kMostNumbers ? numbers : std::set<double>();
}

/// numbers_of() an input. Empty if they differ between the two sizes, since the graph then computes
/// them from the size.
std::set<double> fixed_numbers(const ir::Node& at_old, const ir::Node& at_new, size_t input) {
  const std::set<double> numbers = numbers_of(at_old.input(input));
  return numbers == numbers_of(at_new.input(input)) ? numbers : std::set<double>();
}

/// Clip's upper limit, which older opsets have as an attribute; 0 if it is not known.
double limit_of(const ir::Node& clip) {
  const std::set<double> numbers = numbers_of(clip.input(2));
  return numbers.empty() ? clip.attributes.real("max", 0) : *numbers.begin();
}

/// Whether the node is a CumSum along an axis that changes.
bool accumulates(const ir::Node& node, const ShapePair& shapes) {
  const auto axes = node.is("CumSum") ? passes::integers_of(node.input(1)) : std::nullopt;
  if (!axes || axes->size() != 1) return false;
  const int64_t rank = std::ssize(shapes.before);
  const int64_t axis = axes->front() + (axes->front() < 0 ? rank : 0);
  return axis >= 0 && axis < rank && shapes.changes(axis);
}

/// Adds the element count of each run of adjacent axes that includes a changing axis.
void add_counts(const ShapePair& shapes, std::set<int64_t>& counts) {
  for (size_t first = 0; first < shapes.before.size(); ++first) {
    for (size_t last = first + 1; last <= shapes.before.size(); ++last) {
      const ir::Dim count = ir::product(shapes.before, first, last);
      if (count.is_constant() && differs(count, ir::product(shapes.after, first, last))) {
        counts.insert(count.value());
      }
    }
  }
}

}  // namespace

void ScaleCheck::follow(const ir::Node& at_old, const ir::Node& at_new) {
  const ShapePair first = ShapePair::of(at_old.input(0), at_new.input(0));
  const ShapePair result = ShapePair::of(at_old.output(), at_new.output());
  note_usual_numbers(at_old, first);
  if (ops::has_trait(at_old, ops::kShapeOnly)) return;

  const bool is_layer = is_one_of(at_old, {"Conv", "MatMul", "Gemm", "Einsum"});
  const bool normalizes = at_old.is("Div") && fixed_numbers(at_old, at_new, 1).empty();
  std::set<int64_t> counts;
  bool has_axis = false;
  bool is_sum = false;
  for (size_t i = 0; i < at_old.operands().size(); ++i) {
    const ir::Variable* operand = at_old.operands()[i];
    const ShapePair shapes = ShapePair::of(operand, at_new.operands()[i]);
    std::set<int64_t>& own = counts_[operand];
    add_counts(shapes, own);
    // A layer that keeps the freed axis computes new features, so earlier counts no longer apply.
    if (!is_layer || !result.changes()) counts.insert(own.begin(), own.end());
    has_axis |= shapes.changes();
    is_sum |= sums_.contains(operand) && !is_layer && !normalizes;
  }
  const bool loses_axis = has_axis && passes::rank_of(at_old.output()) >= 0 && !result.changes();
  is_reduced_ |= loses_axis;
  is_sum |=
      loses_axis &&
      (is_layer || is_one_of(at_old, {"ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"}));
  const bool is_running_sum =
      accumulates(at_old, first) || (at_old.is("Cast") && sums_.contains(at_old.input(0)));
  for (const ir::Variable* output : at_old.outputs()) {
    if (output == nullptr) continue;
    counts_[output] = counts;
    if (is_running_sum || (is_sum && !result.changes())) sums_.insert(output);
  }
}

void ScaleCheck::note_usual_numbers(const ir::Node& node, const ShapePair& first) {
  // The constants of decomposed GELU and hard swish.
  if (is_one_of(node, {"Erf", "Tanh"})) usual_.insert({2, std::numbers::sqrt2});
  if (node.is("Clip") && limit_of(node) == 6) usual_.insert({3, 6});
  if (first.before.size() < 2 || !first.keeps(first.before.size() - 1)) return;
  // Embeddings are scaled by the square root of their width, and attention by that of its head
  // size. Some exporters split the attention scale between the queries and the keys.
  const double root = std::sqrt(static_cast<double>(first.before.back().value()));
  if (node.is("Gather") && node.input(0)->fact.constant) usual_.insert(root);
  if (is_one_of(node, {"MatMul", "Einsum"}) && node.input(1) != nullptr &&
      !node.input(1)->fact.constant) {
    usual_.insert({root, std::sqrt(root)});
  }
}

bool ScaleCheck::is_stale(const ir::Node& at_old, const ir::Node& at_new) const {
  if (at_old.is("Gemm")) {
    return sums_.contains(at_old.output()) && at_old.attributes.real("alpha", 1) != 1;
  }
  if (has_other_use_for_constants(at_old, at_new)) return false;
  if (at_old.is("Clip") && may_follow_size(at_old, at_old.attributes.real("max", 0), kTolerance)) {
    return true;
  }
  const auto old_size = static_cast<double>(change_.before);
  for (size_t i = 0; i < at_old.inputs().size(); ++i) {
    const std::set<double> numbers = fixed_numbers(at_old, at_new, i);
    for (const double number : numbers) {
      if (number == 0) continue;
      if (counts_steps(at_old, i) && (number == old_size || number == old_size - 1)) return true;
      // A mean's divisor may be anything, such as T - 2 for the tokens between two markers.
      if (is_factor(at_old) && numbers.size() == 1 && sums_.contains(at_old.input(1 - i)) &&
          (number != 1 || change_.before == 1)) {
        return true;
      }
      const DataType type = at_old.input(i)->fact.type;
      const bool is_half = is_floating(type) && bit_width(type) == 16;
      if (may_follow_size(at_old, number, is_half ? kHalfTolerance : kTolerance)) return true;
    }
  }
  return false;
}

bool ScaleCheck::may_follow_size(const ir::Node& node, double number, double tolerance) const {
  const auto is_number = [&](double other) {
    return std::abs(number / other - 1) < tolerance ||
           (is_factor(node) && std::abs(number * other - 1) < tolerance);
  };
  if (number == 0 || number == 1 || (change_.is_first_axis && !is_reduced_) ||
      std::ranges::any_of(usual_, is_number)) {
    return false;
  }
  // The end and the middle of an axis. On a short axis these are too common to mean anything.
  const auto is_coordinate = [&](int64_t count) {
    const auto n = static_cast<double>(count);
    return count >= 8 && std::ranges::any_of(std::array{n, n - 1, n / 2, (n - 1) / 2}, is_number);
  };
  const auto is_statistic = [&](int64_t count) {
    const auto n = static_cast<double>(count);
    const auto factors = {n + 1, n / (n - 1), n * n, std::sqrt(n), std::sqrt(n - 1)};
    return count > 1 && (is_number(n) || is_number(n - 1) || is_number(std::log(n)) ||
                         (is_factor(node) && std::ranges::any_of(factors, is_number)));
  };
  // The count times a small number of channels or heads. Small results are too common to mean
  // anything.
  const auto is_multiple = [&](int64_t count) {
    constexpr int kMostTimes = 8;
    constexpr double kLeastProduct = 12;
    for (int times = 2; times <= kMostTimes && count > 1 && is_factor(node); ++times) {
      const double product = static_cast<double>(count) * times;
      if (product >= kLeastProduct && is_number(product)) return true;
    }
    return false;
  };
  return std::ranges::any_of(node.operands(), [&](const ir::Variable* operand) {
    const auto counts = counts_.find(operand);
    if (counts == counts_.end() || counts->second.empty()) return false;
    // Boxes are scaled to the input's size, however many layers lie between.
    return is_coordinate(change_.before) || std::ranges::any_of(counts->second, is_coordinate) ||
           std::ranges::any_of(counts->second, is_statistic) ||
           std::ranges::any_of(counts->second, is_multiple);
  });
}

}  // namespace ferrule::tools
