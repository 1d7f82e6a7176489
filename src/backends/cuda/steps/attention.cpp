#include "backends/cuda/steps/library.h"
#include "ops/fused/fused.h"

namespace ferrule::cuda {

StepPtr bind_attention(const Binding& binding, const CudaBackend& backend) {
  const std::optional<gpu::AttentionShape> found = gpu::attention_shape(binding);
  if (!found) return nullptr;
  const std::vector<ops::Matrices>& operands = found->operands;
  const Walk& walk = found->walk;
  const Shape& result = operands[3].shape;

  const Precision precision = backend.precision_of(binding.node);
  std::string key = fmt::format("{} attention", to_string(precision));
  // `operands` lists q, k, v, the result, the mask and the fill, so the last two are one position
  // ahead of their inputs.
  const auto matrices = [&](size_t which) {
    const ops::Matrices& m = operands[which];
    Attention::Matrices placed{view_of(walk.views[which]), static_cast<int32_t>(m.row_step()),
                               static_cast<int32_t>(m.strides.back())};
    placed.batch.start = static_cast<int32_t>(m.start);
    DataType& type = placed.batch.ref.type;
    if (which == 3) {
      type = binding.node.attributes.has(gpu::kHalfStorageMark) ? float_type(precision)
                                                                : DataType::Float32;
    } else if (const size_t input = which < 3 ? which : which - 1; binding.rule.has(input)) {
      type = binding.residences[input].type;
    }
    key += fmt::format(", {} {} {} {}", to_string(type), m.shape, Shape(m.strides), m.start);
    return placed;
  };
  const ops::AttentionScale scale(binding.node.attributes);
  const bool scales_queries = precision != Precision::Fp16;
  Attention attention{
      .batch = walk.axes,
      .q = matrices(0),
      .k = matrices(1),
      .v = matrices(2),
      .mask = matrices(4),
      .fill = matrices(5),
      .y = matrices(3),
      .queries = static_cast<int32_t>(operands[0].rows()),
      .keys = static_cast<int32_t>(operands[1].columns()),
      .depth = static_cast<int32_t>(operands[0].columns()),
      .value_depth = static_cast<int32_t>(result.back()),
      .query_scale = scales_queries ? scale.of_queries : 1,
      .scale = scale.of_scores * (scales_queries ? 1 : scale.of_queries),
      .zero_nan = binding.node.attributes.flag("zero_nan"),
      .hides = binding.node.attributes.flag("hides") && binding.rule.has(ops::kMaskInput),
      .gemm_type = float_type(precision),
      .allows_tf32 = precision == Precision::Tf32};
  std::swap(attention.k.row_step, attention.k.column_step);
  key += fmt::format(" {:d}{:d}", attention.zero_nan, attention.hides);
  // Only tuning may choose cuDNN. It compiles a kernel for each shape, which would stall the first
  // run of a new shape.
  return LibraryStep::make(binding, backend, {attention, key, {Provider::Own}, {Provider::Cudnn}});
}

}  // namespace ferrule::cuda
