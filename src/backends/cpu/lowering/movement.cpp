// Rewrites that spare a tensor a trip through memory.
#include <algorithm>
#include <map>

#include "backends/cpu/lowering/rewrites.h"
#include "ops/operator.h"

namespace ferrule::cpu {
namespace {

using passes::to_channels_first;
using passes::to_channels_last;

/// Sees the channels as a matrix of this many rows, and transposes it.
Variable* transpose_channels(Builder& add, Variable* x, int64_t rows, int64_t channels) {
  std::vector<int64_t> order(channels);
  for (int64_t i = 0; i < channels; ++i) order[i] = i % rows * (channels / rows) + i / rows;
  return add("Gather", {x, add.integers(order)}, {{"axis", -1}});
}

Variables depth_to_space(Node& node, Builder& add) {
  if (!node.domain.empty() || rank_of(node.input(0)) != 4 ||
      node.input(0)->fact.type != DataType::Float32) {
    return {};
  }
  const ir::Dim channels = shape_of(node.input(0))[1];
  const int64_t side = node.attributes.integer("blocksize");
  if (!channels.is_constant() || channels.value() == 0 || channels.value() > 65536) return {};
  const int64_t left = channels.value() / side / side;
  Variable* x = to_channels_last(add, node.input(0));
  if (left > 1 && node.attributes.text("mode", "DCR") == "CRD") {
    x = transpose_channels(add, x, left, channels.value());
  }
  Variable* blocks = add.reshape(x, {0, 0, 0, 1, side, side, left});
  return {to_channels_first(add, passes::interleave_phases(add, blocks, {side, side}, left))};
}

/// ShuffleNet's channel shuffle (Zhang et al., 2018), which is written as a transpose between two
/// reshapes.
Variables channel_shuffle(Node& node, Builder& add) {
  const Node* transpose = node.input(0) == nullptr ? nullptr : node.input(0)->producer();
  if (!node.domain.empty() || transpose == nullptr || !transpose->is("Transpose") ||
      passes::permutation_of(*transpose) != std::vector<int64_t>{0, 2, 1, 3, 4}) {
    return {};
  }
  const Node* reshape = transpose->input(0)->producer();
  if (reshape == nullptr || !reshape->is("Reshape") || rank_of(node.output()) != 4 ||
      !passes::same_shape(reshape->input(0), node.output())) {
    return {};
  }
  const ir::Dims& image = shape_of(node.output());
  const ir::Dims& groups = shape_of(transpose->input(0));
  Variable* x = passes::nhwc_source(reshape->input(0));
  if (x == nullptr || groups.size() != 5 || !same(groups[0], image[0]) ||
      !groups[1].is_constant() || !image[1].is_constant() || image[1].value() == 0 ||
      !same(groups[1] * groups[2], image[1])) {
    return {};
  }
  return {to_channels_first(add, transpose_channels(add, x, groups[1].value(), image[1].value()))};
}

Variables arg_max_of_channels(Node& node, Builder& add) {
  Variable* x = node.domain.empty() ? passes::nhwc_source(node.input(0)) : nullptr;
  if (x == nullptr || normalize_axis(node.attributes.integer("axis", 0), rank_of(x)) != 1)
    return {};
  Variable* y = passes::copy_with(add, node, {x}, {{"axis", rank_of(x) - 1}})[0];
  return {node.attributes.flag("keepdims", true) ? to_channels_first(add, y) : y};
}

/// An operator that broadcasts needs no Expand, as PyTorch's `normalize` has before its Div.
Variables drop_expand(Node& node, Builder& add) {
  for (size_t side = 0; side < 2 && node.domain.empty() && node.opset >= 7; ++side) {
    const Node* expand = node.input(side) == nullptr ? nullptr : node.input(side)->producer();
    if (expand == nullptr || !expand->is("Expand") || node.input(1 - side) == nullptr ||
        !expand->input(1)->fact.constant ||
        !passes::same_shape(node.input(1 - side), node.output())) {
      continue;
    }
    Variables inputs = passes::inputs_of(node);
    inputs[side] = expand->input(0);
    return passes::copy_with(add, node, inputs);
  }
  return {};
}

/// Exporters write `unfold` with a Gather of the only element of an axis, which moves nothing.
Variables drop_idle_gather(Node& node, Builder& add) {
  Variable* x = node.input(0);
  if (!node.domain.empty() || x == nullptr || node.input(1) == nullptr || rank_of(x) < 1) return {};
  const auto indices = passes::integers_of(node.input(1));
  const size_t axis = normalize_axis(node.attributes.integer("axis", 0), rank_of(x));
  if (!indices || indices->size() != 1 || ((*indices)[0] != 0 && (*indices)[0] != -1) ||
      !shape_of(x)[axis].is(1)) {
    return {};
  }
  const auto target = passes::constant_target(shape_of(x), shape_of(node.output()));
  return target ? Variables{add.reshape(x, *target)} : Variables();
}

/// Segmentation networks enlarge their NHWC result last. It is cheaper to transpose it first.
Variables transpose_before_resize(Node& node, Builder& add) {
  Variable* large = node.input(0);
  const Node* resize = large == nullptr ? nullptr : large->producer();
  if (!node.domain.empty() || resize == nullptr || !resize->is("Resize") ||
      passes::sole_reader(large) == nullptr || passes::nhwc_source(node.output()) == nullptr) {
    return {};
  }
  const ir::Dim before = ir::product(shape_of(resize->input(0)));
  const ir::Dim after = ir::product(shape_of(large));
  std::vector<int64_t> axes = resize->attributes.integers("axes");
  if (axes.empty() ||
      (before.is_constant() && after.is_constant() && after.value() / 4 < before.value())) {
    return {};
  }
  const std::vector<int64_t> order = passes::permutation_of(node);
  for (int64_t& axis : axes) {
    axis = std::ranges::find(order, normalize_axis(axis, order.size())) - order.begin();
  }
  Variables inputs = passes::inputs_of(*resize);
  inputs[0] = add.transpose(inputs[0], order);
  return passes::copy_with(add, *resize, inputs, {{"axes", axes}});
}

Variables absorb_transpose(Node& node, Builder& add) {
  Variable* b = node.input(1);
  const Node* transpose = b == nullptr ? nullptr : b->producer();
  if (!node.domain.empty() || transpose == nullptr || !transpose->is("Transpose") ||
      rank_of(b) < 2 || b->fact.type != DataType::Float32 || passes::sole_reader(b) == nullptr) {
    return {};
  }
  std::vector<int64_t> order = passes::permutation_of(*transpose);
  const auto rank = std::ssize(order);
  if (rank < 2 || order[rank - 2] != rank - 1) return {};
  // What is left of the transpose moves whole rows, which is faster.
  std::swap(order[rank - 2], order.back());
  Variable* rows = std::ranges::is_sorted(order) ? transpose->input(0)
                                                 : add.transpose(transpose->input(0), order);
  return {add("ferrule.cpu::TransposedMatMul", {node.input(0), rows})};
}

}  // namespace

void add_nhwc_movement(Rewriter& rewriter) {
  rewriter.add_for({"DepthToSpace"}, depth_to_space);
  rewriter.add_for({"Reshape"}, channel_shuffle);
  rewriter.add_for({"ArgMax"}, arg_max_of_channels);
}

void add_implicit_movement(Rewriter& rewriter) {
  rewriter.add_for({"Add", "Sub", "Mul", "Div"}, drop_expand);
  rewriter.add_for({"Gather"}, drop_idle_gather);
  rewriter.add_for({"Transpose"}, transpose_before_resize);
  rewriter.add_for({"MatMul"}, absorb_transpose);
}

void extend_earlier_concats(ir::Graph& graph) {
  std::map<std::pair<int64_t, Variables>, Variable*> earlier;
  Rewriter rewriter;
  rewriter.add_for({"Concat"}, [&](Node& node, Builder& add) {
    if (!node.domain.empty() || node.inputs().size() < 2) return Variables();
    const int64_t axis = node.attributes.integer("axis", 1);
    const Variables inputs = passes::inputs_of(node);
    const auto found = earlier.find({axis, Variables(inputs.begin(), inputs.end() - 1)});
    Variables result;
    if (found != earlier.end())
      result = passes::copy_with(add, node, {found->second, inputs.back()});
    earlier[{axis, inputs}] = result.empty() ? node.output() : result[0];
    return result;
  });
  rewriter.sweep(graph);
}

}  // namespace ferrule::cpu
