#include "passes/widen.h"

#include <algorithm>
#include <array>

#include "ops/operator.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

/// Marks a cast that only restores a type, and so may be looked through.
constexpr std::string_view kRestoreMark = "restores_type";

bool is_half(const Variable* x) {
  return x != nullptr && (x->fact.type == DataType::Float16 || x->fact.type == DataType::BFloat16);
}

template <size_t kCount>
bool is_any_of(const Node& node, const std::array<std::string_view, kCount>& types) {
  return node.domain.empty() && std::find(types.begin(), types.end(), node.op_type) != types.end();
}

Variable* wide_twin(const Variable* x) {
  const Node* cast = x == nullptr ? nullptr : x->producer();
  return cast != nullptr && cast->is("Cast") && cast->attributes.has(kRestoreMark) ? cast->input(0)
                                                                                   : nullptr;
}

Variables widen_node(Node& node, Builder& add) {
  constexpr auto kHeavy =
      std::to_array<std::string_view>({"Conv", "ConvTranspose", "MatMul", "Gemm"});
  // These follow a layer that is already wide. Operators whose result jumps with the last bit of
  // their input (Floor, Equal, ArgMax) are not among them, so they see rounded values.
  constexpr auto kLight = std::to_array<std::string_view>({"Add",
                                                           "Sub",
                                                           "Mul",
                                                           "Div",
                                                           "Sum",
                                                           "Relu",
                                                           "LeakyRelu",
                                                           "PRelu",
                                                           "Clip",
                                                           "Sigmoid",
                                                           "Tanh",
                                                           "Gelu",
                                                           "Swish",
                                                           "HardSwish",
                                                           "HardSigmoid",
                                                           "Erf",
                                                           "Softmax",
                                                           "LayerNormalization",
                                                           "RMSNormalization",
                                                           "BatchNormalization",
                                                           "MaxPool",
                                                           "AveragePool",
                                                           "GlobalAveragePool",
                                                           "ReduceMean",
                                                           "Concat",
                                                           "Split",
                                                           "Slice",
                                                           "Pad",
                                                           "Resize",
                                                           "Transpose",
                                                           "Reshape",
                                                           "Flatten",
                                                           "Squeeze",
                                                           "Unsqueeze"});
  const auto inputs = node.inputs();
  const bool follows = std::any_of(inputs.begin(), inputs.end(), wide_twin);
  const bool is_nbits = node.is("MatMulNBits", ops::kMicrosoftDomain);
  const bool is_heavy = is_nbits || is_any_of(node, kHeavy);
  if (!is_half(node.output()) || !(is_heavy || (follows && is_any_of(node, kLight)))) return {};
  // An input of unknown type is a half too, if the node is valid and has only one type.
  const auto is_untyped = [](const Variable* x) {
    return x != nullptr && x->fact.type == DataType::Undefined;
  };
  if (!is_heavy && std::any_of(inputs.begin(), inputs.end(), is_untyped)) return {};
  // A wide stretch starts only at a layer with weights; a lone product keeps its rounding.
  const bool stays_wide = follows || (node.input(1) != nullptr && node.input(1)->fact.constant);

  Variables wide(inputs.begin(), inputs.end());
  for (size_t i = 0; i < wide.size(); ++i) {
    // Quantised weights, with their scales, zero points and groups, stay as small as they are.
    if (is_nbits && i >= 1 && i <= 4) continue;
    Variable*& x = wide[i];
    if (is_half(x) || is_untyped(x))
      x = wide_twin(x) != nullptr ? wide_twin(x) : add.cast(x, DataType::Float32);
  }
  Variables outputs = copy_with(add, node, wide);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_half(node.output(i))) continue;
    outputs[i] = add.cast(outputs[i], node.output(i)->fact.type);
    if (stays_wide) outputs[i]->producer()->attributes.set(std::string(kRestoreMark), int64_t{1});
  }
  return outputs;
}

}  // namespace

void name_wide_twin(ir::Graph& graph, const Variable& x) {
  if (Variable* twin = wide_twin(&x)) name_after(graph, twin, x, ir::kWideSuffix);
}

void widen_halves(ir::Graph& graph) {
  const std::vector<Variable*> variables = graph.variables();
  if (std::none_of(variables.begin(), variables.end(), is_half)) return;
  Rewriter widening;
  add_folding(widening);
  widening.add_for({}, widen_node);
  widening.sweep(graph);
  Rewriter folding;
  add_weight_folding(folding);
  folding.sweep(graph);
}

}  // namespace ferrule::passes
