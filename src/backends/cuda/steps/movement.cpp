// Steps that move elements about.
#include <algorithm>

#include "backends/cuda/steps/steps.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"
#include "ops/vision/resample.h"

namespace ferrule::cuda {
namespace {

StepPtr copy_step(const std::optional<Copy>& copy) {
  if (!copy) return nullptr;
  return make_device_step("copy", [copy = *copy](const DeviceLaunch& launch) {
    launch.copy(copy, launch.inputs[0], launch.outputs[0]);
  });
}

/// Fills a dense result of `shape` from the first input.
StepPtr strided_step(const Shape& shape, int64_t start, const Ints& strides) {
  return copy_step(strided_copy(shape, start, strides, 0, strides_of(shape)));
}

uint32_t count_of(const Shape& shape, size_t first, size_t last) {
  return static_cast<uint32_t>(product(shape, first, last));
}

}  // namespace

StepPtr bind_transpose(const Binding& binding, const Gpu& /*gpu*/) {
  const Ints strides = strides_of(binding.input_shape(0));
  Ints permuted = ops::transpose_permutation(binding.node, strides.size());
  for (int64_t& axis : permuted) axis = strides[axis];
  return strided_step(binding.output_shape(), 0, permuted);
}

StepPtr bind_slice(const Binding& binding, const Gpu& /*gpu*/) {
  const auto slices = ops::resolve_slice(binding.rule);
  if (!slices) return nullptr;
  Ints strides = strides_of(binding.input_shape(0));
  int64_t start = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const ops::AxisSlice& slice = (*slices)[axis];
    start += slice.start.value() * strides[axis];
    strides[axis] *= slice.step.value();
  }
  return strided_step(binding.output_shape(), start, strides);
}

StepPtr bind_expand(const Binding& binding, const Gpu& /*gpu*/) {
  const Shape shape = binding.output_shape();
  return strided_step(shape, 0, broadcast_strides(binding.input_shape(0), shape));
}

StepPtr bind_tile(const Binding& binding, const Gpu& /*gpu*/) {
  const Shape from = binding.input_shape(0);
  const Ints dense = strides_of(from);
  // Each axis becomes two, of which the outer repeats.
  Shape shape;
  Ints strides;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    shape.push_back(binding.output_shape()[axis] / from[axis]);
    strides.push_back(0);
    shape.push_back(from[axis]);
    strides.push_back(dense[axis]);
  }
  return strided_step(shape, 0, strides);
}

StepPtr bind_pad(const Binding& binding, const Gpu& /*gpu*/) {
  const Shape from = binding.input_shape(0);
  const ops::ResolvedPad pad = ops::resolve_pad(binding.rule);
  const std::optional<Ints> before = ir::to_shape(pad.before);
  if (pad.mode != ops::PadMode::Constant || !pad.value || !before || from.empty() ||
      from.size() > kMostAxes || !is_device_float(binding.rule.type(0))) {
    return nullptr;
  }
  return copy_step(padding_copy(from, strides_of(from), *before, binding.output_shape(),
                                element_as<float>(*pad.value)));
}

StepPtr bind_parts(const Binding& binding, const Gpu& /*gpu*/) {
  const bool joins = binding.node.is("Concat");
  const ops::Inference& rule = binding.rule;
  const Shape whole = joins ? binding.output_shape() : binding.input_shape(0);
  const size_t axis =
      normalize_axis(binding.node.attributes.integer("axis", joins ? 1 : 0), whole.size());
  const uint32_t rows = count_of(whole, 0, axis);
  const uint32_t whole_width = count_of(whole, axis, whole.size());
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
  return make_device_step("copy", [joins, launches](const DeviceLaunch& launch) {
    auto part = (joins ? launch.inputs : launch.outputs).begin();
    for (Parts work : launches) {
      work.whole = joins ? launch.outputs[0] : launch.inputs[0];
      for (int i = 0; i < work.count; ++i) work.parts[i].ref = *part++;
      launch.stream.launch(work);
    }
  });
}

StepPtr bind_gather(const Binding& binding, const Gpu& /*gpu*/) {
  const ir::Node& node = binding.node;
  const Shape data = binding.input_shape(0);
  const Shape indices = binding.input_shape(1);
  const bool has_tuples = node.is("GatherND");
  const size_t first =
      has_tuples ? 0 : normalize_axis(node.attributes.integer("axis", 0), data.size());
  const size_t length = has_tuples ? indices.back() : 1;
  const DataType type = binding.rule.type(1);
  if (node.attributes.integer("batch_dims", 0) != 0 || length > kMostAxes ||
      (type != DataType::Int64 && type != DataType::Int32)) {
    return nullptr;
  }
  Gather gather{.outer = count_of(data, 0, first),
                .outer_step = count_of(data, first, data.size()),
                .count = static_cast<uint32_t>(element_count(indices) / length),
                .inner = count_of(data, first + length, data.size()),
                .indexed = {.rank = static_cast<int>(length)},
                .node = &node};
  std::copy_n(data.begin() + first, length, gather.indexed.sizes);
  return make_device_step("gather", [gather](const DeviceLaunch& launch) {
    Gather work = gather;
    work.data = launch.inputs[0];
    work.indices = launch.inputs[1];
    work.output = launch.outputs[0];
    work.fault = launch.fault;
    launch.stream.launch(work);
  });
}

StepPtr bind_gather_elements(const Binding& binding, const Gpu& /*gpu*/) {
  const Shape data = binding.input_shape(0);
  const size_t axis = normalize_axis(binding.node.attributes.integer("axis", 0), data.size());
  Ints strides = strides_of(data);
  const int64_t step = std::exchange(strides[axis], 0);
  const std::optional<Walk> walk = Walk::of(binding.output_shape(), {strides});
  if (!walk) return nullptr;
  const GatherElements gather{.axes = walk->axes,
                              .data = walk->views[0],
                              .size = static_cast<uint32_t>(data[axis]),
                              .step = static_cast<uint32_t>(step),
                              .node = &binding.node};
  return make_device_step("gather", [gather](const DeviceLaunch& launch) {
    GatherElements work = gather;
    work.data.ref = launch.inputs[0];
    work.indices = launch.inputs[1];
    work.output = launch.outputs[0];
    work.fault = launch.fault;
    launch.stream.launch(work);
  });
}

StepPtr bind_resize(const Binding& binding, const Gpu& /*gpu*/) {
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
    works.push_back(
        {.span = {count_of(shape, 0, pass.axis), static_cast<uint32_t>(shape[pass.axis]),
                  count_of(shape, pass.axis + 1, shape.size())},
         .old_count = old_count,
         .width = static_cast<uint32_t>(pass.width)});
    tables.push_back(ir::make_constant(int64_tensor(pass.indices)));
    tables.push_back(ir::make_constant(Tensor::from({std::ssize(pass.weights)}, pass.weights)));
  }
  StepPtr step = make_device_step("resize", [between, works](const DeviceLaunch& launch) {
    Ref from = launch.inputs[0];
    for (size_t i = 0; i < works.size(); ++i) {
      Resample work = works[i];
      work.x = from;
      work.y = from = i + 1 == works.size()
                          ? launch.outputs[0]
                          : Ref{launch.scratch + i % 2 * between, DataType::Float32};
      work.indices = static_cast<const int64_t*>(launch.tables[2 * i].data);
      work.weights = static_cast<const float*>(launch.tables[2 * i + 1].data);
      launch.stream.launch(work);
    }
  });
  step->tables = std::move(tables);
  step->scratch_bytes = between * std::min<size_t>(works.size() - 1, 2);
  return step;
}

}  // namespace ferrule::cuda
