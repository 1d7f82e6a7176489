// The families of rewrites.
#pragma once

#include "base/shapes.h"
#include "passes/rewriter.h"

namespace ferrule::passes {

/// Folds constants, decomposes composite operators, and replaces an If with a known condition by
/// its branch.
void add_folding(Rewriter& rewriter);
/// The same, but a node that `is_kept` is not folded.
void add_folding_but_for(Rewriter& rewriter, bool (*is_kept)(const Node&));
/// Writes attention operators as those of ops/attention/cached.h. Add it before folding, which
/// would decompose them.
void add_cache_operators(Rewriter& rewriter);
/// Folds constants and known branches only. A result that has to be computed is stored only if
/// `is_worth_storing` accepts its node.
void add_constant_folding(Rewriter& rewriter,
                          const std::function<bool(const Node&)>& is_worth_storing);
/// Drops nodes that do nothing, and merges chains of reshapes or transposes.
void add_cleanups(Rewriter& rewriter);
/// Folds batch norm, constant scales and biases, and zero padding into convolutions.
void add_weight_folding(Rewriter& rewriter);
/// Folds a space-to-depth that is written as slices into the convolution that reads it.
void add_phase_folding(Rewriter& rewriter);
/// Decomposes any other batch norm.
void add_batch_norm_decomposition(Rewriter& rewriter);
/// Merges neighbours that one standard operator can replace. This saves nodes, not time.
void add_merges(Rewriter& rewriter);
/// Recognises normalizations and activations that an exporter has decomposed.
void add_recognizers(Rewriter& rewriter);
/// Takes a zero imaginary part as positive in the phase of an STFT or DFT, as atan2 does.
void add_spectrum_phase(Rewriter& rewriter);
/// Fuses biases, scales, residuals and activations into the Conv or Linear before them.
void add_epilogues(Rewriter& rewriter);
/// Merges a convolution with a smaller one, or a batch norm, of the same input that is added to it.
/// It is for float32 alone: in 16 bits, a batch norm's scale would be rounded with the weights.
void add_parallel_convolutions(Rewriter& rewriter);
/// Fuses scaled dot-product attention, with the scales around it, into one operator.
void add_attention_fusion(Rewriter& rewriter);
/// Fuses the transposes, splits and slices that feed fused attention into it.
void add_attention_operands(Rewriter& rewriter);
/// Merges the Q, K and V projections that feed fused attention. Needs add_folding().
void add_projection_merging(Rewriter& rewriter);
/// Fuses connected elementwise operators of one shape into one operator, which has at most
/// `most_inputs` besides constant scalars.
void add_elementwise_fusion(Rewriter& rewriter, size_t most_inputs = SIZE_MAX);
/// Rewrites ConvTranspose as a convolution whose channels are then interleaved.
void add_transposed_convolutions(Rewriter& rewriter);
/// Splits the scales, the transpose of A and the addend of fed weights off a Gemm.
void add_gemm_decomposition(Rewriter& rewriter);
/// Decomposes ReduceL2 and ReduceSumSquare.
void add_square_sums(Rewriter& rewriter);
/// Rewrites transposes that move only axes of size 1 as reshapes.
void add_transposes_as_views(Rewriter& rewriter);
/// Moves transposes from NHWC (see to_channels_first) past the nodes that can work in either
/// layout, until they cancel with their inverses.
void add_layout_propagation(Rewriter& rewriter);

/// Transposes between NCHW and NHWC (channels-last), for any number of spatial axes.
Variable* to_channels_last(Builder& add, Variable* x);
Variable* to_channels_first(Builder& add, Variable* x);
/// The NHWC tensor that `x` was transposed from, or null.
Variable* nhwc_source(const Variable* x);
/// From batch x sizes x groups x phases x channels to batch x (sizes * strides) x `all_channels`.
Variable* interleave_phases(Builder& add, Variable* x, const Ints& strides, int64_t all_channels);
/// If `x` is transposed from an NHWC tensor, gives that tensor the name of `x` plus "~nhwc". It may
/// outlive `x`, and a profile can then be traced back to the model.
void name_nhwc_source(ir::Graph& graph, const Variable& x);
/// The same with "~fp32", if `x` is cast from a float32 tensor that upcasting made.
void name_fp32_source(ir::Graph& graph, const Variable& x);

}  // namespace ferrule::passes
