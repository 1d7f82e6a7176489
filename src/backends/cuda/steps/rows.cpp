// Softmax, norms and reductions.
#include "backends/cuda/steps/steps.h"
#include "ops/geometry.h"

namespace ferrule::cuda {
namespace {

Span device_span(const ops::AxisSpan& span) {
  return {static_cast<uint32_t>(span.outer), static_cast<uint32_t>(span.count),
          static_cast<uint32_t>(span.inner)};
}

/// A softmax or a norm of rows of `count` elements.
template <class Task>
StepPtr row_step(const Binding& binding, std::string_view kernel, int64_t count, const Task& task) {
  if (!is_device_float(binding.rule.type(0))) return nullptr;
  StepPtr step = make_device_step(kernel, [task](const DeviceLaunch& launch) {
    Task work = task;
    work.x = launch.inputs[0];
    work.y = launch.outputs[0];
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

/// A long axis takes two launches, so that many blocks share it: one for its parts, and one for
/// their results.
StepPtr reduction_step(const Span& span, BinaryOp op, float scale) {
  const uint32_t part = span.inner == 1 ? 16384 : 256;
  const auto parts = static_cast<uint32_t>(span.count > 4 * part ? ceil_div(span.count, part) : 1);
  StepPtr step = make_device_step("reduce", [=](const DeviceLaunch& launch) {
    Reduce last{launch.inputs[0], launch.outputs[0], span, op, scale, span.count};
    if (parts > 1) {
      last.x = {launch.scratch, DataType::Float32};
      last.part = last.span.count = parts;
      launch.stream.launch(Reduce{launch.inputs[0], last.x, span, op, 1, part});
    }
    launch.stream.launch(last);
  });
  if (parts > 1) step->scratch_bytes = sizeof(float) * span.outer * parts * span.inner;
  return step;
}

StepPtr norm_step(const Binding& binding, int64_t width, int64_t groups, int64_t spread) {
  return row_step(
      binding, "normalize", width,
      Normalize{.rows = static_cast<uint32_t>(element_count(binding.input_shape(0)) / width),
                .count = static_cast<uint32_t>(width),
                .groups = static_cast<uint32_t>(groups),
                .spread = static_cast<uint32_t>(spread),
                .epsilon = binding.node.attributes.real("epsilon", 1e-5F),
                .centres = !binding.node.is("RMSNormalization")});
}

}  // namespace

StepPtr bind_softmax(const Binding& binding, const Gpu& /*gpu*/) {
  const Span span = device_span(ops::softmax_span(binding.rule));
  return row_step(binding, "softmax", span.count,
                  Softmax{.span = span, .takes_log = binding.node.is("LogSoftmax")});
}

StepPtr bind_layer_norm(const Binding& binding, const Gpu& /*gpu*/) {
  const std::optional<int64_t> width = ops::normalized_width(binding.rule);
  return width ? norm_step(binding, *width, 1, 1) : nullptr;
}

StepPtr bind_group_norm(const Binding& binding, const Gpu& /*gpu*/) {
  const Shape shape = binding.input_shape(0);
  const int64_t groups = binding.node.attributes.integer("num_groups", shape[1]);
  const int64_t image = product(shape, 1, shape.size());
  // There is a parameter for each channel, or before opset 21 for each group.
  return norm_step(binding, image / groups, groups, image / element_count(binding.input_shape(1)));
}

StepPtr bind_reduction(const Binding& binding, const Gpu& /*gpu*/) {
  const std::optional<ops::AxisSpan> span = ops::reduced_span(binding.rule);
  if (!span || !is_device_float(binding.rule.type(0))) return nullptr;
  const std::string& type = binding.node.op_type;
  const bool is_mean = type == "ReduceMean" || type == "GlobalAveragePool";
  const BinaryOp op = is_mean || type == "ReduceSum" ? BinaryOp::Add
                      : type == "ReduceMin"          ? BinaryOp::Min
                                                     : BinaryOp::Max;
  return reduction_step(device_span(*span), op, is_mean ? 1 / static_cast<float>(span->count) : 1);
}

}  // namespace ferrule::cuda
