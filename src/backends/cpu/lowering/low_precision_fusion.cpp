// Fuses quantization, residuals and activations into low-precision GEMMs, so that tensors stay in
// uint8 or bf16 between layers.
#include <cmath>

#include "backends/cpu/lowering/quantize.h"
#include "backends/cpu/steps/low_precision.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"
#include "ops/fused/rounding.h"

namespace ferrule::cpu {
namespace {

using ops::kResidualInput;

/// The LowPrecisionGemm that makes `x`, if `x` has this type and only one reader.
const Node* open_layer(const Variable* x, DataType type) {
  return x->fact.type == type && passes::sole_reader(x) != nullptr ? made_by(x, "LowPrecisionGemm")
                                                                   : nullptr;
}

Variables inputs_up_to_residual(const Node& node) {
  Variables inputs(node.inputs().begin(), node.inputs().end());
  inputs.resize(std::max(inputs.size(), kResidualInput + 1));
  return inputs;
}

/// The same for a float32 `x`, if the layer could write uint8 instead. One with per-row scales
/// cannot.
const Node* quantizable_layer(const Variable* x) {
  const Node* layer = open_layer(x, DataType::Float32);
  return layer == nullptr || layer->attributes.flag(kByRow) ? nullptr : layer;
}

Variables absorb_quantize(Node& node, Builder& add) {
  const std::optional<QuantParams> params = quant_params_of(node);
  if (!params) return {};
  if (const Node* layer = quantizable_layer(node.input(0))) {
    ir::Attributes changes = quant_attributes("output", *params);
    changes.set(ops::kKeepsNaN, node.attributes.integer(ops::kKeepsNaN, 0));
    return passes::copy_with(add, *layer, inputs_up_to_residual(*layer), changes);
  }
  // Quantization is monotonic and an integer GEMM gives no NaN, so Quantize can move before the
  // MaxPool.
  const Node* pool = made_by(node.input(0), "MaxPool");
  const Node* layer = pool == nullptr ? nullptr : quantizable_layer(pool->input(0));
  if (layer == nullptr || passes::sole_reader(node.input(0)) == nullptr ||
      layer->input(kWeightSums) == nullptr || layer->input(kResidualInput) != nullptr ||
      !passes::always_sees_input(*pool)) {
    return {};
  }
  return passes::copy_with(
      add, *pool, passes::copy_with(add, node, {pool->input(0), node.input(1), node.input(2)}));
}

Variables read_residual_as_uint8(Node& node, Builder& add) {
  const Node* source = made_by(node.input(kResidualInput), "Dequantize");
  const std::optional<QuantParams> params =
      source == nullptr ? std::nullopt : quant_params_of(*source);
  if (!params) return {};
  Variables inputs = inputs_up_to_residual(node);
  inputs[kResidualInput] = source->input(0);
  return passes::copy_with(add, node, inputs, quant_attributes("residual", *params));
}

/// QDQ models quantize a layer's result before they add the residual. This fuses both into the
/// epilogue.
Variables absorb_quantized_residual_add(Node& node, Builder& add) {
  if (!node.domain.empty() || node.inputs().size() != 2 ||
      !passes::same_shape(node.input(0), node.input(1))) {
    return {};
  }
  for (size_t side = 0; side < 2; ++side) {
    const Node* source = made_by(node.input(side), "Dequantize");
    const Node* layer = source == nullptr || passes::sole_reader(node.input(side)) == nullptr
                            ? nullptr
                            : open_layer(source->input(0), DataType::UInt8);
    if (layer == nullptr || layer->input(kResidualInput) != nullptr) continue;
    const std::optional<QuantParams> params = quant_params_of(*source);
    const QuantParams made = read_quant_params(layer->attributes, "output");
    const Activation activation = ops::read_activation(layer->attributes);
    const bool clips = activation.kind == Activation::Kind::Clip;
    if (!params || params->zero_point != made.zero_point ||
        (!clips && activation.kind != Activation::Kind::None)) {
      continue;
    }
    const auto quantized_bound = [&](float bound) {
      const float q = std::nearbyint(bound / made.scale) + static_cast<float>(made.zero_point);
      return q > 0 ? static_cast<int64_t>(std::min(q, 255.0F)) : 0;
    };
    ir::NodeInfo info = *layer;
    for (const char* name : {"activation", "output_scale"}) info.attributes.erase(name);
    info.attributes.set("rounding_scale", made.scale);
    info.attributes.set("rounding_zero", int64_t{made.zero_point});
    // Dequantize may use another scale than Quantize did.
    info.attributes.set("rounding_step", params->scale);
    info.attributes.set("rounding_lowest", clips ? quantized_bound(activation.alpha) : 0);
    info.attributes.set("rounding_highest", clips ? quantized_bound(activation.beta) : 255);
    Variables inputs = inputs_up_to_residual(*layer);
    inputs[kResidualInput] = node.input(1 - side);
    return {add.add(std::move(info), inputs)->output()};
  }
  return {};
}

Variables absorb_following_activation(Node& node, Builder& add) {
  const Node* layer = open_layer(node.input(0), DataType::Float32);
  if (layer == nullptr || !node.domain.empty() ||
      ops::read_activation(layer->attributes).kind != Activation::Kind::None) {
    return {};
  }
  const auto activation = ops::activation_of(
      node, [&](size_t input) -> std::optional<float> { return ir::scalar_of(node.input(input)); });
  if (!activation) return {};
  return passes::copy_with(add, *layer, inputs_up_to_residual(*layer),
                           ops::activation_attributes(*activation));
}

bool is_bfloat16(const Node& layer) { return layer.attributes.text("operands", "") == "bf16"; }

/// Attention takes the precision of the layer that makes its queries, so that it stays in float32
/// where an error budget keeps that layer there.
Variables attend_in_bfloat16(Node& node, Builder& add) {
  constexpr int kFurthest = 12;
  if (node.domain != ops::kFusedDomain || node.attributes.has(kBFloat16Attention)) return {};
  const Node* source = &node;
  for (int step = 0; step < kFurthest && source != nullptr && source->domain != kCpuDomain;
       ++step) {
    source = source->input(0) == nullptr ? nullptr : source->input(0)->producer();
  }
  if (source == nullptr || !source->is("LowPrecisionGemm", kCpuDomain) || !is_bfloat16(*source)) {
    return {};
  }
  return passes::copy_with(add, node, passes::inputs_of(node), {{kBFloat16Attention, 1}});
}

/// A bf16 layer writes bf16 if its only reader would round the result to that anyway.
Variables pass_bfloat16(Node& node, Builder& add) {
  if (node.domain != kCpuDomain) return {};
  const Node* source = open_layer(node.input(0), DataType::Float32);
  if (source == nullptr || !is_bfloat16(node) || !is_bfloat16(*source)) return {};
  Variables inputs = inputs_up_to_residual(node);
  inputs[0] =
      passes::copy_with(add, *source, inputs_up_to_residual(*source), {{"output_bfloat16", 1}})[0];
  return passes::copy_with(add, node, inputs);
}

}  // namespace

void add_low_precision_fusion(Rewriter& rewriter) {
  rewriter.add_for({"Quantize"}, absorb_quantize);
  rewriter.add_for({"LowPrecisionGemm"}, read_residual_as_uint8);
  rewriter.add_for({"LowPrecisionGemm"}, pass_bfloat16);
  rewriter.add_for({"Attention"}, attend_in_bfloat16);
  rewriter.add_for({"Add", "Sum"}, absorb_quantized_residual_add);
  rewriter.add_for(ops::activation_types(), absorb_following_activation);
}

}  // namespace ferrule::cpu
