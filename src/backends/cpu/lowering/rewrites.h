// The CPU's own families of rewrites, in the order in which lowering runs them.
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "passes/rewrites.h"

namespace ferrule::cpu {

using passes::Builder;
using passes::Node;
using passes::rank_of;
using passes::Rewriter;
using passes::shape_of;
using passes::Variable;
using passes::Variables;

/// Makes convolutions, pools and normalizations of images NHWC (channels-last), between transposes.
void add_nhwc_operators(Rewriter& rewriter);

/// Keeps images NHWC through DepthToSpace, channel shuffles and ArgMax.
void add_nhwc_movement(Rewriter& rewriter);

/// Rewrites rare reductions and activations into common operators.
void add_decompositions(Rewriter& rewriter);

/// Rewrites DeformConv as sampling and a Conv, and a Conv of very few filters as one of more and a
/// sum. Needs passes::add_folding().
void add_unusual_convolutions(Rewriter& rewriter);

/// Makes a convolution whose weights are not constant NHWC, and packs its weights in each run.
void add_fed_convolutions(Rewriter& rewriter, const Kernels& kernels);

/// Drops the expansions and transposes that their readers can do for nothing.
void add_implicit_movement(Rewriter& rewriter);

/// Rewrites Concat(a, b, c) as Concat(ab, c) if Concat(a, b) comes before it, as in DenseNet. Each
/// can then lie inside the next.
void extend_earlier_concats(ir::Graph& graph);

/// Fuses the transpose of a picture into the convolution that reads it.
void add_stems(Rewriter& rewriter, const Kernels& kernels);

/// Fuses a norm into the packing of the paired GEMM that reads it.
void add_prologues(Rewriter& rewriter);

/// Rewrites QuantizeLinear and DequantizeLinear into ferrule.cpu::Quantize and Dequantize.
void add_uint8_operators(Rewriter& rewriter);

/// Fuses Quantize, Dequantize, residuals and activations into low-precision GEMMs.
void add_low_precision_fusion(Rewriter& rewriter);

/// Carries NaN past the uint8 tensors of quantizers that are marked to keep it; see nan_masks.h. It
/// is a pass of its own, after those fusions.
void add_nan_masks(ir::Graph& graph);

/// Fuses packed convolutions with the gate of squeeze-and-excitation, and into inverted residual
/// blocks.
void add_block_fusion(Rewriter& rewriter);

/// A packed convolution's attribute with the usual shapes of its input and output, one after the
/// other. It is missing where they are not known.
constexpr std::string_view kUsualShapes = "usual_shapes";

}  // namespace ferrule::cpu
