// Stores the int8 weights of a QDQ graph as uint8, 128 higher, which dequantize to the same
// numbers.
//
// On x86 without VNNI, ONNX Runtime multiplies uint8 by int8 with an instruction that adds two
// products in 16 bits, and saturates. Its u8u8 GEMM is exact on every CPU.
#pragma once

#include "graph/graph.h"

namespace ferrule::quantization {

/// For each MatMul, Gemm and Conv, but for depthwise ones, which cannot saturate. Does not enter
/// subgraphs.
void make_weights_unsigned(ir::Graph& graph);

}  // namespace ferrule::quantization
