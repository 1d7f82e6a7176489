// Steps that work along the trailing axes: softmax and the norms.
#include "cpu/machine.h"
#include "cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

/// A step that calls `body(launch, offset)` for each row of `width` floats, and may work in place.
template <class Body>
StepPtr make_row_step(std::string_view kernel, const Shape& shape, int64_t width, Body body) {
  const int64_t rows = element_count(shape) / width;
  return make_step({kernel, 0, 1}, [=](const Launch& launch) {
    launch.team.for_ranges(rows, kElementsPerTask / 2 / width,
                           [&](int64_t first, int64_t last, int) {
                             for (int64_t row = first; row < last; ++row) body(launch, row * width);
                           });
  });
}

}  // namespace

StepPtr bind_softmax(const Binding& binding, const Kernels& kernels) {
  const Shape shape = binding.input_shape(0);
  const bool spans_to_end = binding.node.opset < 13;
  const size_t axis =
      normalize_axis(binding.node.attributes.integer("axis", spans_to_end ? 1 : -1), shape.size());
  const int64_t width = product(shape, axis, shape.size());
  if (!spans_to_end && width != shape[axis]) return nullptr;
  return make_row_step(
      "softmax", shape, width, [&kernels, width](const Launch& launch, int64_t at) {
        kernels.softmax(launch.input(0) + at, 1, nullptr, launch.output() + at, width);
      });
}

StepPtr bind_normalization(const Binding& binding, const Kernels& kernels) {
  const ir::Node& node = binding.node;
  const Shape shape = binding.input_shape(0);
  const size_t axis = normalize_axis(node.attributes.integer("axis", -1), shape.size());
  const int64_t width = product(shape, axis, shape.size());
  if (node.output(1) != nullptr || node.output(2) != nullptr || binding.output_shape() != shape) {
    return nullptr;
  }
  for (size_t input = 1; input < binding.rule.input_count(); ++input) {
    if (!binding.rule.has(input)) continue;
    const Shape parameter = binding.input_shape(input);
    const size_t trailing = std::min(parameter.size(), shape.size() - axis);
    if (binding.rule.type(input) != DataType::Float32 || element_count(parameter) != width ||
        product(parameter, parameter.size() - trailing, parameter.size()) != width) {
      return nullptr;
    }
  }
  const float epsilon = node.attributes.real("epsilon", 1e-5F);
  const bool centre = node.is("LayerNormalization");
  return make_row_step("normalize", shape, width, [=, &kernels](const Launch& launch, int64_t at) {
    kernels.normalize(launch.input(0) + at, launch.input(1), centre ? launch.input(2) : nullptr,
                      epsilon, centre, launch.output() + at, width);
  });
}

}  // namespace ferrule::cpu
