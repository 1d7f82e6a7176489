// MoE and QMoE: the operator's own loops, on all threads and with the SIMD GEMV.
#include "backends/cpu/steps/steps.h"
#include "ops/experts/mixture.h"

namespace ferrule::cpu {

StepPtr bind_experts(const Binding& binding, const Kernels& kernels) {
  for (const size_t input : {size_t{1}, ops::kRouteWeightsInput}) {
    if (binding.rule.has(input) && binding.rule.type(input) != DataType::Float32) return nullptr;
  }
  const ops::Mixture mixture = ops::mixture_of(binding.op, binding.rule);
  const StepTraits traits{
      .kernel = "experts",
      .scratch_bytes = mixture.scratch_bytes(),
      .cache_block_bytes = float_bytes(binding.threads * mixture.buffer_floats())};
  return make_step(traits, [=, &kernels](const Launch& launch) {
    mixture.run({.x = launch.input(0),
                 .logits = launch.input(1),
                 .route_weights = launch.input(ops::kRouteWeightsInput),
                 .data = launch.inputs,
                 .y = launch.output(),
                 .scratch = launch.scratch,
                 .buffers = reinterpret_cast<float*>(launch.cache_blocks),
                 .team = launch.team,
                 .gemv = kernels.row_times_columns});
  });
}

}  // namespace ferrule::cpu
