#include "backends/gpu/lowering.h"

#include <algorithm>
#include <ranges>

#include "backends/gpu/placement.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"
#include "ops/fused/positions.h"
#include "passes/fuse/blocked_matmul.h"
#include "passes/fuse/duplicates.h"
#include "passes/fuse/fuse.h"
#include "passes/rewrites.h"
#include "passes/simplify/upcast.h"

namespace ferrule::gpu {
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

/// Whether a GEMM in 16 bits may round the sum of its result and `addend`. That is fine for a
/// residual, which comes from a GEMM or feeds a GEMM or a norm, but not for a mask or a box's
/// offset.
bool may_round_sum(const Node& gemm, const Variable& addend, const Variable& sum) {
  const auto takes_residual = [](const ir::Use& use) {
    return is_gemm(*use.node) || use.node->op_type.ends_with("Normalization");
  };
  if (passes::is_marked_fp32(gemm)) return true;
  const Node* maker = addend.producer();
  // The result of an fp32 layer may not fit in 16 bits.
  if (maker != nullptr && is_gemm(*maker)) return !passes::is_marked_fp32(*maker);
  return std::ranges::any_of(sum.uses(), takes_residual);
}

/// Takes the addend out of a fused GEMM where it must stay in float32.
Variables addend_in_float32(Node& node, Builder& add) {
  Variable* addend = node.input(ops::kResidualInput);
  if (node.domain != ops::kFusedDomain || addend == nullptr ||
      may_round_sum(node, *addend, *node.output())) {
    return {};
  }
  const Variables inputs{node.input(0), node.input(1), node.input(ops::kBiasInput)};
  Variable* gemm = passes::copy_with(add, node, inputs, ops::activation_attributes({}))[0];
  return {ops::apply_activation(add, ops::read_activation(node.attributes),
                                add("Add", {gemm, addend}))};
}

/// Fuses a residual that follows a layer's activation, as in the bottlenecks of YOLO's networks.
void add_last_residuals(Rewriter& rewriter, bool is_16_bit) {
  using passes::Pattern;
  const Pattern layer =
      (Pattern::op_starting("ferrule::Conv", {}) | Pattern::op_starting("ferrule::Linear", {}))
          .where([](const Variable& v) {
            return v.producer()->input(ops::kResidualInput) == nullptr;
          });
  const Pattern addend;
  rewriter.add(layer + addend, [=](const passes::Match& m, Builder& add) -> Variable* {
    const Node& node = m.node(layer);
    if (m[addend] == m[layer] || !passes::same_shape(m[addend], m[layer]) ||
        (is_16_bit && !may_round_sum(node, *m[addend], *m.root()))) {
      return nullptr;
    }
    const Variables inputs{node.input(0), node.input(1), node.input(ops::kBiasInput), m[addend]};
    return passes::copy_with(add, node, inputs, {{ops::kAddsLastMark, 1}})[0];
  });
}

/// Splits NonMaxSuppression or NonZero into two nodes. The size of the first one's result is known
/// before the run, so its step can be captured and replayed. The second needs only a count from the
/// device.
Variables as_positions(Node& node, Builder& add) {
  const bool is_non_zero = node.is("NonZero");
  Variable* searched = node.input(is_non_zero ? 0 : 1);
  if (!node.domain.empty() || node.input(0) == nullptr || searched == nullptr ||
      passes::rank_of(searched) < 1 || !is_device_type(searched->fact.type)) {
    return {};
  }
  Variables found = add.multi("ferrule::" + node.op_type,
                              {node.inputs().begin(), node.inputs().end()}, 2, node.attributes);
  found.push_back(add("Shape", {searched}));
  return {add(fmt::format("{}::{}", ops::kUnravelDomain, node.op_type), found)};
}

struct DevicePasses {
  DevicePasses(const Abilities& abilities, bool is_16_bit) {
    for (Rewriter* pass : {&decompose, &layout}) passes::add_folding(*pass);
    for (Rewriter* pass : {&decompose, &layout, &epilogues, &views}) passes::add_cleanups(*pass);
    passes::add_transposed_convolutions(decompose);
    passes::add_gemm_decomposition(decompose);
    passes::add_square_sums(decompose);
    if (abilities.finds_positions)
      decompose.add_for({"NonMaxSuppression", "NonZero"}, as_positions);
    passes::add_layout_propagation(layout);
    layout.add_for({"Conv"}, conv_with_channels_last);
    layout.add_for({"MaxPool", "AveragePool"}, pool_with_channels_last);
    passes::add_epilogues(epilogues);
    passes::add_attention_operands(epilogues);
    addends.add_for({"Conv", "Linear"}, addend_in_float32);
    if (abilities.adds_after_activation) add_last_residuals(residuals, is_16_bit);
    passes::add_transposes_as_views(views);
    passes::add_elementwise_fusion(elementwise, abilities.most_elementwise_inputs);
  }

  Rewriter decompose;
  Rewriter layout;
  Rewriter epilogues;
  Rewriter addends;
  Rewriter residuals;
  Rewriter views;
  Rewriter elementwise;
};

/// Whether the reader rounds this operand to 16 bits anyway, or only passes it on to a node that
/// does.
bool rounds(const ir::Use& use) {
  const Node& reader = *use.node;
  if (passes::is_marked_fp32(reader)) return false;
  if (reader.is("Attention", ops::kFusedDomain)) return use.operand < ops::kMaskInput;
  if (is_gemm(reader)) return true;
  const bool passes_on = only_moves(reader) || ops::has_trait(reader, ops::kView);
  return passes_on && (use.operand == 0 || reader.is("Concat")) &&
         reader.attributes.has(kHalfStorageMark);
}

/// Marks the nodes whose results every reader rounds to 16 bits. All other values stay in float32,
/// so that masks, squares and coordinates keep their range.
void mark_half_storage(ir::Graph& graph) {
  const auto loses_nothing = [](const ir::Use& use) {
    return rounds(use) || ops::has_trait(*use.node, ops::kShapeOnly);
  };
  const auto is_rounded = [&](const Variable* value) {
    return value == nullptr || (value->fact.type == DataType::Float32 && !value->is_output() &&
                                std::ranges::all_of(value->uses(), loses_nothing));
  };
  for (Node& node : std::views::reverse(graph.nodes())) {
    if ((has_device_step(node) || ops::has_trait(node, ops::kView)) &&
        !passes::is_marked_fp32(node) && std::ranges::all_of(node.outputs(), is_rounded)) {
      node.attributes.set(kHalfStorageMark, 1);
    }
  }
}

}  // namespace

void lower_graph(ir::Graph& graph, Precision precision, const Abilities& abilities) {
  const bool is_16_bit = float_type(precision) != DataType::Float32;
  const DevicePasses rewriters(abilities, is_16_bit);
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    if (abilities.reads_blocked_weights) passes::keep_blocked_weights(each);
    passes::upcast_halves(each);
    rewriters.decompose.sweep(each);
    passes::fuse(each);
    for (const Rewriter* pass : {&rewriters.layout, &rewriters.epilogues}) pass->sweep(each);
    if (is_16_bit) rewriters.addends.sweep(each);
    for (const Rewriter* pass : {&rewriters.residuals, &rewriters.views, &rewriters.elementwise})
      pass->sweep(each);
    passes::merge_duplicates(each);
    if (is_16_bit) mark_half_storage(each);
  });
}

}  // namespace ferrule::gpu
