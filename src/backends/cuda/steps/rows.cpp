// Softmax, norms and reductions.
#include "backends/cuda/steps/steps.h"

namespace ferrule::cuda {
namespace {

/// A softmax or a norm of rows of `count` elements.
template <class Task>
StepPtr row_step(const Binding& binding, std::string_view kernel, int64_t count, const Task& task) {
  if (!is_device_float(binding.rule.type(0))) return nullptr;
  StepPtr step = make_device_step(kernel, [task](const KernelLaunch& launch) {
    Task work = task;
    work.x = launch.input(0);
    work.y = launch.output(0);
    work.summaries = reinterpret_cast<RowSummary*>(launch.scratch);
    if constexpr (std::is_same_v<Task, Normalize>) {
      work.scale = launch.input(1);
      work.shift = launch.input(2);
    }
    launch.stream.launch(work);
  });
  if (count > kLongestWholeRow) {
    const int64_t rows = element_count(binding.input_shape(0)) / count;
    step->scratch_bytes = rows * ceil_div(count, kRowPart) * sizeof(RowSummary);
  }
  return step;
}

/// A long axis takes two launches, so that many blocks can share it. The first reduces each part of
/// the axis, and the second reduces the partial results.
StepPtr reduction_step(const Span& span, BinaryOp op, float scale) {
  const uint32_t part = span.inner == 1 ? 16384 : 256;
  const auto parts = static_cast<uint32_t>(span.count > 4 * part ? ceil_div(span.count, part) : 1);
  StepPtr step = make_device_step("reduce", [=](const KernelLaunch& launch) {
    Reduce last{launch.input(0), launch.output(0), span, op, scale, span.count};
    if (parts > 1) {
      last.x = {launch.scratch, DataType::Float32};
      last.part = last.span.count = parts;
      launch.stream.launch(Reduce{launch.input(0), last.x, span, op, 1, part});
    }
    launch.stream.launch(last);
  });
  if (parts > 1) step->scratch_bytes = sizeof(float) * span.outer * parts * span.inner;
  return step;
}

}  // namespace

StepPtr bind_softmax(const Binding& binding) {
  const Span span = gpu::softmax_span(binding);
  return row_step(binding, "softmax", span.count,
                  Softmax{.span = span, .takes_log = binding.node.is("LogSoftmax")});
}

StepPtr bind_norm(const Binding& binding) {
  const std::optional<gpu::NormShape> shape = gpu::norm_shape(binding);
  return shape ? row_step(binding, "normalize", shape->count, Normalize{*shape}) : nullptr;
}

StepPtr bind_reduction(const Binding& binding) {
  const std::optional<gpu::ReductionShape> shape = gpu::reduction_shape(binding);
  return shape ? reduction_step(shape->span, shape->op, shape->scale) : nullptr;
}

}  // namespace ferrule::cuda
