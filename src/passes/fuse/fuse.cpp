#include "passes/fuse/fuse.h"

#include "graph/constant.h"
#include "passes/rewrites.h"

namespace ferrule::passes {
namespace {

bool is_float_weights(const Variable& variable) {
  const ir::ConstantPtr& constant = variable.fact.constant;
  return constant && constant->type() == DataType::Float32 && constant->size() > 0;
}

Variable* linear_from_gemm(const Node& gemm, Builder& add) {
  if (!is_plain_gemm(gemm)) return nullptr;
  Variable* y =
      add("ferrule::Linear", {gemm.input(0), gemm.input(1)},
          marked_fp32_if(is_marked_fp32(gemm), {{"transB", gemm.attributes.integer("transB", 0)}}));
  if (gemm.input(2) == nullptr) return y;
  // Add would let the addend broadcast the result to a larger shape, which Gemm does not allow.
  Variable* sum = add("Add", {y, gemm.input(2)});
  return same_shape(sum, y) ? sum : nullptr;
}

void add_fused_layers(Rewriter& rewriter) {
  const Pattern x =
      Pattern().where([](const Variable& v) { return v.fact.type == DataType::Float32; });
  const Pattern weights = Pattern().where(is_float_weights);
  rewriter.add(Pattern::op_starting("Conv", {x, weights}), [](const Match& m, Builder& add) {
    const Node& conv = *m.root()->producer();
    return add("ferrule::Conv", {conv.input(0), conv.input(1), conv.input(2)}, conv.attributes);
  });
  const Pattern matrix = weights.where([](const Variable& v) { return rank_of(&v) == 2; });
  rewriter.add(Pattern::op("MatMul", {x, matrix}), [=](const Match& m, Builder& add) {
    return add("ferrule::Linear", {m[x], m[matrix]},
               marked_fp32_if(is_marked_fp32(*m.root()->producer())));
  });
  rewriter.add(Pattern::op_starting("Gemm", {x, matrix}), [](const Match& m, Builder& add) {
    return linear_from_gemm(*m.root()->producer(), add);
  });
}

}  // namespace

void fuse(ir::Graph& graph) {
  static const std::array<Rewriter, 3> sweeps = [] {
    std::array<Rewriter, 3> rewriters;
    add_attention_fusion(rewriters[0]);
    add_attention_operands(rewriters[0]);
    add_spectrum_phase(rewriters[0]);
    add_fused_layers(rewriters[1]);
    add_epilogues(rewriters[1]);
    add_folding(rewriters[2]);
    add_projection_merging(rewriters[2]);
    return rewriters;
  }();
  for (const Rewriter& rewriter : sweeps) rewriter.sweep(graph);
}

}  // namespace ferrule::passes
