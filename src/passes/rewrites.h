// The families of rewrites.
#pragma once

#include "passes/rewriter.h"

namespace ferrule::passes {

/// Constants folded, composites spelled out, and an If with a known condition made its branch.
void add_folding(Rewriter& rewriter);
/// The same, but a node that `is_kept` is not folded.
void add_folding_but_for(Rewriter& rewriter, bool (*is_kept)(const Node&));
/// Constants and known branches alone. A result that has to be computed is stored only if
/// `is_worth_storing` its node.
void add_plain_folding(Rewriter& rewriter,
                       const std::function<bool(const Node&)>& is_worth_storing);
/// Nodes that do nothing dropped, and chains of reshapes or transposes merged.
void add_cleanups(Rewriter& rewriter);
/// Batch norm, constant scales and shifts, and zero padding folded into convolutions.
void add_weight_folding(Rewriter& rewriter);
/// Slices that stack the phases of a picture folded into the convolution that reads them.
void add_phase_folding(Rewriter& rewriter);
/// Any other batch norm spelled out.
void add_spelled_out_batch_norm(Rewriter& rewriter);
/// Neighbours that one standard operator can stand for merged. It saves nodes, rather than time.
void add_merges(Rewriter& rewriter);
/// Spelled-out norms and activations recognised.
void add_recognizers(Rewriter& rewriter);
/// Biases, scales, residuals and activations drawn into the fused products before them.
void add_epilogues(Rewriter& rewriter);
/// The core of attention, with the scales around it, made one fused operator.
void add_attention_fusion(Rewriter& rewriter);
/// The transposes, splits and slices that feed fused attention drawn into it.
void add_attention_operands(Rewriter& rewriter);
/// The three projections that feed fused attention merged. Needs add_folding().
void add_projection_merging(Rewriter& rewriter);
/// Connected elementwise operators of one shape made one fused operator.
void add_elementwise_fusion(Rewriter& rewriter);
/// ConvTranspose made a convolution whose channels are then interleaved.
void add_transposed_convolutions(Rewriter& rewriter);
/// ReduceL2 and ReduceSumSquare spelled out.
void add_square_sums(Rewriter& rewriter);
/// Transposes that move only axes of size 1 made reshapes.
void add_transposes_as_views(Rewriter& rewriter);
/// Transposes from channels-last (see to_channels_first) moved past the nodes that can work in
/// either layout, until they meet their inverses.
void add_layout_propagation(Rewriter& rewriter);

/// Transposes between batch x channels x spatial axes and batch x spatial axes x channels.
Variable* to_channels_last(Builder& add, Variable* x);
Variable* to_channels_first(Builder& add, Variable* x);
/// If `x` is transposed from a channels-last tensor, names that after it, since it may outlive `x`.
void name_channels_last_twin(ir::Graph& graph, const Variable& x);
/// The same if it is rounded from a float32 one that widening made.
void name_wide_twin(ir::Graph& graph, const Variable& x);

}  // namespace ferrule::passes
