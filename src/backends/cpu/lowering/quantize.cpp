// Rewrites per-tensor QuantizeLinear and DequantizeLinear into ferrule.cpu::Quantize and
// Dequantize, which work on uint8 only, and moves MaxPool onto the quantized values.
#include "backends/cpu/lowering/quantize.h"

#include "backends/cpu/steps/steps.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/fused/rounding.h"
#include "quantization/qdq/import.h"

namespace ferrule::cpu {
namespace {

Variable* as_scalar(Builder& add, Variable* x) { return rank_of(x) == 0 ? x : add.reshape(x, {}); }

Variable* flipped(Builder& add, Variable* x) {
  return made_by(x, "FlipSign") != nullptr ? x->producer()->input(0)
                                           : add("ferrule.cpu::FlipSign", {x});
}

/// The zero point, which may be omitted, for the same values stored as uint8.
Variable* unsigned_zero(Builder& add, Variable* zero, DataType type) {
  const int offset = type == DataType::Int8 ? 128 : 0;
  if (zero == nullptr) return add.scalar(offset, DataType::UInt8);
  if (offset == 0) return as_scalar(add, zero);
  if (!zero->fact.constant) return flipped(add, as_scalar(add, zero));
  return add.scalar(element_as<double>(zero->fact.constant->tensor()) + offset, DataType::UInt8);
}

bool are_equal(const Variable* a, const Variable* b) {
  return a == b || (a->fact.constant && b->fact.constant &&
                    identical(a->fact.constant->tensor(), b->fact.constant->tensor()));
}

/// Readers share one Dequantize, so that their MatMuls can be merged. Nodes are rewritten in order,
/// so an existing one comes before this reader.
Variable* dequantized(Builder& add, Variable* quantized, Variable* scale, Variable* zero) {
  zero = unsigned_zero(add, zero, quantized->fact.type);
  scale = as_scalar(add, scale);
  if (quantized->fact.type == DataType::Int8) quantized = flipped(add, quantized);
  for (const ir::Use& use : quantized->uses()) {
    const Node& reader = *use.node;
    if (reader.is("Dequantize", kCpuDomain) && reader.input(0) == quantized &&
        are_equal(reader.input(1), scale) && are_equal(reader.input(2), zero)) {
      return reader.output();
    }
  }
  return add("ferrule.cpu::Dequantize", {quantized, scale, zero});
}

Variables to_uint8_operator(Node& node, Builder& add) {
  const bool quantizes = node.op_type == "QuantizeLinear";
  const Variable* quantized = quantizes ? node.output() : node.input(0);
  const Variable* floats = quantizes ? node.input(0) : node.output();
  Variable* scale = node.input(1);
  Variable* zero = node.input(2);
  if ((!node.domain.empty() && node.domain != ops::kMicrosoftDomain) ||
      !quantization::is_per_tensor_8_bit(quantized, zero) ||
      floats->fact.type != DataType::Float32 || scale->fact.type != DataType::Float32 ||
      !quantization::has_one_element(scale) || node.attributes.integer("precision", 0) > 1) {
    return {};
  }
  if (!quantizes) return {dequantized(add, node.input(0), scale, zero)};
  Variable* y =
      add("ferrule.cpu::Quantize",
          {node.input(0), as_scalar(add, scale), unsigned_zero(add, zero, quantized->fact.type)},
          {{ops::kKeepsNaN, node.attributes.integer(ops::kKeepsNaN, 0)}});
  return {quantized->fact.type == DataType::Int8 ? flipped(add, y) : y};
}

Variables drop_round_trip(Node& node, Builder& /*add*/) {
  const Node* source = made_by(node.input(0), "Dequantize");
  if (source == nullptr || !quant_params_of(node) || !are_equal(source->input(1), node.input(1)) ||
      !are_equal(source->input(2), node.input(2))) {
    return {};
  }
  return {source->input(0)};
}

/// Dequantization is monotonic, so MaxPool can run on the quantized values.
Variables pool_quantized(Node& node, Builder& add) {
  if (!node.domain.empty() || node.output(1) != nullptr || rank_of(node.input(0)) < 3 ||
      rank_of(node.input(0)) > 4 || !passes::always_sees_input(node)) {
    return {};
  }
  const Node* source = node.input(0)->producer();
  if (made_by(node.input(0), "FlipSign") == nullptr || node.output()->fact.type != DataType::Int8) {
    source = made_by(node.input(0), "Dequantize");
    if (source == nullptr || !quant_params_of(*source)) return {};
  }
  Variables inputs(source->inputs().begin(), source->inputs().end());
  inputs[0] = passes::copy_with(add, node, {inputs[0]})[0];
  return passes::copy_with(add, *source, inputs);
}

}  // namespace

const Node* made_by(const Variable* x, std::string_view op_type) {
  const Node* node = x == nullptr ? nullptr : x->producer();
  return node != nullptr && node->is(op_type, kCpuDomain) ? node : nullptr;
}

bool only_moves(const Node* node) {
  return node != nullptr && node->domain.empty() &&
         (node->is("Transpose") || node->is("Reshape") || node->is("Flatten") ||
          node->is("Squeeze") || node->is("Unsqueeze"));
}

std::optional<QuantParams> quant_params_of(const Node& node) {
  const std::optional<double> scale = ir::scalar_of(node.input(1));
  const ir::ConstantPtr& zero = node.input(2)->fact.constant;
  // Epilogues divide one scale by another, which must not overflow.
  if (!scale || !zero || !(*scale > 1e-18 && *scale < 1e18)) return std::nullopt;
  return QuantParams{static_cast<float>(*scale), zero->tensor().data<uint8_t>()[0]};
}

void add_uint8_operators(Rewriter& rewriter) {
  rewriter.add_for({"QuantizeLinear", "DequantizeLinear"}, to_uint8_operator);
  rewriter.add_for({"Quantize"}, drop_round_trip);
  rewriter.add_for({"MaxPool"}, pool_quantized);
}

}  // namespace ferrule::cpu
