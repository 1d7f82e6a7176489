#include "quantization/qdq/row_quantization.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/convert.h"
#include "base/row_range.h"
#include "graph/constant.h"
#include "ops/fused/rounding.h"
#include "ops/operator.h"
#include "passes/quantized_weights.h"
#include "quantization/qdq/rewriting.h"

namespace ferrule::quantization {
namespace {

struct ColumnSum {
  double sum = 0;
  double magnitude = 0;
};

/// For each output of a MatMul or Gemm with these weights.
template <class T>
std::vector<ColumnSum> column_sums(const Node& matmul, const Tensor& weights) {
  const bool is_transposed = matmul.attributes.is_nonzero("transB");
  const Shape& shape = weights.shape();
  std::vector<ColumnSum> sums(shape[is_transposed ? 0 : 1]);
  const T* weight = weights.data<T>();
  for (int64_t i = 0; i < shape[0]; ++i) {
    for (int64_t j = 0; j < shape[1]; ++j, ++weight) {
      ColumnSum& column = sums[is_transposed ? i : j];
      column.sum += *weight;
      column.magnitude += std::abs(*weight);
    }
  }
  return sums;
}

Variable* decomposed_matmul(const Node& node, const ops::QuantizedRows& rows, Builder& add) {
  const Node& weights = *node.input(1)->producer();
  const auto sums = column_sums<int8_t>(node, weights.input(0)->fact.constant->tensor());
  const float* scales = weights.input(1)->fact.constant->tensor().data<float>();
  std::vector<float> offsets;
  for (const ColumnSum& column : sums)
    offsets.push_back(static_cast<float>(column.sum * *scales++));

  Variable* matmul = copy_with(add, node, {rows.values, node.input(1)})[0];
  Variable* offset =
      add("Mul", {rows.zero_point, add.constant(Tensor::from({std::ssize(offsets)}, offsets))});
  Variable* y = add("Mul", {add("Sub", {matmul, offset}), rows.scale});
  if (node.input(2) != nullptr) y = add("Add", {y, node.input(2)});
  // Only the MatMul keeps the layer's name, because node names in a file must be unique.
  for (Node* added : add.added()) {
    if (added != matmul->producer()) added->name.clear();
  }
  return y;
}

/// The inputs of the node that makes `x`, if that node has this type, and otherwise nulls. `x` may
/// be null. Patterns cannot be used here, since several MatMuls may share the quantized rows.
std::array<Variable*, 3> operands_behind(const Variable* x, std::string_view op_type) {
  const Node* node = x == nullptr ? nullptr : x->producer();
  if (node == nullptr || !node->is(op_type) || node->inputs().size() > 3) return {};
  return {node->input(0), node->input(1), node->input(2)};
}

/// `y`, where `x` is op_type(y, number).
Variable* operand_beside(const Variable* x, std::string_view op_type, float number) {
  const auto [y, constant, third] = operands_behind(x, op_type);
  return y != nullptr && third == nullptr && ir::scalar_of(constant) == number ? y : nullptr;
}

/// `y`, where `x` is a QuantizeLinear or DequantizeLinear of it, to or from uint8, by a scale of 1.
Variable* operand_of_unit_scale(const Variable* x, std::string_view op_type) {
  const auto [y, scale, zero] = operands_behind(x, op_type);
  const bool is_plain = zero != nullptr && ir::scalar_of(scale) == 1.0 && zero->fact.constant &&
                        zero->fact.type == DataType::UInt8 && rank_of(zero) == 0 &&
                        element_as<int64_t>(zero->fact.constant->tensor()) == 0;
  return is_plain ? y : nullptr;
}

bool reduces_rows(const Variable* reduced, std::string_view op_type, const Variable* x) {
  if (operands_behind(reduced, op_type)[0] != x) return false;
  const Node& node = *reduced->producer();
  return node.attributes.flag("keepdims", true) &&
         reduced_axes(node) == std::vector{rank_of(x) - 1};
}

/// The tensor of which ops::quantize_rows() makes exactly these, or null.
Variable* source_of_rows(const ops::QuantizedRows& rows) {
  const auto steps =
      operands_behind(operand_of_unit_scale(operand_of_unit_scale(rows.values, "DequantizeLinear"),
                                            "QuantizeLinear"),
                      "Add");
  const auto ratio = operands_behind(steps[0], "Div");
  Variable* x = ratio[0];
  if (x == nullptr || x->fact.type != DataType::Float32 || steps[1] != rows.zero_point) {
    return nullptr;
  }
  const auto terms = operands_behind(rows.scale, "Add");
  const auto sums = operands_behind(terms[1], "Sub");
  const auto ends = operands_behind(operand_beside(terms[0], "Max", kLeastRowScale), "Sub");
  const Variable* high = operand_beside(ends[0], "Mul", kRowRangeToScale);
  const Variable* low = operand_beside(ends[1], "Mul", kRowRangeToScale);
  const auto zero_ratio = operands_behind(operands_behind(rows.zero_point, "Round")[0], "Div");
  const bool matches =
      ratio[1] == terms[0] && sums[0] == sums[1] && reduces_rows(sums[0], "ReduceSum", steps[0]) &&
      reduces_rows(operand_beside(high, "Max", 0), "ReduceMax", x) &&
      reduces_rows(operand_beside(low, "Min", 0), "ReduceMin", x) && zero_ratio[1] == rows.scale &&
      operands_behind(zero_ratio[0], "Neg")[0] == low;
  return matches ? x : nullptr;
}

bool are_column_sums(const Variable& offsets, const Node& matmul) {
  const ir::Attributes& attributes = matmul.attributes;
  if (!is_float_constant(&offsets) || !is_float_constant(matmul.input(1)) ||
      rank_of(matmul.input(1)) != 2 || attributes.real("alpha", 1) != 1 ||
      attributes.is_nonzero("transA")) {
    return false;
  }
  const auto sums = column_sums<float>(
      matmul, passes::dequantized_copy(matmul.input(1)->fact.constant)->tensor());
  if (offsets.fact.constant->shape() != Shape{std::ssize(sums)}) return false;
  const float* offset = offsets.fact.constant->tensor().data<float>();
  return std::ranges::all_of(sums, [&](const ColumnSum& column) {
    constexpr double kRounding = 2e-7;
    return std::abs(*offset++ - column.sum) <= kRounding * column.magnitude;
  });
}

}  // namespace

void decompose_row_quantization(ir::Graph& graph, int opset) {
  std::map<const Node*, ops::QuantizedRows> decomposed;
  Rewriter rewriter;
  rewriter.add_for({"MatMul", "Gemm"}, [&](Node& node, Builder& add) -> Variables {
    const Node* rounding = node.input(0) == nullptr ? nullptr : node.input(0)->producer();
    if (rounding == nullptr || !rounding->is("RoundRows", ops::kFusedDomain)) return {};
    const auto [entry, is_new] = decomposed.try_emplace(rounding);
    if (is_new) entry->second = ops::quantize_rows(add, rounding->input(0), opset);
    return {decomposed_matmul(node, entry->second, add)};
  });
  rewriter.sweep(graph);
}

void recognize_row_quantization(ir::Graph& graph) {
  const Pattern values;
  const Pattern scale;
  const Pattern zero_point;
  const Pattern weights = Pattern::constant();
  const Pattern offsets = Pattern::constant();
  const Pattern matmul =
      Pattern::op("MatMul", {values, weights}) | Pattern::op("Gemm", {values, weights});
  std::map<const Variable*, Variable*> rounded;
  Rewriter rewriter;
  rewriter.add((matmul - zero_point * offsets) * scale,
               [&](const Match& m, Builder& add) -> Variable* {
                 Variable* x = source_of_rows({m[values], m[scale], m[zero_point]});
                 if (x == nullptr || !are_column_sums(*m[offsets], m.node(matmul))) return nullptr;
                 Variable*& rows = rounded[m[values]];
                 if (rows == nullptr) rows = add("ferrule::RoundRows", {x});
                 return copy_with(add, m.node(matmul), {rows, m[weights]})[0];
               });
  rewriter.sweep(graph);
}

}  // namespace ferrule::quantization
