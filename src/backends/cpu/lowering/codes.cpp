// Every spelling of a quantised layer becomes a float32 one between ferrule.cpu::Dequantize and
// Quantize, on uint8. So it gets the usual fusions and layout, before packing makes it an integer
// product again.
#include "backends/cpu/lowering/codes.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/steps/steps.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "ops/fused/rounding.h"

namespace ferrule::cpu {
namespace {

bool is_byte(const Variable* x) {
  return x->fact.type == DataType::UInt8 || x->fact.type == DataType::Int8;
}

bool is_single(const Variable* x) { return rank_of(x) >= 0 && ir::product(shape_of(x)).is(1); }

/// Whether `x` is of bytes, with one zero point or none.
bool has_one_zero(const Variable* x, const Variable* zero) {
  return is_byte(x) && (zero == nullptr || (is_single(zero) && zero->fact.type == x->fact.type));
}

Variable* as_scalar(Builder& add, Variable* x) { return rank_of(x) == 0 ? x : add.reshape(x, {}); }

Variable* flipped(Builder& add, Variable* x) {
  return made_by(x, "FlipSign") != nullptr ? x->producer()->input(0)
                                           : add("ferrule.cpu::FlipSign", {x});
}

/// A zero point of `type`, which may be omitted, as that of the same codes in uint8.
Variable* unsigned_zero(Builder& add, Variable* zero, DataType type) {
  const int shift = type == DataType::Int8 ? 128 : 0;
  if (zero == nullptr) return add.scalar(shift, DataType::UInt8);
  if (shift == 0) return as_scalar(add, zero);
  if (!zero->fact.constant) return flipped(add, as_scalar(add, zero));
  return add.scalar(element_as<double>(zero->fact.constant->tensor()) + shift, DataType::UInt8);
}

bool are_equal(const Variable* a, const Variable* b) {
  return a == b || (a->fact.constant && b->fact.constant &&
                    identical(a->fact.constant->tensor(), b->fact.constant->tensor()));
}

/// Readers share one node, so that their products can be merged. A sweep goes forwards, so any
/// that it has made lies before.
Variable* dequantized(Builder& add, Variable* codes, Variable* scale, Variable* zero) {
  zero = unsigned_zero(add, zero, codes->fact.type);
  scale = as_scalar(add, scale);
  if (codes->fact.type == DataType::Int8) codes = flipped(add, codes);
  for (const ir::Use& use : codes->uses()) {
    const Node& reader = *use.node;
    if (reader.is("Dequantize", kCpuDomain) && reader.input(0) == codes &&
        are_equal(reader.input(1), scale) && are_equal(reader.input(2), zero)) {
      return reader.output();
    }
  }
  return add("ferrule.cpu::Dequantize", {codes, scale, zero});
}

Variables recode(Node& node, Builder& add) {
  const bool quantizes = node.op_type == "QuantizeLinear";
  const Variable* codes = quantizes ? node.output() : node.input(0);
  const Variable* floats = quantizes ? node.input(0) : node.output();
  Variable* scale = node.input(1);
  Variable* zero = node.input(2);
  if ((!node.domain.empty() && node.domain != ops::kMicrosoftDomain) ||
      !has_one_zero(codes, zero) || floats->fact.type != DataType::Float32 ||
      scale->fact.type != DataType::Float32 || !is_single(scale) ||
      node.attributes.integer("precision", 0) > 1) {
    return {};
  }
  if (!quantizes) return {dequantized(add, node.input(0), scale, zero)};
  Variable* y =
      add("ferrule.cpu::Quantize",
          {node.input(0), as_scalar(add, scale), unsigned_zero(add, zero, codes->fact.type)},
          {{ops::kKeepsNaN, node.attributes.integer(ops::kKeepsNaN, 0)}});
  return {codes->fact.type == DataType::Int8 ? flipped(add, y) : y};
}

/// Weights less their zero points, which are one or else one for each position on `axis`.
Variable* centred_weights(Builder& add, const Variable* weights, const Variable* zero,
                          size_t axis) {
  const Shape& shape = weights->fact.constant->shape();
  std::vector<float> zeros(shape[axis]);
  if (zero != nullptr) {
    if (!zero->fact.constant || (rank_of(zero) > 1 && !is_single(zero))) return nullptr;
    const Tensor& given = zero->fact.constant->tensor();
    if (given.size() != 1 && given.size() != shape[axis]) return nullptr;
    for (int64_t i = 0; i < shape[axis]; ++i) zeros[i] = element_as<float>(given, i % given.size());
  }
  Tensor result = converted(weights->fact.constant->tensor(), DataType::Float32);
  if (std::ranges::all_of(zeros, [](float each) { return each == 0; })) return add.constant(result);
  const int64_t run = product(shape, axis + 1, shape.size());
  auto* element = result.data<float>();
  for (const float* end = element + result.size(); element != end;) {
    for (const float each : zeros) {
      for (int64_t i = 0; i < run; ++i) *element++ -= each;
    }
  }
  return add.constant(result);
}

/// The float32 form of a MatMulInteger of two tensors that vary, as in attention.
Variable* float_product_of_codes(Builder& add, const Node& product) {
  const ir::Dims& shape = shape_of(product.input(0));
  if (shape.empty() ||
      (shape.back().is_constant() && shape.back().value() > INT32_MAX / 255 / 255)) {
    return nullptr;
  }
  Variables factors;
  for (size_t side = 0; side < 2; ++side) {
    Variable* x = product.input(side);
    Variable* zero = product.input(side + 2);
    if (!has_one_zero(x, zero)) return nullptr;
    factors.push_back(dequantized(add, x, add.scalar(1, DataType::Float32), zero));
  }
  return add("MatMul", factors);
}

/// The float32 form of a MatMulInteger or ConvInteger with constant weights, and of the constant
/// that is added to it, if any. Null where the sums could wrap.
Variable* float_product(Builder& add, const Node& product, Variable* addend) {
  const bool is_conv = product.is("ConvInteger");
  Variable* x = product.input(0);
  const Variable* weights = product.input(1);
  Variable* zero = product.input(2);
  if (!is_conv && !weights->fact.constant && addend == nullptr) {
    return float_product_of_codes(add, product);
  }
  if (!has_one_zero(x, zero) || !is_byte(weights) || !weights->fact.constant ||
      weights->fact.constant->size() == 0 || (!is_conv && rank_of(weights) != 2)) {
    return nullptr;
  }
  const size_t axis = is_conv ? 0 : 1;
  const int64_t depth = weights->fact.constant->size() / shape_of(weights)[axis].value();
  for (const int64_t number : passes::integers_of(addend).value_or(std::vector<int64_t>{0})) {
    if (std::abs(number) + depth * 255 * 255 > INT32_MAX) return nullptr;
  }
  Variable* centred = centred_weights(add, weights, product.input(3), axis);
  if (centred == nullptr) return nullptr;
  Variable* input = dequantized(add, x, add.scalar(1, DataType::Float32), zero);
  Variable* y = add(is_conv ? "Conv" : "MatMul", {input, centred}, product.attributes);
  return addend == nullptr ? y : add("Add", {y, add.cast(addend, DataType::Float32)});
}

/// product(codes) * (scale * c), where the scale comes with the codes, is product(codes * scale) *
/// c.
Variable* scale_before_product(Builder& add, const Node& product, Variable* scale,
                               Variable* constant) {
  const Node* source = made_by(product.input(0), "Dequantize");
  if (source == nullptr || ir::scalar_of(source->input(1)) != 1.0 || scale->fact.constant ||
      rank_of(scale) != 0 || product.input(2) != nullptr) {
    return nullptr;
  }
  Variable* x = dequantized(add, source->input(0), scale, source->input(2));
  return add("Mul", {passes::copy_with(add, product, {x, product.input(1)})[0], constant});
}

Variables drop_round_trip(Node& node, Builder& /*add*/) {
  const Node* source = made_by(node.input(0), "Dequantize");
  if (source == nullptr || !coding_of(node) || !are_equal(source->input(1), node.input(1)) ||
      !are_equal(source->input(2), node.input(2))) {
    return {};
  }
  return {source->input(0)};
}

/// The largest code stands for the largest value.
Variables pool_codes(Node& node, Builder& add) {
  if (!node.domain.empty() || node.output(1) != nullptr || rank_of(node.input(0)) < 3 ||
      rank_of(node.input(0)) > 4 || !passes::always_sees_input(node)) {
    return {};
  }
  const Node* source = node.input(0)->producer();
  if (made_by(node.input(0), "FlipSign") == nullptr || node.output()->fact.type != DataType::Int8) {
    source = made_by(node.input(0), "Dequantize");
    if (source == nullptr || !coding_of(*source)) return {};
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

std::optional<Coding> coding_of(const Node& node) {
  const std::optional<double> scale = ir::scalar_of(node.input(1));
  const ir::ConstantPtr& zero = node.input(2)->fact.constant;
  // Epilogues divide such scales by each other.
  if (!scale || !zero || !(*scale > 1e-18 && *scale < 1e18)) return std::nullopt;
  return Coding{static_cast<float>(*scale), zero->tensor().data<uint8_t>()[0]};
}

void add_code_forms(Rewriter& rewriter) {
  using passes::Pattern;
  rewriter.add_for({"QuantizeLinear", "DequantizeLinear"}, recode);
  rewriter.add_for({"Quantize"}, drop_round_trip);
  rewriter.add_for({"MaxPool"}, pool_codes);

  const Pattern c = Pattern::constant();
  const Pattern sums =
      Pattern::op_starting("MatMulInteger", {}) | Pattern::op_starting("ConvInteger", {});
  rewriter.add(Pattern::op("Cast", {sums | (sums + c)}), [=](const ir::Match& m, Builder& add) {
    return m.root()->fact.type == DataType::Float32 ? float_product(add, m.node(sums), m[c])
                                                    : nullptr;
  });
  const Pattern scale;
  const Pattern product = Pattern::op_starting("MatMul", {Pattern(), Pattern::constant()}) |
                          Pattern::op_starting("Conv", {Pattern(), Pattern::constant()});
  rewriter.add(product * (scale * c), [=](const ir::Match& m, Builder& add) {
    return scale_before_product(add, m.node(product), m[scale], m[c]);
  });
}

}  // namespace ferrule::cpu
