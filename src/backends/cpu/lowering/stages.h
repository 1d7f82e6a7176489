// The CPU's own families of rewrites, in the order in which lowering runs them.
#pragma once

#include "passes/rewrites.h"

namespace ferrule::cpu {

using passes::Builder;
using passes::Node;
using passes::rank_of;
using passes::Rewriter;
using passes::shape_of;
using passes::Variable;
using passes::Variables;

/// Convolutions, pools and norms of images put in channels-last forms, between transposes.
void add_channels_last_forms(Rewriter& rewriter);

/// Quantised layers made float32 ones between ferrule.cpu::Dequantize and Quantize.
void add_code_forms(Rewriter& rewriter);

/// Those two, residuals and activations drawn into narrow products.
void add_narrow_fusion(Rewriter& rewriter);

/// Carries NaN past the uint8 tensors of quantizers that are marked to keep it; see nan_masks.h. It
/// is a pass of its own, after those fusions.
void add_nan_masks(ir::Graph& graph);

/// Packed convolutions joined: with the gate of squeeze-and-excite, and into blocks.
void add_block_fusion(Rewriter& rewriter);

/// A packed convolution's attribute with the usual shapes of its input and output, one after the
/// other. It is missing where they are not known.
constexpr std::string_view kUsualShapes = "usual_shapes";

}  // namespace ferrule::cpu
