// Per-row dynamic quantization: a MatMul of ferrule::RoundRows, to and from standard operators.
// ONNX has no quantizer with a range for each row that runtimes turn into an integer MatMul, so the
// standard form is
//
//     (MatMul(values, weights) - zero_point * column_sums) * scale
//
// on the parts that ops::quantize_rows() gives. Neither function enters subgraphs.
#pragma once

#include "graph/graph.h"

namespace ferrule::quantization {

/// For each MatMul or Gemm of a RoundRows, by dequantized int8 weights with a scale for each
/// column.
void decompose_row_quantization(ir::Graph& graph, int opset);

/// The reverse, in a simplified graph, so that a converted file runs as its engine does.
void recognize_row_quantization(ir::Graph& graph);

}  // namespace ferrule::quantization
