#include "backends/cpu/steps/attention.h"

namespace ferrule::cpu {

AttentionProblem::AttentionProblem(const Binding& binding, std::vector<ops::Matrices> matrices)
    : operands(std::move(matrices)),
      batch(leading(y().shape, 2)),
      heads(element_count(batch)),
      scale(binding.node.attributes),
      zero_nan(binding.node.attributes.flag("zero_nan")),
      hides(binding.node.attributes.flag("hides") && binding.rule.has(ops::kMaskInput)),
      threads(binding.threads) {
  for (const ops::Matrices& operand : operands) {
    batch_strides.push_back(operand.batch_strides(batch.size()));
  }
}

AttentionProblem::Head AttentionProblem::head(const Launch& launch, int64_t number) const {
  const auto offset = [&](size_t which) {
    return operands[which].start + batch_offset(number, batch, batch_strides[which]);
  };
  const auto view = [&](size_t which) {
    const ops::Matrices& m = operands[which];
    const float* data = launch.input(which) + offset(which);
    return m.has_dense_rows() ? MatrixView{data, m.rows(), m.columns(), m.row_step(), 1}
                              : MatrixView{data, m.rows(), m.columns(), 1, m.strides.back()};
  };
  return {launch.input(0) + offset(0),
          view(1),
          view(2),
          launch.output() + offset(3),
          shifted(launch.input(ops::kMaskInput), offset(4)),
          shifted(launch.input(ops::kFillInput), offset(5))};
}

StepPtr bind_attention(const Binding& binding, const Kernels& kernels) {
  std::optional<std::vector<ops::Matrices>> found = ops::attention_matrices(binding.rule);
  if (!found) return nullptr;
  AttentionProblem problem(binding, std::move(*found));
  const auto can_pack = [](const ops::Matrices& m) {
    return m.has_dense_rows() || m.has_dense_columns();
  };
  if (!problem.q().has_dense_rows() || !can_pack(problem.k()) || !can_pack(problem.v()) ||
      !problem.y().has_dense_rows()) {
    return nullptr;
  }
  const int64_t queries = problem.q().rows();
  // With few queries, rounding the keys and values costs more than it saves.
  const bool in_bfloat16 = binding.node.attributes.flag(kBFloat16Attention) && queries >= 16 &&
                           kernels.low_precision.has(Operands::BFloat16);
  const bool fills_lanes = 4 * queries > 3 * round_up(queries, kernels.lanes);
  if (in_bfloat16 || !fills_lanes) {
    return bind_attention_by_rows(std::move(problem), kernels, in_bfloat16);
  }
  return bind_attention_by_lanes(std::move(problem), kernels);
}

}  // namespace ferrule::cpu
