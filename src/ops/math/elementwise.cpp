#include "ops/math/elementwise.h"

namespace ferrule::ops {

ElementwiseRule ElementwiseRule::of_two(const Node& node, Families families,
                                        symbolic::Formula on_sizes) {
  if (node.opset < 7 && node.attributes.flag("broadcast") && node.attributes.has("axis")) {
    return {families, 2, nullptr, node.attributes.integer("axis")};
  }
  return {families, 2, on_sizes};
}

void ElementwiseRule::infer(Inference& rule) const {
  if (input_count != kAnyNumber && rule.input_count() != input_count) {
    fail(ErrorKind::InvalidModel, "it takes {} input{}, but has {}", input_count,
         input_count == 1 ? "" : "s", rule.input_count());
  }
  const DataType type = require_family(rule.common_type(), families);
  rule.set_type(0, gives_bool ? DataType::Bool : type);
  rule.set_shape(0, output_shape(rule));
  symbolic::pass_on(rule, on_sizes);
}

Dims ElementwiseRule::output_shape(const Inference& rule) const {
  Dims shape = rule.shape(0);
  for (size_t input = 1; input < rule.input_count(); ++input) {
    Dims next = rule.shape(input);
    next.resize(aligned_rank(next.size(), shape.size()), 1);
    shape = ir::broadcast(shape, next);
  }
  return shape;
}

Shape ElementwiseRule::aligned_shape(const Call& call, size_t input) const {
  Shape shape = call.input(input).shape();
  shape.resize(aligned_rank(shape.size(), call.input(0).rank()), 1);
  return shape;
}

size_t ElementwiseRule::aligned_rank(size_t own, size_t other) const {
  if (per_channel && own == 1 && other > 1) return other - 1;
  if (!axis || own == 0 || other == 0) return own;
  const size_t rank = other - normalize_axis(*axis, other);
  require(own <= rank, "an input of rank {} cannot start at axis {} of one of rank {}", own, *axis,
          other);
  return rank;
}

}  // namespace ferrule::ops
