// ArgMax, ArgMin and TopK.
#include <algorithm>

#include "backends/cuda/steps/steps.h"

namespace ferrule::cuda {

StepPtr bind_arg_extreme(const Binding& binding) {
  const ir::Attributes& attributes = binding.node.attributes;
  const ArgExtreme task{
      .span = gpu::span_along(binding.input_shape(0), attributes.integer("axis", 0)),
      .wants_largest = binding.node.is("ArgMax"),
      .prefers_last = attributes.flag("select_last_index")};
  return make_unary_step("argmax", task);
}

StepPtr bind_top_k(const Binding& binding) {
  const int64_t axis = binding.node.attributes.integer("axis", -1);
  const Span span = gpu::span_along(binding.input_shape(0), axis);
  const int64_t k =
      gpu::span_along(binding.output_shape(binding.rule.wants(0) ? 0 : 1), axis).count;
  // The work grows with the square of k, so the CPU is faster at sorting millions.
  constexpr int64_t kMostRanks = 1 << 20;
  if (binding.rule.type(0) == DataType::Int64 || k > kMostRanks) return nullptr;
  const TopK task{.span = span,
                  .k = static_cast<uint32_t>(k),
                  .part = static_cast<uint32_t>(std::max<int64_t>(8192, 8 * k)),
                  .wants_largest = binding.node.attributes.flag("largest", true)};
  StepPtr step = make_device_step("topk", [task](const KernelLaunch& launch) {
    TopK work = task;
    work.x = launch.input(0);
    work.values = launch.output(0);
    work.indices = launch.output(1);
    work.shortlists = reinterpret_cast<uint64_t*>(launch.scratch);
    launch.stream.launch(work);
  });
  for (int64_t count = span.count; count > task.part;) {
    count = ceil_div(count, task.part) * k;
    step->scratch_bytes += sizeof(uint64_t) * span.outer * span.inner * count;
  }
  return step;
}

}  // namespace ferrule::cuda
