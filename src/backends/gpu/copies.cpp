#include "backends/gpu/copies.h"

#include "backends/gpu/placement.h"
#include "backends/gpu/shapes.h"
#include "base/convert.h"
#include "base/tensors.h"
#include "ops/tensor/pad.h"
#include "ops/tensor/slice.h"
#include "ops/tensor/transpose.h"

namespace ferrule::gpu {
namespace {

StepPtr copy_step(const std::optional<Copy>& copy) {
  if (!copy) return nullptr;
  return make_device_step("copy", [copy = *copy](const DeviceLaunch& launch) {
    launch.stream.rearrange(copy, launch.inputs[0], launch.outputs[0]);
  });
}

/// Fills a dense result of `shape` from the first input.
StepPtr strided_step(const Shape& shape, int64_t start, const Ints& strides) {
  return copy_step(strided_copy(shape, start, strides, 0, strides_of(shape)));
}

}  // namespace

StepPtr bind_transpose(const Binding& binding) {
  const Ints strides = strides_of(binding.input_shape(0));
  Ints permuted = ops::transpose_permutation(binding.node, strides.size());
  for (int64_t& axis : permuted) axis = strides[axis];
  return strided_step(binding.output_shape(), 0, permuted);
}

StepPtr bind_slice(const Binding& binding) {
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

StepPtr bind_expand(const Binding& binding) {
  const Shape shape = binding.output_shape();
  return strided_step(shape, 0, broadcast_strides(binding.input_shape(0), shape));
}

StepPtr bind_tile(const Binding& binding) {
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

StepPtr bind_pad(const Binding& binding) {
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

}  // namespace ferrule::gpu
