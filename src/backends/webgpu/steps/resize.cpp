// Resize and Upsample, from the tables of taps that the CPU uses. One dispatch does every axis, in
// nested loops, and so sums in the same order as one pass for each.
#include <algorithm>
#include <bit>

#include "backends/webgpu/steps/steps.h"
#include "ops/vision/resample.h"

namespace ferrule::webgpu {

StepPtr bind_resize(const Binding& binding) {
  if (!is_device_float(binding.rule.type(0))) return nullptr;
  const auto passes = ops::resize_passes(binding.op, binding.rule);
  const Shape from = binding.input_shape(0);
  const Shape to = binding.output_shape();
  if (!passes || passes->empty() || to.size() > gpu::kMostAxes) return nullptr;

  gpu::Axes axes{static_cast<int>(to.size()), static_cast<uint32_t>(element_count(to))};
  gpu::View untouched{};
  const Ints strides = strides_of(from);
  std::ranges::copy(to, axes.sizes);
  std::ranges::copy(strides, untouched.steps);
  Kernel kernel;
  // For each tap, its offset in the input and then the bits of its weight.
  std::vector<int32_t> table;
  // Each pass wraps the statements of those before it, which leave their result in `value`.
  std::string value = "value = x(at);";
  for (const ops::ResizePass& pass : *passes) {
    untouched.steps[pass.axis] = 0;
    kernel.loops(std::min<int64_t>((kernel.iterations() + 2) * pass.width, INT32_MAX));
    const std::string first = kernel.whole(std::ssize(table));
    for (size_t i = 0; i < pass.indices.size(); ++i) {
      table.push_back(static_cast<int32_t>(pass.indices[i] * strides[pass.axis]));
      table.push_back(pass.width == 1 ? 0 : std::bit_cast<int32_t>(pass.weights[i]));
    }
    value = fill(pass.width == 1
                     ? "{ let outer = at; { let at = outer + taps_word($0 + 2u * i$1); $3 } }"
                     : R"({
  let outer = at;
  var sum = Value();
  for (var tap = 0u; tap < $2; tap++) {
    let entry = $0 + 2u * (i$1 * $2 + tap);
    let weight = bitcast<f32>(taps_word(entry + 1u));
    if (weight == 0.0) { continue; }
    let at = outer + taps_word(entry);
    $3
    sum += weight * value;
  }
  value = sum;
})",
                 {first, std::to_string(pass.axis), kernel.whole(pass.width), value});
  }
  const bool wide = is_wide(axes, untouched);
  alias_value(kernel, wide);
  read_input(kernel, "x", binding, 0, wide);
  kernel.read("taps", {Source::Kind::Table}, std::ssize(table));
  write_output(kernel, "y", binding, 0, wide);
  kernel.for_each(axes.count, wide ? 4 : 1,
                  fill("$0let at = $1;\nvar value: Value;\n$2\nstore_y(i, value);",
                       {kernel.unravel(axes), kernel.offset(axes, untouched), value}));
  auto step = step_of("resize", std::move(kernel));
  step->tables.push_back(ir::make_constant(Tensor::from({std::ssize(table)}, table)));
  return step;
}

}  // namespace ferrule::webgpu
