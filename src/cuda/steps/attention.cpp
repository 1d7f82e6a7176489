#include "cuda/steps/steps.h"
#include "ops/fused/fused.h"
#include "ops/geometry.h"

namespace ferrule::cuda {

StepPtr bind_attention(const Binding& binding, const Gpu& gpu) {
  const auto found = ops::attention_matrices(binding.rule);
  if (!found || binding.rule.type(0) != DataType::Float32) return nullptr;
  const std::vector<ops::Matrices>& operands = *found;
  const Shape& result = operands[3].shape;
  const Shape batch = std::span(result).first(result.size() - 2);
  std::vector<Ints> strides;
  for (const ops::Matrices& each : operands) strides.push_back(each.batch_strides(batch.size()));
  const std::optional<Walk> walk = Walk::of(batch, strides);
  if (!walk || result.back() > Attention::kMostValueDepth) return nullptr;

  const auto matrices = [&](size_t which) {
    const ops::Matrices& m = operands[which];
    Attention::Matrices placed{walk->views[which], static_cast<int32_t>(m.row_step()),
                               static_cast<int32_t>(m.strides.back())};
    placed.batch.start = static_cast<int32_t>(m.start);
    return placed;
  };
  Attention attention{
      .batch = walk->axes,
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
      .scale = binding.node.attributes.real("scale", 1),
      .zero_nan = binding.node.attributes.flag("zero_nan"),
      .hides = binding.node.attributes.flag("hides") && binding.rule.has(ops::kMaskInput),
      .product_type = precision_of(binding.node, gpu).type};
  std::swap(attention.k.row_step, attention.k.column_step);
  return make_device_step("attention", [attention](const DeviceLaunch& launch) {
    Attention work = attention;
    work.q.batch.ref = launch.inputs[0];
    work.k.batch.ref = launch.inputs[1];
    work.v.batch.ref = launch.inputs[2];
    work.mask.batch.ref = launch.input(ops::kMaskInput);
    work.fill.batch.ref = launch.input(ops::kFillInput);
    work.y.batch.ref = launch.outputs[0];
    launch.stream.launch(work);
  });
}

}  // namespace ferrule::cuda
