#include "passes/quantized_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <optional>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "graph/quantized_tensor.h"
#include "ops/interpreter.h"
#include "ops/operator.h"
#include "passes/queries.h"

namespace ferrule::passes {
namespace {

using ir::QuantizedTensor;

/// Null if a scale is not finite, since a value of zero would then dequantize to NaN.
ir::ConstantPtr as_constant(QuantizedTensor tensor) {
  std::vector<QuantParams>& params = tensor.params;
  const auto is_finite = [](const QuantParams& each) { return std::isfinite(each.scale); };
  if (tensor.values.size() == 0 || !std::ranges::all_of(params, is_finite)) return nullptr;
  if (std::ranges::count(params, params[0]) == std::ssize(params)) params.resize(1);
  return std::make_shared<const ir::Constant>(std::move(tensor));
}

/// The same tensor with parameters for each index along `axis`, if it can have those.
std::optional<QuantizedTensor> per_channel(const QuantizedTensor* tensor, size_t axis) {
  if (tensor == nullptr || !tensor->is_uniform_within(axis)) return std::nullopt;
  QuantizedTensor result{tensor->values, tensor->params, axis};
  result.params.resize(tensor->values.shape()[axis], tensor->params[0]);
  return result;
}

ir::ConstantPtr with_scaled_params(const ir::Constant& weights, std::span<const float> factors,
                                   size_t axis) {
  std::optional<QuantizedTensor> result = per_channel(weights.quantized(), axis);
  if (!result) return nullptr;
  for (size_t i = 0; i < factors.size(); ++i) result->params[i].scale *= factors[i];
  return as_constant(*std::move(result));
}

/// For weights that were cast from integers, and from which a model now subtracts zero points.
ir::ConstantPtr with_zero_points(const ir::Constant& weights, std::span<const float> zeros,
                                 size_t axis) {
  std::optional<QuantizedTensor> result = per_channel(weights.quantized(), axis);
  if (!result) return nullptr;
  const float lowest = result->values.type() == DataType::Int8 ? INT8_MIN : 0;
  for (size_t i = 0; i < zeros.size(); ++i) {
    const bool fits = zeros[i] == std::clamp(std::trunc(zeros[i]), lowest, lowest + UINT8_MAX);
    if (!fits || result->params[i] != QuantParams{1, 0}) return nullptr;
    result->params[i].zero_point = static_cast<int32_t>(zeros[i]);
  }
  return as_constant(*std::move(result));
}

/// A Mul, Add or Sub of quantized weights and a scalar or per-channel constant.
ir::ConstantPtr fold_per_channel_arithmetic(const Node& node) {
  const bool is_swapped = !node.is("Sub") && node.input(0)->fact.constant->quantized() == nullptr;
  const ir::Constant& weights = *node.input(is_swapped ? 1 : 0)->fact.constant;
  const Shape& shape = weights.shape();
  for (size_t axis = 0; weights.quantized() != nullptr && axis < shape.size(); ++axis) {
    auto operand = along_axis(node.input(is_swapped ? 0 : 1), shape.size(), axis, shape[axis]);
    if (!operand) continue;
    if (node.is("Add")) std::ranges::transform(*operand, operand->begin(), std::negate());
    const auto fold = node.is("Mul") ? with_scaled_params : with_zero_points;
    if (ir::ConstantPtr result = fold(weights, *operand, axis)) return result;
  }
  return nullptr;
}

/// To follow parameters through a rearrangement, each element is labelled with the position of its
/// parameters in `table`, and the labels are rearranged as the values are. This appends the
/// tensor's parameters to the table, and returns its labels.
Tensor param_labels(const QuantizedTensor& tensor, std::vector<QuantParams>& table) {
  QuantizedTensor labels{Tensor(DataType::UInt8, tensor.values.shape()), {}, tensor.axis};
  for (const QuantParams& params : tensor.params) {
    labels.params.push_back({1, -static_cast<int32_t>(table.size())});
    table.push_back(params);
  }
  return labels.dequantized();
}

/// Null unless the labels give the values per-tensor or per-channel parameters.
ir::ConstantPtr from_labels(const Tensor& values, const Tensor& labels,
                            const std::vector<QuantParams>& table) {
  const Shape& shape = values.shape();
  const float* label = labels.data<float>();
  const auto params_at = [&](int64_t i) { return table[static_cast<size_t>(label[i])]; };
  for (size_t axis = 0; values.size() > 0 && axis < shape.size(); ++axis) {
    const int64_t run = ferrule::product(shape, axis + 1, shape.size());
    std::vector<QuantParams> params(shape[axis]);
    for (int64_t i = 0; i < shape[axis]; ++i) params[i] = params_at(i * run);
    bool is_uniform = true;
    for (int64_t at = 0; at < values.size() && is_uniform;) {
      for (const QuantParams& expected : params) {
        for (int64_t i = 0; i < run; ++i) is_uniform &= params_at(at++) == expected;
      }
    }
    if (is_uniform) return as_constant({values, std::move(params), axis});
  }
  return nullptr;
}

/// The same weights stored as int8, so that they can be joined to others of that type.
QuantizedTensor as_signed(const QuantizedTensor& tensor) {
  if (tensor.values.type() == DataType::Int8) return tensor;
  QuantizedTensor result{uninitialized(DataType::Int8, tensor.values.shape()), tensor.params,
                         tensor.axis};
  std::transform(tensor.values.data<uint8_t>(),
                 tensor.values.data<uint8_t>() + tensor.values.size(), result.values.data<int8_t>(),
                 [](int value) { return static_cast<int8_t>(value - 128); });
  for (QuantParams& params : result.params) params.zero_point -= 128;
  return result;
}

/// The axis of the node's result that has the tensor's parameters, where that is plain to see.
std::optional<size_t> moved_axis(const Node& node, const QuantizedTensor& tensor) {
  if (tensor.params.size() == 1) return 0;
  if (!node.is("Transpose")) return std::nullopt;
  const size_t rank = tensor.values.rank();
  const std::vector<int64_t> order = node.attributes.integers("perm");
  if (order.empty()) return rank - 1 - tensor.axis;
  const auto found = std::ranges::find(order, static_cast<int64_t>(tensor.axis));
  if (found == order.end()) return std::nullopt;
  return found - order.begin();
}

/// Runs a node that only moves the elements of its first `count` inputs on their integer values.
std::vector<ir::ConstantPtr> fold_movement(const Node& node, size_t count) {
  const size_t total = node.inputs().size();
  std::vector<Value> values(total);
  std::vector<Value> labels(total);
  std::vector<QuantizedTensor> tensors;
  for (size_t i = 0; i < count; ++i) {
    const QuantizedTensor* tensor = node.input(i)->fact.constant->quantized();
    if (tensor == nullptr) return {};
    tensors.push_back(*tensor);
  }
  const bool types_differ = std::ranges::any_of(tensors, [&](const QuantizedTensor& tensor) {
    return tensor.values.type() != tensors[0].values.type();
  });
  // Labels take four bytes for each element, so they are used only if the axis is not known.
  const std::optional<size_t> axis = count == 1 ? moved_axis(node, tensors[0]) : std::nullopt;
  std::vector<QuantParams> table;
  for (size_t i = 0; i < count; ++i) {
    if (types_differ) tensors[i] = as_signed(tensors[i]);
    values[i] = tensors[i].values;
    if (!axis) labels[i] = param_labels(tensors[i], table);
  }
  const auto evaluate = [&](std::vector<Value>& inputs) {
    std::vector<const Value*> operands(total);
    for (size_t i = 0; i < total; ++i) {
      if (node.input(i) == nullptr) continue;
      if (i >= count) inputs[i] = node.input(i)->fact.constant->tensor();
      operands[i] = &inputs[i];
    }
    return ops::evaluate(node, operands);
  };
  const std::vector<Value> moved_values = evaluate(values);
  const std::vector<Value> moved_labels = axis ? labels : evaluate(labels);
  std::vector<ir::ConstantPtr> results(node.outputs().size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) == nullptr) continue;
    const Tensor& moved = moved_values[i].tensor();
    if (moved.rank() == 0) return {};
    results[i] = axis ? as_constant({moved, tensors[0].params, *axis})
                      : from_labels(moved, moved_labels[i].tensor(), table);
    if (!results[i]) return {};
  }
  return results;
}

}  // namespace

ir::ConstantPtr quantized_constant(const ir::Constant& values, const Tensor& scales,
                                   const ir::Constant* zero_points, int64_t axis) {
  const DataType type = values.type();
  const auto rank = std::ssize(values.shape());
  if (!is_integer(type) || bit_width(type) > 8 || rank < 2 || values.size() == 0 ||
      scales.type() != DataType::Float32 ||
      (zero_points != nullptr && zero_points->type() != type)) {
    return nullptr;
  }
  const int64_t zero_count = zero_points == nullptr ? 1 : zero_points->size();
  const bool is_per_tensor = scales.size() == 1 && zero_count == 1;
  if (!is_per_tensor && (axis < -rank || axis >= rank)) return nullptr;
  const size_t channel_axis = is_per_tensor ? 0 : normalize_axis(axis, rank);
  const int64_t count = is_per_tensor ? 1 : values.shape()[channel_axis];
  const auto fits = [=](const Shape& shape) {
    return element_count(shape) == 1 || shape == Shape{count};
  };
  if (!fits(scales.shape()) || (zero_points != nullptr && !fits(zero_points->shape()))) {
    return nullptr;
  }
  std::vector<QuantParams> params(count);
  for (int64_t i = 0; i < count; ++i) {
    params[i].scale = scales.data<float>()[i % scales.size()];
    if (zero_points == nullptr) continue;
    params[i].zero_point =
        static_cast<int32_t>(element_as<int64_t>(zero_points->tensor(), i % zero_count));
  }
  const DataType stored = type == DataType::UInt8 ? type : DataType::Int8;
  return as_constant({converted(values.tensor(), stored), std::move(params), channel_axis});
}

std::vector<ir::ConstantPtr> fold_quantized(const Node& node) {
  if (node.input(0) == nullptr || node.output() == nullptr ||
      node.output()->fact.type != DataType::Float32) {
    return {};
  }
  const ir::Constant& x = *node.input(0)->fact.constant;
  const bool has_no_gap = std::ranges::count(node.inputs(), nullptr) == 0;
  ir::ConstantPtr result;
  if (node.is("DequantizeLinear") || node.is("DequantizeLinear", ops::kMicrosoftDomain)) {
    if (node.input(1) == nullptr || node.attributes.integer("block_size", 0) != 0) return {};
    result =
        quantized_constant(x, node.input(1)->fact.constant->tensor(),
                           node.input(2) == nullptr ? nullptr : node.input(2)->fact.constant.get(),
                           node.attributes.integer("axis", 1));
  } else if (node.is("Cast")) {
    result = x.quantized() != nullptr ? node.input(0)->fact.constant
                                      : quantized_constant(x, scalar_tensor(1.0F), nullptr, 0);
  } else if (node.is("Mul") || node.is("Sub") || node.is("Add")) {
    if (node.opset >= 7 && node.input(1) != nullptr) result = fold_per_channel_arithmetic(node);
  } else if (node.is("Concat") && has_no_gap) {
    return fold_movement(node, node.inputs().size());
  } else if (node.is("Transpose") || node.is("Slice") || node.is("Split") || node.is("Gather") ||
             node.is("Tile") || node.is("Expand") || node.is("Identity") ||
             (node.domain.empty() && ops::has_trait(node, ops::kView))) {
    return fold_movement(node, 1);
  }
  if (!result) return {};
  return {result};
}

ir::ConstantPtr scaled_weights(const ir::Constant& weights, std::span<const float> factors,
                               size_t axis) {
  if (ir::ConstantPtr result = with_scaled_params(weights, factors, axis)) return result;
  Tensor scaled = uninitialized(DataType::Float32, weights.shape());
  std::memcpy(scaled.raw_data(), weights.bytes().data(), scaled.byte_size());
  const int64_t run = ferrule::product(scaled.shape(), axis + 1, scaled.rank());
  auto* element = scaled.data<float>();
  for (const float* end = element + scaled.size(); element != end;) {
    for (const float factor : factors) {
      for (int64_t i = 0; i < run; ++i) *element++ *= factor;
    }
  }
  return ir::make_constant(scaled);
}

ir::ConstantPtr rearranged_weights(const ir::Constant& weights,
                                   FunctionRef<Tensor(const Tensor&)> move) {
  if (const QuantizedTensor* tensor = weights.quantized()) {
    std::vector<QuantParams> table;
    const Tensor labels = move(param_labels(*tensor, table));
    const Tensor values = move(converted(tensor->values, DataType::Float32));
    if (ir::ConstantPtr result =
            from_labels(converted(values, tensor->values.type()), labels, table)) {
      return result;
    }
  }
  return ir::make_constant(move(weights.tensor()));
}

ir::ConstantPtr dequantized_copy(const ir::ConstantPtr& weights) {
  const QuantizedTensor* tensor = weights->quantized();
  return tensor == nullptr ? weights : ir::make_constant(tensor->dequantized());
}

}  // namespace ferrule::passes
