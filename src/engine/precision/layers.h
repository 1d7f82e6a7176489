// The layers of a graph that a lower precision can reach, and the names that they go by.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "quantization/precision.h"

namespace ferrule::engine {

struct Layer {
  /// A matrix layer has constant weights. A free product has none, or is a Gemm with settings that
  /// no fused operator has. A table is a Gather from a large constant.
  enum class Kind : uint8_t { Convolution, TransposedConvolution, Matrix, FreeProduct, Table };

  Kind kind;
  ir::Graph* graph;
  ir::Node* node;

  const std::string& name() const { return node->name; }
  /// Null for a free product.
  const ir::Constant* weights() const;
};

/// Gives each node, those of subgraphs too, a name in UTF-8 that no other has: its own where that
/// will do, and else that of its first output. Rewrites hand these on to what they make.
void name_nodes(ir::Graph& graph);

/// The float32 layers of a graph whose facts are set, in order, and then those of its subgraphs.
/// Where one of the model's nodes has become several, the later ones are renamed "NAME#2" and so
/// on.
std::vector<Layer> find_layers(ir::Graph& graph);

/// Whether this precision changes such a layer, on a GPU or else on the CPU.
bool is_reached(const Layer& layer, Precision precision, bool is_on_gpu);

}  // namespace ferrule::engine
