#include "passes/fuse.h"

#include "graph/constant.h"
#include "ops/fused/activation.h"
#include "ops/fused/fused.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

using ops::kBiasInput;
using ops::kResidualInput;

bool is_float_weights(const Variable& variable) {
  const ir::ConstantPtr& constant = variable.fact.constant;
  return constant && constant->type() == DataType::Float32 && constant->size() > 0;
}

Variables all_inputs(const Node& product) {
  return {product.input(0), product.input(1), product.input(kBiasInput),
          product.input(kResidualInput)};
}

Variable* linear_from_gemm(const Node& gemm, Builder& add) {
  const ir::Attributes& attributes = gemm.attributes;
  if (attributes.real("alpha", 1) != 1 || attributes.flag("transA") ||
      (gemm.input(2) != nullptr && attributes.real("beta", 1) != 1)) {
    return nullptr;
  }
  Variable* y = add("ferrule::Linear", {gemm.input(0), gemm.input(1)},
                    {{"transB", attributes.integer("transB", 0)}});
  if (gemm.input(2) == nullptr) return y;
  // Add would let the addend grow the result, which Gemm does not.
  Variable* sum = add("Add", {y, gemm.input(2)});
  return same_shape(sum, y) ? sum : nullptr;
}

void add_products(Rewriter& rewriter) {
  const Pattern x =
      Pattern().where([](const Variable& v) { return v.fact.type == DataType::Float32; });
  const Pattern weights = Pattern().where(is_float_weights);
  rewriter.add(Pattern::op_starting("Conv", {x, weights}), [](const Match& m, Builder& add) {
    const Node& conv = *m.root()->producer();
    return add("ferrule::Conv", {conv.input(0), conv.input(1), conv.input(2)}, conv.attributes);
  });
  const Pattern matrix = weights.where([](const Variable& v) { return rank_of(&v) == 2; });
  rewriter.add(Pattern::op("MatMul", {x, matrix}), [=](const Match& m, Builder& add) {
    return add("ferrule::Linear", {m[x], m[matrix]});
  });
  rewriter.add(Pattern::op_starting("Gemm", {x, matrix}), [](const Match& m, Builder& add) {
    return linear_from_gemm(*m.root()->producer(), add);
  });
}

Variable* absorb_addend(const Node& product, Variable* addend, Builder& add) {
  Variables inputs = all_inputs(product);
  const Dims& shape = shape_of(product.output());
  if (product.op_type == "Linear" && inputs[kBiasInput] == nullptr) {
    const bool transposed = product.attributes.flag("transB");
    const int64_t columns = shape_of(product.input(1))[transposed ? 0 : 1].value();
    const size_t rank = std::max<size_t>(shape.size(), 1);
    if (const auto bias = along_axis(addend, rank, rank - 1, columns)) {
      inputs[kBiasInput] = add.constant(Tensor::from({columns}, *bias));
      return copy_with(add, product, inputs)[0];
    }
  }
  if (inputs[kResidualInput] != nullptr || !same_shape(addend, product.output())) return nullptr;
  inputs[kResidualInput] = addend;
  return copy_with(add, product, inputs)[0];
}

void add_epilogues(Rewriter& rewriter) {
  const Pattern product =
      (Pattern::op_starting("ferrule::Conv", {}) | Pattern::op_starting("ferrule::Linear", {}))
          .where([](const Variable& v) { return !v.producer()->attributes.has("activation"); });
  const Pattern addend;
  rewriter.add(
      (product + addend) | Pattern::op("Sum", {product, addend}) |
          Pattern::op("Sum", {addend, product}),
      [=](const Match& m, Builder& add) { return absorb_addend(m.node(product), m[addend], add); });

  for (const std::string& type : ops::activation_types()) {
    rewriter.add(Pattern::op_starting(type, {product}), [=](const Match& m, Builder& add) {
      const Node& node = *m.root()->producer();
      const auto activation = ops::activation_of(node, [&](size_t input) -> std::optional<float> {
        return ir::scalar_of(node.input(input));
      });
      const Node& fused = m.node(product);
      return activation ? copy_with(add, fused, all_inputs(fused),
                                    ops::activation_attributes(*activation))[0]
                        : nullptr;
    });
  }
}

}  // namespace

void fuse(ir::Graph& graph) {
  static const std::array<Rewriter, 2> stages = [] {
    std::array<Rewriter, 2> rewriters;
    add_attention_fusion(rewriters[0]);
    add_products(rewriters[1]);
    add_epilogues(rewriters[1]);
    return rewriters;
  }();
  for (const Rewriter& stage : stages) stage.sweep(graph);
}

}  // namespace ferrule::passes
