// QDQ import: brings every way of writing a quantized layer to one, for any back end.
//
// That one is a float32 Conv, MatMul or Gemm whose input comes from DequantizeLinear or
// ferrule::RoundRows, and whose weights are a quantized constant. It gets the usual fusions and
// layout, and a back end with integer kernels then packs the 8-bit values. Simplifying has already
// folded the weights' DequantizeLinear, and decomposed the QLinear operators into MatMulInteger and
// ConvInteger.
#pragma once

#include "graph/graph.h"

namespace ferrule::quantization {

/// Rewrites a simplified graph's MatMulInteger and ConvInteger nodes, and its per-row quantization.
/// A large quantized embedding table is dequantized only after the Gather. Does not enter
/// subgraphs.
void import_qdq(ir::Graph& graph);

/// Whether `x` is int8 or uint8, with a per-tensor zero point or none.
bool is_per_tensor_8_bit(const ir::Variable* x, const ir::Variable* zero_point);

/// Whether `x` certainly has one element.
bool has_one_element(const ir::Variable* x);

}  // namespace ferrule::quantization
