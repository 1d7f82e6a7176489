#include <algorithm>
#include <ranges>

#include "backends/cuda/gpu.h"
#include "backends/cuda/steps/selection.h"
#include "backends/cuda/steps/steps.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"
#include "passes/fuse/duplicates.h"
#include "passes/fuse/fuse.h"
#include "passes/rewrites.h"
#include "passes/simplify/widen.h"

namespace ferrule::cuda {
namespace {

using passes::Builder;
using passes::Node;
using passes::Rewriter;
using passes::to_channels_first;
using passes::to_channels_last;
using passes::Variable;
using passes::Variables;

bool is_line_or_plane(const Variable* x) {
  return x->fact.type == DataType::Float32 && (passes::rank_of(x) == 3 || passes::rank_of(x) == 4);
}

Variables conv_with_channels_last(Node& node, Builder& add) {
  if (node.domain != ops::kFusedDomain || node.attributes.flag(ir::kChannelsLastMark) ||
      !is_line_or_plane(node.input(0))) {
    return {};
  }
  Variable* residual = node.input(ops::kResidualInput);
  const Variables inputs{to_channels_last(add, node.input(0)), node.input(1),
                         node.input(ops::kBiasInput),
                         residual == nullptr ? nullptr : to_channels_last(add, residual)};
  return {to_channels_first(add,
                            passes::copy_with(add, node, inputs, {{ir::kChannelsLastMark, 1}})[0])};
}

Variables pool_with_channels_last(Node& node, Builder& add) {
  if (!node.domain.empty() || !is_line_or_plane(node.input(0)) || node.output(1) != nullptr)
    return {};
  return {to_channels_first(add, add("ferrule::" + node.op_type,
                                     {to_channels_last(add, node.input(0))}, node.attributes))};
}

/// A library rounds what it adds to a product. That suits a residual, which comes from a product or
/// goes on to one or to a norm, but not a mask or a box's offset.
Variables addend_in_float32(Node& node, Builder& add) {
  Variable* addend = node.input(ops::kResidualInput);
  const auto takes_residual = [](const ir::Use& use) {
    return is_product(*use.node) || use.node->op_type.ends_with("Normalization");
  };
  if (node.domain != ops::kFusedDomain || addend == nullptr || passes::is_marked_wide(node))
    return {};
  const Node* maker = addend->producer();
  const bool is_from_product = maker != nullptr && is_product(*maker);
  // What a wide layer makes may not fit in 16 bits.
  if (is_from_product ? !passes::is_marked_wide(*maker)
                      : std::ranges::any_of(node.output()->uses(), takes_residual)) {
    return {};
  }
  const Variables inputs{node.input(0), node.input(1), node.input(ops::kBiasInput)};
  Variable* product = passes::copy_with(add, node, inputs, ops::activation_attributes({}))[0];
  return {ops::apply_activation(add, ops::read_activation(node.attributes),
                                add("Add", {product, addend}))};
}

struct DeviceStages {
  DeviceStages() {
    for (Rewriter* stage : {&spell_out, &layout}) passes::add_folding(*stage);
    for (Rewriter* stage : {&spell_out, &layout, &epilogues, &views}) passes::add_cleanups(*stage);
    passes::add_transposed_convolutions(spell_out);
    passes::add_square_sums(spell_out);
    add_selections(spell_out);
    passes::add_layout_propagation(layout);
    layout.add_for({"Conv"}, conv_with_channels_last);
    layout.add_for({"MaxPool", "AveragePool"}, pool_with_channels_last);
    passes::add_epilogues(epilogues);
    passes::add_attention_operands(epilogues);
    addends.add_for({"Conv", "Linear"}, addend_in_float32);
    passes::add_transposes_as_views(views);
    passes::add_elementwise_fusion(elementwise);
  }

  Rewriter spell_out;
  Rewriter layout;
  Rewriter epilogues;
  Rewriter addends;
  Rewriter views;
  Rewriter elementwise;
};

/// Whether a reader would round this operand to 16 bits anyway, or only passes it to one that
/// would.
bool rounds(const ir::Use& use) {
  const Node& reader = *use.node;
  if (passes::is_marked_wide(reader)) return false;
  if (reader.is("Attention", ops::kFusedDomain)) return use.operand < ops::kMaskInput;
  if (is_product(reader)) return true;
  const bool passes_on = only_moves(reader) || ops::has_trait(reader, ops::kView);
  return passes_on && (use.operand == 0 || reader.is("Concat")) &&
         reader.attributes.has(kNarrowMark);
}

/// Every other value stays in float32, where masks, squares and coordinates keep their range.
void mark_narrow_values(ir::Graph& graph) {
  const auto loses_nothing = [](const ir::Use& use) {
    return rounds(use) || ops::has_trait(*use.node, ops::kShapeOnly);
  };
  const auto is_rounded = [&](const Variable* value) {
    return value == nullptr || (value->fact.type == DataType::Float32 && !value->is_output() &&
                                std::ranges::all_of(value->uses(), loses_nothing));
  };
  for (Node& node : std::views::reverse(graph.nodes())) {
    if ((has_device_step(node) || ops::has_trait(node, ops::kView)) &&
        !passes::is_marked_wide(node) && std::ranges::all_of(node.outputs(), is_rounded)) {
      node.attributes.set(kNarrowMark, 1);
    }
  }
}

}  // namespace

void lower_graph(ir::Graph& graph, Precision precision) {
  static const DeviceStages stages;
  const bool is_narrow = float_type(precision) != DataType::Float32;
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    passes::widen_halves(each);
    stages.spell_out.sweep(each);
    passes::fuse(each);
    for (const Rewriter* stage : {&stages.layout, &stages.epilogues}) stage->sweep(each);
    if (is_narrow) stages.addends.sweep(each);
    for (const Rewriter* stage : {&stages.views, &stages.elementwise}) stage->sweep(each);
    passes::merge_duplicates(each);
    if (is_narrow) mark_narrow_values(each);
  });
}

}  // namespace ferrule::cuda
