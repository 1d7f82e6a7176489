#include "quantization/qdq/export.h"

#include <algorithm>
#include <map>
#include <set>

#include "quantization/policy/policy.h"
#include "quantization/qdq/nan_flags.h"
#include "quantization/qdq/rewriting.h"
#include "quantization/qdq/row_quantization.h"
#include "quantization/qdq/unsigned_weights.h"

namespace ferrule::quantization {
namespace {

/// An engine file may hold static MatMul layers. Exported, their QuantizeLinear would lose NaN.
void make_matmuls_dynamic(const std::vector<Layer>& layers, Decisions& decisions) {
  std::set<std::string> matrices;
  for (const Layer& layer : layers) {
    if (layer.kind == Layer::Kind::Matrix) matrices.insert(layer.name());
  }
  for (LayerDecision& decision : decisions.layers) {
    if (matrices.contains(decision.name)) decision.input_params.reset();
  }
}

}  // namespace

void name_layers_as_engine(ir::Graph& original, ir::Graph& simplified) {
  // A Gemm that was merged from a MatMul and an Add has the Add's name, but needs the MatMul's.
  std::map<std::string, std::string> matmuls;
  passes::for_each_graph(original, [&](const ir::Graph& each) {
    for (const Node& node : each.nodes()) {
      const Node* sum = node.is("MatMul") ? passes::sole_reader(node.output()) : nullptr;
      if (sum != nullptr && sum->is("Add")) matmuls[sum->name] = node.name;
    }
  });
  passes::for_each_graph(simplified, [&](ir::Graph& each) {
    for (Node& node : each.nodes()) {
      if (node.is("Gemm") && matmuls.contains(node.name)) node.name = matmuls[node.name];
    }
  });
  name_nodes(simplified);
}

std::vector<std::string> export_qdq(ir::Graph& graph, int opset, Decisions& decisions) {
  const Policy int8{Precision::Int8};
  make_matmuls_dynamic(int8.layers_of(graph), decisions);
  std::vector<std::string> misfits = apply_decisions(graph, int8, decisions);
  std::erase_if(decisions.layers, [&](const LayerDecision& layer) {
    return std::ranges::count(misfits, layer.name) > 0;
  });
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    add_nan_flags(each);
    decompose_row_quantization(each, opset);
    make_weights_unsigned(each);
    for (Node& node : each.nodes()) {
      if (node.domain.empty()) node.opset = opset;
    }
  });
  return misfits;
}

}  // namespace ferrule::quantization
