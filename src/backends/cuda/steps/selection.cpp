// NonMaxSuppression and NonZero, as the operators of ops/fused/positions.h.
#include <algorithm>

#include "backends/cuda/steps/steps.h"
#include "ops/fused/positions.h"

namespace ferrule::cuda {
namespace {

/// Each list's offset in the result is summed from the lengths of the others, which is slow if
/// there are very many.
constexpr int64_t kMostLists = 1 << 16;

/// A step that makes `lists` lists of at most `room` positions each. `fill` sets the inputs of the
/// task.
template <class Task, class Fill>
StepPtr selection_step(const Binding& binding, std::string_view kernel, int64_t lists, int64_t room,
                       Task task, Fill fill) {
  if (lists > kMostLists) return nullptr;
  task.selection = {.count = static_cast<uint32_t>(lists),
                    .room = static_cast<uint32_t>(room),
                    .size = static_cast<uint32_t>(binding.output_shape()[0])};
  StepPtr step = make_device_step(kernel, [task, fill](const KernelLaunch& launch) {
    Task work = task;
    fill(work, launch);
    Selection& selection = work.selection;
    selection.lengths = reinterpret_cast<uint32_t*>(launch.scratch);
    selection.members = selection.lengths + selection.count;
    selection.positions = static_cast<int64_t*>(launch.output(0).data);
    selection.total = static_cast<int64_t*>(launch.output(1).data);
    launch.stream.launch(work);
  });
  step->scratch_bytes = sizeof(uint32_t) * (lists + task.selection.size);
  return step;
}

}  // namespace

StepPtr bind_suppression(const Binding& binding) {
  const Shape scores = binding.input_shape(1);
  const std::optional<ops::SuppressionLimits> limits = ops::suppression_limits(binding.rule);
  if (!limits || !is_device_float(binding.rule.type(0)) || !is_device_float(binding.rule.type(1))) {
    return nullptr;
  }
  return selection_step(binding, "nms", scores[0] * scores[1],
                        std::min(limits->most_boxes, scores[2]),
                        Suppress{.classes = static_cast<uint32_t>(scores[1]),
                                 .count = static_cast<uint32_t>(scores[2]),
                                 .most_overlap = limits->most_overlap,
                                 .least_score = limits->least_score.value_or(0),
                                 .has_least_score = limits->least_score.has_value(),
                                 .is_centred = binding.node.attributes.flag("center_point_box")},
                        [](Suppress& work, const KernelLaunch& launch) {
                          work.boxes = launch.input(0);
                          work.scores = launch.input(1);
                        });
}

StepPtr bind_non_zero(const Binding& binding) {
  // Exporters write a range as NonZero of a constant. On the CPU, its size is known without waiting
  // for the device.
  if (binding.residences[0].is_constant) return nullptr;
  const int64_t size = binding.output_shape()[0];
  const int64_t room = std::min(size, std::max<int64_t>(1024, ceil_div(size, 4096)));
  return selection_step(
      binding, "nonzero", ceil_div(size, room), room, NonZero{},
      [](NonZero& work, const KernelLaunch& launch) { work.x = launch.input(0); });
}

StepPtr bind_unravel(const Binding& binding) {
  const std::optional<std::vector<int64_t>> shape = binding.rule.integers(2);
  if (!shape || shape->size() > kMostAxes || element_count(Shape(*shape)) > INT32_MAX) {
    return nullptr;
  }
  Unravel task{
      .axes = {.rank = static_cast<int>(shape->size())},
      .count = static_cast<uint32_t>(element_count(binding.output_shape()) / shape->size()),
      .by_axis = binding.node.op_type == "NonZero"};
  std::ranges::copy(*shape, task.axes.sizes);
  return make_device_step("unravel", [task](const KernelLaunch& launch) {
    Unravel work = task;
    work.positions = static_cast<const int64_t*>(launch.input(0).data);
    work.y = static_cast<int64_t*>(launch.output(0).data);
    launch.stream.launch(work);
  });
}

}  // namespace ferrule::cuda
