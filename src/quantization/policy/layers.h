// The layers of a graph that a lower precision can apply to, and their names.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "quantization/precision.h"

namespace ferrule::quantization {

struct Layer {
  /// Matrix is a MatMul or Gemm with constant weights. OtherMatMul has none, or is a Gemm with
  /// attributes that no fused operator has. Table is a Gather from a large constant.
  enum class Kind : uint8_t { Convolution, TransposedConvolution, Matrix, OtherMatMul, Table };

  Kind kind;
  ir::Graph* graph;
  ir::Node* node;

  const std::string& name() const { return node->name; }
  /// Null for OtherMatMul.
  const ir::Constant* weights() const;
};

/// Gives each node, in subgraphs too, a unique name in UTF-8: its own if that qualifies, and else
/// that of its first output. Rewrites pass these names on to the nodes that they make.
void name_nodes(ir::Graph& graph);

/// The float32 layers of a graph whose facts are set, in order, and then those of its subgraphs.
/// Where one of the model's nodes has become several, the later ones are renamed "NAME#2" and so
/// on.
std::vector<Layer> find_layers(ir::Graph& graph);

/// Whether this precision changes such a layer, on a GPU or else on the CPU.
bool is_reached(const Layer& layer, Precision precision, bool is_on_gpu);

}  // namespace ferrule::quantization
