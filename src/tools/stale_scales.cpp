#include "tools/stale_scales.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/convert.h"
#include "base/data_type.h"
#include "graph/constant.h"
#include "ops/operator.h"
#include "passes/queries.h"

namespace ferrule::tools {
namespace {

bool is_one_of(const ir::Node& node, std::initializer_list<std::string_view> types) {
  return node.domain.empty() && std::ranges::count(types, node.op_type) > 0;
}

/// The value of a constant of one element, of any rank.
std::optional<double> number_of(const ir::Variable* variable) {
  if (variable == nullptr) return std::nullopt;
  const ir::Fact& fact = variable->fact;
  if (!fact.constant || fact.constant->size() != 1 ||
      !(is_floating(fact.type) || is_integer(fact.type))) {
    return std::nullopt;
  }
  return element_as<double>(fact.constant->tensor());
}

/// That of an input, unless it differs at the two sizes, and so is computed from the size.
std::optional<double> fixed_number(const ir::Node& at_old, const ir::Node& at_new, size_t input) {
  const std::optional<double> number = number_of(at_old.input(input));
  return number == number_of(at_new.input(input)) ? number : std::nullopt;
}

/// Adds the number of items in each run of adjacent axes that holds one that changes.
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
  const bool normalizes = at_old.is("Div") && !fixed_number(at_old, at_new, 1);
  std::set<int64_t> counts;
  bool has_axis = false;
  bool is_sum = false;
  for (size_t i = 0; i < at_old.operands().size(); ++i) {
    const ir::Variable* operand = at_old.operands()[i];
    const ShapePair shapes = ShapePair::of(operand, at_new.operands()[i]);
    std::set<int64_t>& own = counts_[operand];
    add_counts(shapes, own);
    // A layer that keeps the axis makes new features, which owe nothing to earlier sizes.
    if (!is_layer || !result.changes()) counts.insert(own.begin(), own.end());
    has_axis |= shapes.changes();
    is_sum |= sums_.contains(operand) && !is_layer && !normalizes;
  }
  const bool loses_axis = has_axis && passes::rank_of(at_old.output()) >= 0 && !result.changes();
  is_reduced_ |= loses_axis;
  is_sum |=
      loses_axis &&
      (is_layer || is_one_of(at_old, {"ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"}));
  for (const ir::Variable* output : at_old.outputs()) {
    if (output == nullptr) continue;
    counts_[output] = counts;
    if (is_sum && !result.changes()) sums_.insert(output);
  }
}

void ScaleCheck::note_usual_numbers(const ir::Node& node, const ShapePair& first) {
  // GELU and hard swish, where they are spelled out.
  if (is_one_of(node, {"Erf", "Tanh"})) usual_.insert({2, std::numbers::sqrt2});
  if (node.is("Clip") && number_of(node.input(2)) == 6) usual_.insert({3, 6});
  if (first.before.size() < 2 || !first.keeps(first.before.size() - 1)) return;
  // An embedding is scaled by the root of its width, and attention by that of its head size, which
  // some exporters share between the queries and the keys.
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
  const bool is_factor = is_one_of(at_old, {"Mul", "Div", "Mod"});
  if (!is_factor && !is_one_of(at_old, {"Add", "Sub"})) return false;
  for (const size_t i : {0, 1}) {
    const std::optional<double> number = fixed_number(at_old, at_new, i);
    if (!number) continue;
    const double tolerance = bit_width(at_old.input(i)->fact.type) == 16 ? 4e-3 : 1e-5;
    return may_follow_size(at_old.input(1 - i), std::abs(*number), is_factor, tolerance);
  }
  return false;
}

bool ScaleCheck::may_follow_size(const ir::Variable* operand, double number, bool is_factor,
                                 double tolerance) const {
  if (number == 0) return false;
  // A mean's divisor may be anything, such as T - 2 for the tokens between two markers.
  if (is_factor && sums_.contains(operand)) return number != 1 || change_.before == 1;
  const auto is_number = [&](double other) {
    return std::abs(number / other - 1) < tolerance ||
           (is_factor && std::abs(number * other - 1) < tolerance);
  };
  const auto counts = counts_.find(operand);
  if (number == 1 || counts == counts_.end() || (change_.is_first_axis && !is_reduced_) ||
      std::ranges::any_of(usual_, is_number)) {
    return false;
  }
  return std::ranges::any_of(counts->second, [&](int64_t count) {
    const auto n = static_cast<double>(count);
    const auto factors = {n - 1, n + 1, n / (n - 1), n * n, std::sqrt(n), std::sqrt(n - 1)};
    return count > 1 && (is_number(n) || is_number(std::log(n)) ||
                         (is_factor && std::ranges::any_of(factors, is_number)));
  });
}

}  // namespace ferrule::tools
