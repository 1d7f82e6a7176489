#include <algorithm>
#include <numeric>

#include "base/data_type.h"
#include "graph/constant.h"
#include "ops/operator.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

/// Replaces a node's output by its first input. Declines where a graph output would need an
/// Identity to keep its name, since that is no simpler.
Variables bypass(const Node& node) {
  Variable* input = node.input(0);
  if (node.output()->is_output() && (input->producer() == nullptr || input->is_output())) return {};
  return {input};
}

/// Whether a list of sizes comes from constants and shapes, not from data that a run must check.
bool has_known_content(const Variable* sizes) {
  return sizes != nullptr && (sizes->fact.constant || sizes->fact.elements);
}

/// Whether a Slice or a Pad certainly leaves every axis as it is.
bool keeps_every_axis(const Node& node) {
  const Dims& shape = shape_of(node.input(0));
  if (rank_of(node.input(0)) < 0) return false;
  ops::Inference rule(node, ops::operand_facts(node));
  if (node.is("Pad")) {
    const ops::ResolvedPad pad = ops::resolve_pad(rule);
    const Dims none(shape.size(), 0);
    return same(pad.before, none) && same(pad.after, none);
  }
  const auto slices = ops::resolve_slice(rule);
  return slices && std::equal(slices->begin(), slices->end(), shape.begin(),
                              std::mem_fn(&ops::AxisSlice::is_whole));
}

Variables drop_idle_node(Node& node, Builder& /*add*/) {
  const Variable* x = node.input(0);
  if (!node.domain.empty() || x == nullptr || node.outputs().size() != 1) return {};
  const bool keeps_order = ops::has_trait(node, ops::kView) || node.is("Tile") ||
                           (node.is("Expand") && has_known_content(node.input(1)));
  const bool idle = node.is("Identity") || (keeps_order && same_shape(x, node.output())) ||
                    ((node.is("Slice") || node.is("Pad")) && keeps_every_axis(node)) ||
                    (node.is("Concat") && node.inputs().size() == 1) ||
                    (node.is("Cast") && x->fact.type == node.output()->fact.type &&
                     x->fact.type != DataType::Undefined &&
                     (bit_width(x->fact.type) >= 16 || !is_floating(x->fact.type)));
  return idle ? bypass(node) : Variables{};
}

/// Frees a reshape from the Shape arithmetic that feeds it, and from a view before it.
Variables simplify_reshape(Node& node, Builder& add) {
  if (!node.domain.empty() || rank_of(node.output()) < 0 || rank_of(node.input(0)) < 0) return {};
  Variable* x = node.input(0);
  const Node* before = x->producer();
  if (before != nullptr && ops::has_trait(*before, ops::kView) && rank_of(before->input(0)) >= 0) {
    Variable* source = before->input(0);
    if (const auto target = constant_target(shape_of(source), shape_of(node.output()))) {
      return {add.reshape(source, *target)};
    }
  }
  if (node.is("Reshape") && node.input(1) != nullptr && !node.input(1)->fact.constant) {
    if (const auto target = constant_target(shape_of(x), shape_of(node.output()))) {
      return {add.reshape(x, *target)};
    }
  }
  return {};
}

/// PyTorch's exporter swaps attention's last two axes by merging the others first, and splitting
/// them again afterwards. That is one transpose, which attention can then absorb.
Variables transpose_without_merging(Node& node, Builder& add) {
  if (!node.domain.empty() || node.input(0) == nullptr) return {};
  const Node* transpose = node.input(0)->producer();
  if (transpose == nullptr || !transpose->is("Transpose") ||
      sole_reader(node.input(0)) == nullptr ||
      permutation_of(*transpose) != std::vector<int64_t>{0, 2, 1}) {
    return {};
  }
  const Node* merge = transpose->input(0)->producer();
  if (merge == nullptr || !merge->is("Reshape") || rank_of(merge->input(0)) < 3) return {};
  Dims shape = shape_of(merge->input(0));
  const Dims& merged = shape_of(merge->output());
  const size_t rank = shape.size();
  if (merged.size() != 3 || !same(shape[rank - 2], merged[1]) || !same(shape.back(), merged[2])) {
    return {};
  }
  std::swap(shape[rank - 2], shape.back());
  if (!same(shape, shape_of(node.output()))) return {};
  std::vector<int64_t> permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[rank - 2], permutation.back());
  return {add.transpose(merge->input(0), permutation)};
}

Variables simplify_transpose(Node& node, Builder& add) {
  std::vector<int64_t> permutation = permutation_of(node);
  if (!node.is("Transpose") || permutation.empty()) return {};
  if (std::is_sorted(permutation.begin(), permutation.end())) return bypass(node);
  const Node* before = node.input(0)->producer();
  if (before == nullptr || !before->is("Transpose")) return {};
  const std::vector<int64_t> first = permutation_of(*before);
  if (first.size() != permutation.size()) return {};
  return {add.transpose(before->input(0), composed(first, permutation))};
}

/// The Where operator broadcasts its condition itself, so the Expand can go. That also frees the
/// other inputs from the Shape nodes that give the Expand its size.
Variables drop_expanded_condition(Node& node, Builder& add) {
  if (!node.is("Where") || node.input(0) == nullptr) return {};
  const Node* expand = node.input(0)->producer();
  if (expand == nullptr || !expand->is("Expand") || !has_known_content(expand->input(1))) return {};
  const Variables results = copy_with(add, node, {expand->input(0), node.input(1), node.input(2)});
  return same_shape(results[0], node.output()) ? results : Variables();
}

/// Gives rank 0 to a one-element constant operand, so that patterns have one case to match.
Variables make_scalar_operand(Node& node, Builder& add) {
  if (!node.domain.empty() || node.opset < 7) return {};
  Variables inputs = inputs_of(node);
  for (Variable*& operand : inputs) {
    const auto gives_the_rank = [&](Variable* const& other) {
      return &other != &operand && other != nullptr && rank_of(other) >= rank_of(operand);
    };
    if (operand == nullptr || !operand->fact.constant || operand->fact.constant->size() != 1 ||
        rank_of(operand) == 0 || std::none_of(inputs.begin(), inputs.end(), gives_the_rank)) {
      continue;
    }
    operand = add.constant(operand->fact.constant->tensor().reshaped({}));
    return copy_with(add, node, inputs);
  }
  return {};
}

}  // namespace

void add_cleanups(Rewriter& rewriter) {
  rewriter.add_for({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile",
                    "Concat", "Cast", "Slice", "Pad"},
                   drop_idle_node);
  rewriter.add_for({"Reshape", "Flatten", "Squeeze", "Unsqueeze"}, simplify_reshape);
  rewriter.add_for({"Reshape"}, transpose_without_merging);
  rewriter.add_for({"Where"}, drop_expanded_condition);
  rewriter.add_for({"Transpose"}, simplify_transpose);
  rewriter.add_for({"Add", "Sub", "Mul", "Div", "Pow", "Where"}, make_scalar_operand);

  const Pattern x;
  rewriter.add(x * 1.0 | x / 1.0 | Pattern::op("Pow", {x, 1.0}),
               [=](const Match& m, Builder&) { return m[x]; });
}

}  // namespace ferrule::passes
