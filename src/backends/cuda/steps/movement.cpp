// Concat, Split, the gathers and Resize.
#include <algorithm>

#include "backends/cuda/steps/steps.h"
#include "base/tensors.h"
#include "ops/vision/resample.h"

namespace ferrule::cuda {

StepPtr bind_parts(const Binding& binding) {
  const bool joins = binding.node.is("Concat");
  const ops::Inference& rule = binding.rule;
  const Shape whole = joins ? binding.output_shape() : binding.input_shape(0);
  const Span span = gpu::span_along(whole, binding.node.attributes.integer("axis", joins ? 1 : 0));
  const uint32_t rows = span.outer;
  const uint32_t whole_width = span.count * span.inner;
  std::vector<Parts> launches;
  uint32_t first = 0;
  for (size_t i = 0; i < (joins ? rule.input_count() : rule.output_count()); ++i) {
    if (!(joins ? rule.has(i) : rule.wants(i))) return nullptr;
    if (i % Parts::kMostParts == 0)
      launches.push_back({.rows = rows, .width = whole_width, .joins = joins});
    const auto width = static_cast<uint32_t>(
        element_count(joins ? binding.input_shape(i) : binding.output_shape(i)) / rows);
    Parts& work = launches.back();
    work.parts[work.count++] = {.first = first, .width = width};
    first += width;
  }
  return make_device_step("copy", [joins, launches](const KernelLaunch& launch) {
    size_t part = 0;
    for (Parts work : launches) {
      work.whole = joins ? launch.output(0) : launch.input(0);
      for (int i = 0; i < work.count; ++i, ++part) {
        work.parts[i].ref = joins ? launch.input(part) : launch.output(part);
      }
      launch.stream.launch(work);
    }
  });
}

StepPtr bind_gather(const Binding& binding) {
  const std::optional<gpu::GatherShape> shape = gpu::gather_shape(binding);
  if (!shape) return nullptr;
  Gather gather{*shape};
  gather.node = &binding.node;
  return make_device_step("gather", [gather](const KernelLaunch& launch) {
    Gather work = gather;
    work.data = launch.input(0);
    work.indices = launch.input(1);
    work.output = launch.output(0);
    work.fault = launch.stream.fault();
    launch.stream.launch(work);
  });
}

StepPtr bind_gather_elements(const Binding& binding) {
  const std::optional<gpu::GatherElementsShape> shape = gpu::gather_elements_shape(binding);
  if (!shape) return nullptr;
  const GatherElements gather{.axes = shape->walk.axes,
                              .data = view_of(shape->walk.views[0]),
                              .size = shape->size,
                              .step = shape->step,
                              .node = &binding.node};
  return make_device_step("gather", [gather](const KernelLaunch& launch) {
    GatherElements work = gather;
    work.data.ref = launch.input(0);
    work.indices = launch.input(1);
    work.output = launch.output(0);
    work.fault = launch.stream.fault();
    launch.stream.launch(work);
  });
}

StepPtr bind_resize(const Binding& binding) {
  if (!is_device_float(binding.rule.type(0))) return nullptr;
  const auto passes = ops::resize_passes(binding.op, binding.rule);
  if (!passes || passes->empty()) return nullptr;
  Shape shape = binding.input_shape(0);
  std::vector<Resample> works;
  std::vector<ir::ConstantPtr> tables;
  int64_t between = 0;  // The bytes of the largest intermediate.
  for (const ops::ResizePass& pass : *passes) {
    if (!works.empty()) between = std::max(between, round_up(element_count(shape) * 4, kAlignment));
    const auto old_count = static_cast<uint32_t>(shape[pass.axis]);
    shape[pass.axis] = binding.output_shape()[pass.axis];
    if (element_count(shape) > INT32_MAX) return nullptr;
    works.push_back({.span = gpu::span_along(shape, static_cast<int64_t>(pass.axis)),
                     .old_count = old_count,
                     .width = static_cast<uint32_t>(pass.width)});
    tables.push_back(ir::make_constant(int64_tensor(pass.indices)));
    tables.push_back(ir::make_constant(Tensor::from({std::ssize(pass.weights)}, pass.weights)));
  }
  StepPtr step = make_device_step("resize", [between, works](const KernelLaunch& launch) {
    Ref from = launch.input(0);
    for (size_t i = 0; i < works.size(); ++i) {
      Resample work = works[i];
      work.x = from;
      work.y = from = i + 1 == works.size()
                          ? launch.output(0)
                          : Ref{launch.scratch + i % 2 * between, DataType::Float32};
      work.indices = static_cast<const int64_t*>(launch.table(2 * i).data);
      work.weights = static_cast<const float*>(launch.table(2 * i + 1).data);
      launch.stream.launch(work);
    }
  });
  step->tables = std::move(tables);
  step->scratch_bytes = between * std::min<size_t>(works.size() - 1, 2);
  return step;
}

}  // namespace ferrule::cuda
