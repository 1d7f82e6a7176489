#include "ops/geometry.h"

#include <algorithm>

#include "ops/fused/fused.h"

namespace ferrule::ops {
namespace {

/// A part of a tensor, with its axes in the order `permutation`.
Matrices matrices_in(Shape stored, std::span<const int64_t> permutation,
                     const std::optional<TensorPart>& part = {}) {
  Matrices result;
  const auto push = [&](int64_t size, int64_t stride) {
    result.shape.push_back(size);
    result.strides.push_back(stride);
  };
  const Ints all_steps = strides_of(stored);
  Shape sizes;
  Ints steps;
  for (int64_t axis = 0; axis < std::ssize(stored); ++axis) {
    if (part && part->axis == axis) {
      result.start = part->start * all_steps[axis];
      if (part->drops_axis()) continue;
      stored[axis] = part->length;
    }
    sizes.push_back(stored[axis]);
    steps.push_back(stored[axis] == 1 ? 0 : all_steps[axis]);
  }
  for (size_t i = sizes.size(); i < 2; ++i) push(1, 0);
  for (size_t i = 0; i < sizes.size(); ++i) {
    const size_t axis = permutation.empty() ? i : permutation[i];
    push(sizes[axis], steps[axis]);
  }
  return result;
}

}  // namespace

std::optional<AxisSpan> reduced_span(Inference& rule) {
  const ir::Node& node = rule.node();
  const Shape shape = rule.fact(0).sizes();
  if (node.op_type.starts_with("Global")) {
    return AxisSpan{product(shape, 0, 2), product(shape, 2, shape.size()), 1};
  }
  const auto axes = rule.has(1) ? rule.integers(1) : node.attributes.integers("axes");
  if (!axes || (axes->empty() && node.attributes.flag("noop_with_empty_axes"))) return {};
  Ints reduced = filled(shape.size(), axes->empty() ? 1 : 0);
  for (const int64_t axis : *axes) reduced[normalize_axis(axis, shape.size())] = 1;
  AxisSpan span;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (reduced[axis] == 0) {
      (span.count == 1 ? span.outer : span.inner) *= shape[axis];
    } else if (span.inner == 1 || shape[axis] == 1) {
      span.count *= shape[axis];
    } else {
      return std::nullopt;
    }
  }
  return span;
}

AxisSpan softmax_span(const Inference& rule) {
  const Shape shape = rule.fact(0).sizes();
  const bool spans_to_end = rule.node().opset < 13;
  const size_t axis =
      normalize_axis(rule.node().attributes.integer("axis", spans_to_end ? 1 : -1), shape.size());
  const size_t end = spans_to_end ? shape.size() : axis + 1;
  return {product(shape, 0, axis), product(shape, axis, end), product(shape, end, shape.size())};
}

TiledView::TiledView(const Shape& from, const Shape& to) {
  const Ints dense = strides_of(from);
  const auto add_axis = [&](int64_t size, int64_t stride) {
    if (size == 1) return;
    shape.push_back(size);
    strides.push_back(stride);
  };
  for (size_t axis = 0; axis < from.size(); ++axis) {
    add_axis(to[axis] / from[axis], 0);
    add_axis(from[axis], dense[axis]);
  }
}

std::optional<int64_t> normalized_width(const Inference& rule) {
  const Shape shape = rule.fact(0).sizes();
  const size_t axis = normalize_axis(rule.node().attributes.integer("axis", -1), shape.size());
  const int64_t width = product(shape, axis, shape.size());
  if (rule.wants(1) || rule.wants(2) || rule.output(0).sizes() != shape) return std::nullopt;
  for (size_t input = 1; input < rule.input_count(); ++input) {
    if (!rule.has(input)) continue;
    const Shape parameter = rule.fact(input).sizes();
    const size_t trailing = std::min(parameter.size(), shape.size() - axis);
    if (rule.type(input) != rule.type(0) || element_count(parameter) != width ||
        product(parameter, parameter.size() - trailing, parameter.size()) != width) {
      return std::nullopt;
    }
  }
  return width;
}

Ints Matrices::batch_strides(size_t rank) const {
  Ints result = filled(rank + 2 - shape.size(), 0);
  for (size_t axis = 0; axis + 2 < shape.size(); ++axis) result.push_back(strides[axis]);
  return result;
}

std::optional<std::vector<Matrices>> attention_matrices(const Inference& rule) {
  const ir::Attributes& attributes = rule.node().attributes;
  const auto permutation = [&](size_t which) -> const std::vector<int64_t>& {
    return attributes.integers(kAttentionPermutations.at(which));
  };
  std::vector<Matrices> operands;
  for (size_t i = 0; i < 3; ++i) {
    if (rule.rank(i) < 2 || element_count(rule.fact(i).sizes()) == 0) return std::nullopt;
    operands.push_back(
        matrices_in(rule.fact(i).sizes(), permutation(i), attention_part(attributes, i)));
  }
  Ints inverse = filled(permutation(3).size(), 0);
  for (size_t i = 0; i < inverse.size(); ++i) inverse[permutation(3)[i]] = static_cast<int64_t>(i);
  operands.push_back(matrices_in(rule.output(0).sizes(), inverse));
  const int64_t keys = operands[1].columns();
  for (const size_t input : {kMaskInput, kFillInput}) {
    operands.push_back(matrices_in(rule.has(input) ? rule.fact(input).sizes() : Shape{keys}, {}));
    if (operands.back().columns() != keys) return std::nullopt;
  }
  if (operands[3].rows() != operands[0].rows() || operands[2].rows() != keys) return std::nullopt;
  return operands;
}

}  // namespace ferrule::ops
