// What a narrow product takes over from its neighbours, so that tensors stay narrow between layers.
#include <cmath>

#include "backends/cpu/lowering/codes.h"
#include "backends/cpu/steps/narrow.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"
#include "ops/fused/rounding.h"

namespace ferrule::cpu {
namespace {

using ops::kResidualInput;

/// The narrow product that makes `x` as this type, for one reader alone.
const Node* open_product(const Variable* x, DataType type) {
  return x->fact.type == type && passes::sole_reader(x) != nullptr ? made_by(x, "Narrow") : nullptr;
}

Variables inputs_up_to_residual(const Node& node) {
  Variables inputs(node.inputs().begin(), node.inputs().end());
  inputs.resize(std::max(inputs.size(), kResidualInput + 1));
  return inputs;
}

/// The open product that makes `x`, if it may write uint8. One with a scale for each row may not.
const Node* quantizable_product(const Variable* x) {
  const Node* product = open_product(x, DataType::Float32);
  return product == nullptr || product->attributes.flag(kByRow) ? nullptr : product;
}

Variables absorb_quantize(Node& node, Builder& add) {
  const std::optional<Coding> coding = coding_of(node);
  if (!coding) return {};
  if (const Node* product = quantizable_product(node.input(0))) {
    ir::Attributes changes = coding_attributes("output", *coding);
    changes.set(ops::kKeepsNaN, node.attributes.integer(ops::kKeepsNaN, 0));
    return passes::copy_with(add, *product, inputs_up_to_residual(*product), changes);
  }
  // Quantising keeps the order, and the product of codes has no NaN to lose.
  const Node* pool = made_by(node.input(0), "MaxPool");
  const Node* product = pool == nullptr ? nullptr : quantizable_product(pool->input(0));
  if (product == nullptr || passes::sole_reader(node.input(0)) == nullptr ||
      product->input(kWeightSums) == nullptr || product->input(kResidualInput) != nullptr ||
      !passes::always_sees_input(*pool)) {
    return {};
  }
  return passes::copy_with(
      add, *pool, passes::copy_with(add, node, {pool->input(0), node.input(1), node.input(2)}));
}

Variables read_residual_as_codes(Node& node, Builder& add) {
  const Node* source = made_by(node.input(kResidualInput), "Dequantize");
  const std::optional<Coding> coding = source == nullptr ? std::nullopt : coding_of(*source);
  if (!coding) return {};
  Variables inputs = inputs_up_to_residual(node);
  inputs[kResidualInput] = source->input(0);
  return passes::copy_with(add, node, inputs, coding_attributes("residual", *coding));
}

/// Quantisers round a product to codes before they add its residual.
Variables absorb_sum_of_codes(Node& node, Builder& add) {
  if (!node.domain.empty() || node.inputs().size() != 2 ||
      !passes::same_shape(node.input(0), node.input(1))) {
    return {};
  }
  for (size_t side = 0; side < 2; ++side) {
    const Node* source = made_by(node.input(side), "Dequantize");
    const Node* product = source == nullptr || passes::sole_reader(node.input(side)) == nullptr
                              ? nullptr
                              : open_product(source->input(0), DataType::UInt8);
    if (product == nullptr || product->input(kResidualInput) != nullptr) continue;
    const std::optional<Coding> coding = coding_of(*source);
    const Coding made = read_coding(product->attributes, "output");
    const Activation activation = ops::read_activation(product->attributes);
    const bool clips = activation.kind == Activation::Kind::Clip;
    if (!coding || coding->zero != made.zero ||
        (!clips && activation.kind != Activation::Kind::None)) {
      continue;
    }
    const auto code_of = [&](float bound) {
      const float code = std::nearbyint(bound / made.scale) + static_cast<float>(made.zero);
      return code > 0 ? static_cast<int64_t>(std::min(code, 255.0F)) : 0;
    };
    ir::NodeInfo info = *product;
    for (const char* name : {"activation", "output_scale"}) info.attributes.erase(name);
    info.attributes.set("rounding_scale", made.scale);
    info.attributes.set("rounding_zero", int64_t{made.zero});
    // The codes may be read by another scale than they were made with.
    info.attributes.set("rounding_step", coding->scale);
    info.attributes.set("rounding_lowest", clips ? code_of(activation.alpha) : 0);
    info.attributes.set("rounding_highest", clips ? code_of(activation.beta) : 255);
    Variables inputs = inputs_up_to_residual(*product);
    inputs[kResidualInput] = node.input(1 - side);
    return {add.add(std::move(info), inputs)->output()};
  }
  return {};
}

Variables absorb_late_activation(Node& node, Builder& add) {
  const Node* product = open_product(node.input(0), DataType::Float32);
  if (product == nullptr || !node.domain.empty() ||
      ops::read_activation(product->attributes).kind != Activation::Kind::None) {
    return {};
  }
  const auto activation = ops::activation_of(
      node, [&](size_t input) -> std::optional<float> { return ir::scalar_of(node.input(input)); });
  if (!activation) return {};
  return passes::copy_with(add, *product, inputs_up_to_residual(*product),
                           ops::activation_attributes(*activation));
}

/// The one reader of a result would round it anyway.
Variables pass_bfloat16(Node& node, Builder& add) {
  const auto is_bfloat16 = [](const Node& each) {
    return each.attributes.text("operands") == "bf16";
  };
  if (node.domain != kCpuDomain) return {};
  const Node* source = open_product(node.input(0), DataType::Float32);
  if (source == nullptr || !is_bfloat16(node) || !is_bfloat16(*source)) return {};
  Variables inputs = inputs_up_to_residual(node);
  inputs[0] =
      passes::copy_with(add, *source, inputs_up_to_residual(*source), {{"output_bfloat16", 1}})[0];
  return passes::copy_with(add, node, inputs);
}

}  // namespace

void add_narrow_fusion(Rewriter& rewriter) {
  rewriter.add_for({"Quantize"}, absorb_quantize);
  rewriter.add_for({"Narrow"}, read_residual_as_codes);
  rewriter.add_for({"Narrow"}, pass_bfloat16);
  rewriter.add_for({"Add", "Sum"}, absorb_sum_of_codes);
  rewriter.add_for(ops::activation_types(), absorb_late_activation);
}

}  // namespace ferrule::cpu
