// Queries on nodes, for the rewrites of quantized graphs.
#pragma once

#include <optional>

#include "backends/cpu/kernels/low_precision.h"
#include "backends/cpu/lowering/rewrites.h"

namespace ferrule::cpu {

/// The node that makes `x`, if it is this operator of the CPU's own. `x` may be null.
const Node* made_by(const Variable* x, std::string_view op_type);

/// Whether a node, which may be null, only rearranges the elements of its first input.
bool only_moves(const Node* node);

/// The parameters of a Quantize or Dequantize, if they are constant and the scale is positive and
/// not extreme.
std::optional<QuantParams> quant_params_of(const Node& node);

}  // namespace ferrule::cpu
