// Rewrites operators into equivalents that every back end has fast steps for.
#include <algorithm>

#include "passes/fuse/fuse.h"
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

/// Leaves a Gemm only what the GEMM steps do: transB, and an addend if B is constant.
Variables decompose_gemm(Node& node, Builder& add) {
  Variable* a = node.input(0);
  if (!node.domain.empty() || a->fact.type != DataType::Float32 || rank_of(a) != 2) return {};
  Variable* c = node.input(2);
  if (is_plain_gemm(node) && (c == nullptr || is_float_constant(node.input(1)))) return {};
  if (node.attributes.is_nonzero("transA")) a = add.transpose(a, {1, 0});
  const float beta = node.attributes.real("beta", 1);
  const auto times = [&](float factor, Variable* x) {
    return factor == 1 ? x : add("Mul", {x, add.scalar(factor, DataType::Float32)});
  };
  // The precision policy has not checked these weights, so the product stays in float32.
  Variable* product = add("Gemm", {a, node.input(1)},
                          marked_fp32_if(true, {{"transB", node.attributes.integer("transB", 0)}}));
  Variable* y = times(node.attributes.real("alpha", 1), product);
  // Add would let the addend broadcast the result to a larger shape, which Gemm does not allow.
  Variable* sum = c == nullptr ? y : add("Add", {y, times(beta, c)});
  if (!same_shape(sum, y)) return {};
  // With a beta of 0, C is not read, so it may hold NaN.
  return {beta == 0 ? y : sum};
}

}  // namespace

void add_gemm_decomposition(Rewriter& rewriter) { rewriter.add_for({"Gemm"}, decompose_gemm); }

void add_square_sums(Rewriter& rewriter) {
  rewriter.add_for({"ReduceL2", "ReduceSumSquare"}, decompose_square_sum);
}

void add_transposes_as_views(Rewriter& rewriter) {
  rewriter.add_for({"Transpose"}, transpose_as_view);
}

}  // namespace ferrule::passes
