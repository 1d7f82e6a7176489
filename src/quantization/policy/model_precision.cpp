#include "quantization/policy/model_precision.h"

#include <algorithm>
#include <array>
#include <set>

#include "ops/inference.h"
#include "ops/operator.h"
#include "passes/rewriter.h"
#include "passes/simplify/half_casts.h"
#include "passes/simplify/simplify.h"
#include "quantization/policy/layers.h"

namespace ferrule::quantization {
namespace {

/// Other domains have their own variants, such as FusedConv and MultiHeadAttention.
bool has_matmul(const ir::Node& node) {
  constexpr std::array kWords{"Conv", "MatMul", "Gemm", "Einsum", "Attention"};
  return std::ranges::any_of(
      kWords, [&](const char* word) { return node.op_type.find(word) != std::string::npos; });
}

/// Whether such a node may be fused into a MatMul or convolution before it, or lets a later node be
/// fused.
bool may_fuse_with_matmul(const ir::Node& node) {
  return ops::has_trait(node, ops::kElementwise) || ops::has_trait(node, ops::kView) ||
         node.is("Transpose") || node.is("BatchNormalization");
}

bool is_read_by_joiner(const ir::Use& use) { return may_fuse_with_matmul(*use.node); }

bool is_cast_to_float32(const ir::Node& node) {
  return (node.is("Cast") || node.is("CastLike")) && node.output()->fact.type == DataType::Float32;
}

}  // namespace

std::optional<ModelPrecision> ModelPrecision::of(const ir::Graph& graph) {
  const ir::GraphPtr typed = graph.clone();
  name_nodes(*typed);

  ModelPrecision found;
  std::map<DataType, size_t> matmuls;
  passes::for_each_graph(*typed, [&](ir::Graph& each) {
    ops::infer_graph(each, /*lenient=*/true);
    std::set<const ir::Variable*> from_matmul;
    const auto is_from_matmul = [&](const ir::Variable* x) { return from_matmul.contains(x); };
    for (const ir::Node& node : each.nodes()) {
      for (ir::Graph* body : node.subgraphs()) passes::pass_facts_in(node, *body);
      const ir::Variable* y = node.output();
      if (y == nullptr) continue;
      found.node_types_[node.name] = y->fact.type;
      const bool follows = std::ranges::any_of(node.inputs(), is_from_matmul);
      if (passes::is_half(y)) {
        if (has_matmul(node)) ++matmuls[y->fact.type];
        if (has_matmul(node) || (follows && may_fuse_with_matmul(node))) from_matmul.insert(y);
      } else if (is_cast_to_float32(node) && is_from_matmul(node.input(0)) &&
                 std::ranges::any_of(y->uses(), is_read_by_joiner)) {
        found.boundaries_[node.name] = node.input(0)->fact.type;
      }
    }
  });
  if (matmuls.empty()) return std::nullopt;
  found.type_ = matmuls[DataType::BFloat16] > matmuls[DataType::Float16] ? DataType::BFloat16
                                                                         : DataType::Float16;
  return found;
}

void ModelPrecision::protect_float32_steps(ir::Graph& graph) const {
  name_nodes(graph);
  passes::for_each_graph(graph, [&](ir::Graph& each) {
    for (ir::Node* node : each.snapshot()) {
      const auto boundary = boundaries_.find(node->name);
      if (boundary == boundaries_.end()) continue;
      // Upcasting drops a cast to float32, but keeps a cast from it. So this round trip stays in
      // the graph and blocks fusion. It rounds only where the model does anyway.
      ir::Variable* x = node->input(0);
      for (const DataType type : {DataType::Float32, boundary->second}) {
        ir::Variable* cast = each.add_variable(x->name());
        each.add_node(passes::cast_node(ir::Fact::tensor(type, {}), type), {x}, {cast}, node);
        x = cast;
      }
      each.set_operand(node, 0, x);
    }
  });
}

void ModelPrecision::keep_other_layers_fp32(Decisions& decisions) const {
  decisions.follows_model = true;
  decisions.others_are_fp32 = true;
  for (LayerDecision& layer : decisions.layers) {
    // A node that has become several layers gives the later ones its name and a number.
    auto node = node_types_.find(layer.name);
    if (node == node_types_.end())
      node = node_types_.find(layer.name.substr(0, layer.name.rfind('#')));
    if (node == node_types_.end() || node->second != type_) layer.fp32_reason = kFp32InModel;
  }
}

}  // namespace ferrule::quantization
