#include "quantization/qdq/unsigned_weights.h"

#include <algorithm>

#include "graph/constant.h"
#include "quantization/qdq/rewriting.h"

namespace ferrule::quantization {
namespace {

bool is_int8_constant(const Variable* x) {
  return x != nullptr && x->fact.constant && x->fact.type == DataType::Int8;
}

bool may_saturate(const ir::Use& use, const Shape& weights) {
  const Node& reader = *use.node;
  if (use.operand != 1) return false;
  if (!reader.is("Conv")) return reader.is("MatMul") || reader.is("Gemm");
  const int64_t groups = reader.attributes.integer("group", 1);
  const bool is_depthwise = groups > 1 && weights[0] == groups && weights[1] == 1;
  return !is_depthwise;
}

Tensor as_unsigned(const Tensor& values) {
  Tensor shifted(DataType::UInt8, values.shape());
  std::transform(values.data<int8_t>(), values.data<int8_t>() + values.size(),
                 shifted.data<uint8_t>(), [](int8_t value) { return value + 128; });
  return shifted;
}

}  // namespace

void make_weights_unsigned(ir::Graph& graph) {
  for (Node* node : graph.snapshot()) {
    if (!node->is("DequantizeLinear") || !is_int8_constant(node->input(0)) ||
        !is_int8_constant(node->input(2))) {
      continue;
    }
    const Shape shape = node->input(0)->fact.constant->shape();
    if (std::ranges::none_of(node->output()->uses(),
                             [&](const ir::Use& use) { return may_saturate(use, shape); })) {
      continue;
    }
    Builder add(graph, node);
    for (const int operand : {0, 2}) {
      graph.set_operand(node, operand,
                        add.constant(as_unsigned(node->input(operand)->fact.constant->tensor())));
    }
  }
  graph.prune();
}

}  // namespace ferrule::quantization
