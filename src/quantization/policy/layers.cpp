#include "quantization/policy/layers.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/utf8.h"
#include "graph/constant.h"
#include "passes/rewriter.h"

namespace ferrule::quantization {
namespace {

/// The names that are in use, each with the last number that has been put after it.
using TakenNames = std::unordered_map<std::string, size_t>;

std::string take_name(const std::string& wanted, TakenNames& taken) {
  const auto [entry, is_free] = taken.try_emplace(wanted, 1);
  if (is_free) return wanted;
  size_t& number = entry->second;  // Unlike the iterator, a reference survives a rehash.
  for (;;) {
    std::string name = fmt::format("{}#{}", wanted, ++number);
    if (taken.try_emplace(name, 1).second) return name;
  }
}

std::optional<Layer::Kind> layer_kind(const ir::Node& node) {
  using enum Layer::Kind;
  const ir::Variable* x = node.input(0);
  const ir::Variable* weights = node.input(1);
  if (x == nullptr || weights == nullptr || x->fact.type != DataType::Float32) return std::nullopt;
  constexpr int64_t kSmallestTable = 1 << 16;
  if (node.is("Gather") && passes::is_float_constant(x) &&
      x->fact.constant->size() >= kSmallestTable)
    return Table;
  if (passes::is_float_constant(weights) && passes::rank_of(weights) >= 3) {
    if (node.is("Conv")) return Convolution;
    if (node.is("ConvTranspose")) return TransposedConvolution;
  }
  if (!node.is("MatMul") && !node.is("Gemm")) return std::nullopt;
  return passes::is_plain_gemm(node) && passes::is_float_constant(weights) &&
                 passes::rank_of(weights) == 2
             ? Matrix
             : OtherMatMul;
}

}  // namespace

const ir::Constant* Layer::weights() const {
  if (kind == Kind::OtherMatMul) return nullptr;
  return node->input(kind == Kind::Table ? 0 : 1)->fact.constant.get();
}

void name_nodes(ir::Graph& graph) {
  std::vector<ir::Node*> nodes;
  std::unordered_map<std::string, size_t> counts;
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    for (ir::Node& node : each.nodes()) ++counts[nodes.emplace_back(&node)->name];
  });
  TakenNames taken;
  std::erase_if(nodes, [&](const ir::Node* node) {
    const std::string& name = node->name;
    return !name.empty() && counts[name] == 1 && is_utf8(name) && taken.try_emplace(name, 1).second;
  });
  for (ir::Node* node : nodes) {
    const ir::Variable* output = node->output();
    const bool is_usable = output != nullptr && is_utf8(output->name());
    node->name = take_name(is_usable ? output->name() : "node", taken);
  }
}

std::vector<Layer> find_layers(ir::Graph& graph) {
  std::vector<Layer> layers;
  TakenNames taken;
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    for (ir::Node& node : each.nodes()) {
      const std::optional<Layer::Kind> kind = layer_kind(node);
      if (!kind) continue;
      node.name = take_name(node.name, taken);
      layers.push_back({*kind, &each, &node});
    }
  });
  return layers;
}

bool is_reached(const Layer& layer, Precision precision, bool is_on_gpu) {
  using enum Layer::Kind;
  if (precision == Precision::Int8) {
    const ir::Node* source = layer.node->input(0)->producer();
    const bool is_quantized = source != nullptr && source->is("DequantizeLinear");
    return (layer.kind == Convolution || layer.kind == Matrix) && !is_quantized;
  }
  if (layer.kind == Table) return !is_on_gpu && precision == Precision::Fp16;
  return is_on_gpu || layer.kind != OtherMatMul;
}

}  // namespace ferrule::quantization
