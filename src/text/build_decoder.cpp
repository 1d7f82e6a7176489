#include <algorithm>

#include "base/data_type.h"
#include "engine/open.h"
#include "ferrule/text.h"
#include "ops/operator.h"

namespace ferrule::text {
namespace {

constexpr size_t kFirstPast = 3;

bool is_half_cache(const ir::Variable* past, const ir::Variable* present) {
  return past != nullptr && present != nullptr && past->producer() == nullptr && past->declared &&
         is_floating(past->declared->type) && bit_width(past->declared->type) == 16 &&
         !past->initializer && !past->is_output() && present->is_output() &&
         present->uses().empty() && std::ranges::count_if(past->uses(), [](const ir::Use& use) {
                                      return !use.node->is("Shape");
                                    }) == 1;
}

/// Makes a GroupQueryAttention of 16 bits compute in float32, and keep its caches so.
void upcast_caches(ir::Graph& graph, ir::Node& node, int opset) {
  if (node.output() == nullptr || !is_half_cache(node.input(kFirstPast), node.output(1)) ||
      !is_half_cache(node.input(kFirstPast + 1), node.output(2)) || node.output(3) != nullptr) {
    return;
  }
  const auto add_cast = [&](ir::Variable* from, ir::Variable* to, DataType type) {
    graph.add_node(
        {.op_type = "Cast", .opset = opset, .attributes = {{"to", static_cast<int64_t>(type)}}},
        {from}, {to});
    return to;
  };
  const DataType half = node.input(kFirstPast)->declared->type;
  // The queries, keys, values, rotary tables, bias, sinks and norms.
  for (const size_t i : {0, 1, 2, 7, 8, 10, 11, 14, 15}) {
    if (node.input(i) == nullptr) continue;
    graph.set_operand(&node, i,
                      add_cast(node.input(i), graph.add_variable("fp32"), DataType::Float32));
  }
  for (ir::Variable* cache :
       {node.input(kFirstPast), node.input(kFirstPast + 1), node.output(1), node.output(2)}) {
    if (cache->declared) cache->declared->type = DataType::Float32;
  }
  ir::Variable* result = node.output();
  graph.set_node_outputs(&node, {graph.add_variable("fp32"), node.output(1), node.output(2)});
  add_cast(node.output(), result, half);
}

}  // namespace

Engine build_decoder(const std::string& path, const BuildOptions& options) {
  engine::Source source(path, {}, options.memory_map);
  ir::Model* model = source.onnx_model();
  if (model == nullptr) return engine::build_from(std::move(source), options);
  const auto opset = std::ranges::find(model->opsets, "", &ir::Opsets::value_type::first);
  const bool upcasts =
      opset != model->opsets.end() && (options.device.empty() || options.device == "cpu");
  for (ir::Node* node : model->graph->snapshot()) {
    if (!node->is("GroupQueryAttention", ops::kMicrosoftDomain)) continue;
    node->attributes.erase("sliding_window_cache");
    if (upcasts) upcast_caches(*model->graph, *node, opset->second);
  }
  return engine::build_from(std::move(source), options);
}

}  // namespace ferrule::text
