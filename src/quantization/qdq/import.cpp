#include "quantization/qdq/import.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/tensors.h"
#include "graph/quantized_tensor.h"
#include "passes/quantized_weights.h"
#include "quantization/qdq/rewriting.h"
#include "quantization/qdq/row_quantization.h"

namespace ferrule::quantization {
namespace {

/// `x` minus its zero point, in float32.
Variable* centred(Builder& add, Variable* x, Variable* zero_point) {
  return add("DequantizeLinear", {x, add.scalar(1, DataType::Float32), zero_point});
}

/// A MatMulInteger of two activations, as in attention, becomes a float32 MatMul.
Variable* matmul_of_activations(Builder& add, const Node& matmul) {
  const ir::Dims& shape = shape_of(matmul.input(0));
  if (shape.empty() ||
      (shape.back().is_constant() && shape.back().value() > INT32_MAX / 255 / 255)) {
    return nullptr;
  }
  Variables factors;
  for (size_t side = 0; side < 2; ++side) {
    Variable* x = matmul.input(side);
    Variable* zero = matmul.input(side + 2);
    if (!is_per_tensor_8_bit(x, zero)) return nullptr;
    factors.push_back(centred(add, x, zero));
  }
  return add("MatMul", factors);
}

/// A MatMulInteger or ConvInteger in float32, plus the constant `addend` if there is one. Null if
/// the int32 sums could overflow.
Variable* float_layer(Builder& add, const Node& layer, Variable* addend) {
  const bool is_conv = layer.is("ConvInteger");
  const Variable* weights = layer.input(1);
  const Variable* weight_zeros = layer.input(3);
  if (!is_conv && !weights->fact.constant && addend == nullptr) {
    return matmul_of_activations(add, layer);
  }
  if (!is_per_tensor_8_bit(layer.input(0), layer.input(2)) || !weights->fact.constant ||
      (weight_zeros != nullptr && !weight_zeros->fact.constant) ||
      (!is_conv && rank_of(weights) != 2)) {
    return nullptr;
  }
  const int64_t axis = is_conv ? 0 : 1;
  const ir::ConstantPtr quantized = passes::quantized_constant(
      *weights->fact.constant, scalar_tensor(1.0F),
      weight_zeros == nullptr ? nullptr : weight_zeros->fact.constant.get(), axis);
  if (!quantized) return nullptr;
  const int64_t depth = quantized->size() / quantized->shape()[axis];
  for (const int64_t number : passes::integers_of(addend).value_or(std::vector<int64_t>{0})) {
    if (std::abs(number) + depth * 255 * 255 > INT32_MAX) return nullptr;
  }
  Variable* y = add(is_conv ? "Conv" : "MatMul",
                    {centred(add, layer.input(0), layer.input(2)),
                     add.graph().add_constant(weights->name(), quantized)},
                    layer.attributes);
  return addend == nullptr ? y : add("Add", {y, add.cast(addend, DataType::Float32)});
}

/// Dynamic quantization writes layer(x) * (scale * c), where x's scale is known only at run time.
/// This makes it layer(x * scale) * c, so that the constant c can be folded into the weights.
Variable* scale_before_layer(Builder& add, const Node& layer, Variable* scale, Variable* constant) {
  const Node* source = layer.input(0)->producer();
  if (source == nullptr || !source->is("DequantizeLinear") ||
      !is_per_tensor_8_bit(source->input(0), source->input(2)) ||
      ir::scalar_of(source->input(1)) != 1.0 || scale->fact.constant || rank_of(scale) != 0 ||
      scale->fact.type != DataType::Float32 || layer.input(2) != nullptr) {
    return nullptr;
  }
  Variable* x = add("DequantizeLinear", {source->input(0), scale, source->input(2)});
  return add("Mul", {copy_with(add, layer, {x, layer.input(1)})[0], constant});
}

Variables gather_before_dequantizing(Node& node, Builder& add) {
  constexpr int64_t kSmallestTable = 1 << 16;
  const ir::Constant* constant = node.is("Gather") ? node.input(0)->fact.constant.get() : nullptr;
  const ir::QuantizedTensor* table = constant == nullptr ? nullptr : constant->quantized();
  if (table == nullptr || constant->size() < kSmallestTable) return {};
  const auto gather = [&](const Tensor& from) {
    return copy_with(add, node, {add.constant(from), node.input(1)})[0];
  };
  if (table->params.size() == 1) {
    const auto [scale, zero_point] = table->params[0];
    return {add("DequantizeLinear", {gather(table->values), add.scalar(scale, DataType::Float32),
                                     add.scalar(zero_point, table->values.type())})};
  }
  if (constant->shape().size() != 2 || node.attributes.integer("axis", 0) != 0) return {};
  // Per-row parameters are gathered with their rows, and per-column ones broadcast.
  const auto gathered = [&](auto QuantParams::* field) {
    std::vector<float> numbers;
    for (const QuantParams& each : table->params)
      numbers.push_back(static_cast<float>(each.*field));
    const Tensor list = Tensor::from({std::ssize(numbers)}, numbers);
    return table->axis == 0 ? gather(list.reshaped({list.size(), 1})) : add.constant(list);
  };
  Variable* rows = add.cast(gather(table->values), DataType::Float32);
  rows = add("Sub", {rows, gathered(&QuantParams::zero_point)});
  return {add("Mul", {rows, gathered(&QuantParams::scale)})};
}

Rewriter import_rewrites() {
  Rewriter rewriter;
  const Pattern c = Pattern::constant();
  const Pattern sums =
      Pattern::op_starting("MatMulInteger", {}) | Pattern::op_starting("ConvInteger", {});
  rewriter.add(Pattern::op("Cast", {sums | (sums + c)}), [=](const Match& m, Builder& add) {
    return m.root()->fact.type == DataType::Float32 ? float_layer(add, m.node(sums), m[c])
                                                    : nullptr;
  });
  const Pattern scale;
  const Pattern layer = Pattern::op_starting("MatMul", {Pattern(), Pattern::constant()}) |
                        Pattern::op_starting("Conv", {Pattern(), Pattern::constant()});
  rewriter.add(layer * (scale * c), [=](const Match& m, Builder& add) {
    return scale_before_layer(add, m.node(layer), m[scale], m[c]);
  });
  rewriter.add_for({"Gather"}, gather_before_dequantizing);
  return rewriter;
}

}  // namespace

void import_qdq(ir::Graph& graph) {
  static const Rewriter rewriter = import_rewrites();
  recognize_row_quantization(graph);
  rewriter.sweep(graph);
}

bool is_per_tensor_8_bit(const Variable* x, const Variable* zero_point) {
  const DataType type = x->fact.type;
  return (type == DataType::UInt8 || type == DataType::Int8) &&
         (zero_point == nullptr || (has_one_element(zero_point) && zero_point->fact.type == type));
}

bool has_one_element(const Variable* x) {
  return rank_of(x) >= 0 && ir::product(shape_of(x)).is(1);
}

}  // namespace ferrule::quantization
