// Rewrites of weights that keep them quantized.
//
// Folding a DequantizeLinear gives a float32 constant that still holds the 8-bit values and their
// QuantParams (ir::Constant::quantized()). These functions scale and rearrange such a constant
// without dequantizing it. A rewrite that reads it as floats is still right, but its result can no
// longer run in int8.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/constant.h"
#include "graph/graph.h"

namespace ferrule::passes {

/// DequantizeLinear(values, scales, zero_points) along `axis`, as a quantized constant. Null unless
/// the values are integers of at most 8 bits, with finite per-tensor or per-channel parameters.
/// `zero_points` may be null.
ir::ConstantPtr quantized_constant(const ir::Constant& values, const Tensor& scales,
                                   const ir::Constant* zero_points, int64_t axis);

/// The outputs of a node whose inputs are all constants, if they can be had as quantized constants.
/// Otherwise empty.
std::vector<ir::ConstantPtr> fold_quantized(const ir::Node& node);

/// Float32 weights times a factor for each index along `axis`.
ir::ConstantPtr scaled_weights(const ir::Constant& weights, std::span<const float> factors,
                               size_t axis);

/// What `move` makes of float32 weights. It must only copy elements to new places.
ir::ConstantPtr rearranged_weights(const ir::Constant& weights,
                                   FunctionRef<Tensor(const Tensor&)> move);

/// The same weights as ordinary floats. A quantized constant would keep the floats for as long as
/// it lives if they were read through it, whereas this copy can be dropped after use.
ir::ConstantPtr dequantized_copy(const ir::ConstantPtr& weights);

}  // namespace ferrule::passes
