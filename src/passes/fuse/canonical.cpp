// Rewrites operators into equivalents that every back end has fast steps for.
#include <algorithm>

#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

/// A transpose that moves only axes of size 1 needs no copy.
Variables transpose_as_view(Node& node, Builder& add) {
  const ir::Dims& from = shape_of(node.input(0));
  std::vector<int64_t> moved = permutation_of(node);
  if (!node.is("Transpose") || moved.empty()) return {};
  std::erase_if(moved, [&](int64_t axis) { return from[axis].is(1); });
  const auto target = constant_target(from, shape_of(node.output()));
  if (!target || !std::is_sorted(moved.begin(), moved.end())) return {};
  return {add.reshape(node.input(0), *target)};
}

/// Sums of squares, from parts that have fast steps.
Variables decompose_square_sum(Node& node, Builder& add) {
  const auto axes = reduced_axes(node);
  Variable* x = node.input(0);
  if (!node.domain.empty() || !axes || axes->empty() || x->fact.type != DataType::Float32)
    return {};
  Variable* sum = add("ReduceSum", {add("Mul", {x, x}), add.integers(*axes)},
                      {{"keepdims", node.attributes.integer("keepdims", 1)}});
  return {node.is("ReduceL2") ? add("Sqrt", {sum}) : sum};
}

}  // namespace

void add_square_sums(Rewriter& rewriter) {
  rewriter.add_for({"ReduceL2", "ReduceSumSquare"}, decompose_square_sum);
}

void add_transposes_as_views(Rewriter& rewriter) {
  rewriter.add_for({"Transpose"}, transpose_as_view);
}

}  // namespace ferrule::passes
