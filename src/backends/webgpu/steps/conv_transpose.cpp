// The ConvTranspose that lowering cannot turn into convolutions, such as a dilated one. A thread
// gathers four channels of one pixel of the result, in NCHW.
#include "backends/webgpu/steps/steps.h"

namespace ferrule::webgpu {

StepPtr bind_conv_transpose(const Binding& binding) {
  const std::optional<gpu::Window> w = gpu::transposed_window_of(binding);
  if (!w || !is_device_float(binding.rule.type(0))) return nullptr;
  const Shape weights = binding.input_shape(1);
  const int64_t groups = binding.node.attributes.integer("group", 1);
  Kernel kernel;
  read_input(kernel, "x", binding, 0);
  read_quads(kernel, "weights", binding, 1, /*is_wide=*/false);
  add_epilogue(kernel, binding, /*is_wide=*/false);
  // The window is that of the convolution of which this is the transpose, so its "out" is our
  // input.
  set_window(kernel, *w);
  kernel.set("kernel_height", w->kernel[0]);
  kernel.set("kernel_width", w->kernel[1]);
  kernel.set("groups", groups);
  kernel.set("depth", weights[0] / groups);
  kernel.loops(int64_t{w->kernel[0]} * w->kernel[1] * (weights[0] / groups + 2));
  kernel.set("filters", weights[1]);
  kernel.for_each(w->images * groups * ceil_div(weights[1], 4) * w->input[0] * w->input[1], 1, R"(
  let plane = p.height * p.width;
  let quads = (p.filters + 3u) / 4u;
  let first = i / plane % quads * 4u;
  let image_group = i / plane / quads;
  let own_group = image_group % p.groups;
  let taps = p.kernel_height * p.kernel_width;
  var sum = vec4f();
  for (var tap = 0u; tap < taps; tap++) {
    let down = i % plane / p.width + p.pad_y - tap / p.kernel_width * p.dilation_y;
    let across = i % p.width + p.pad_x - tap % p.kernel_width * p.dilation_x;
    let row = down / p.stride_y;
    let column = across / p.stride_x;
    if (row * p.stride_y != down || column * p.stride_x != across || row >= p.out_height ||
        column >= p.out_width) { continue; }
    for (var c = 0u; c < p.depth; c++) {
      let value = x(((image_group * p.depth + c) * p.out_height + row) * p.out_width + column);
      let start = (own_group * p.depth + c) * p.filters * taps + tap;
      sum = fma(vec4f(value), weights4(start, first, p.filters, taps), sum);
    }
  }
  for (var f = first; f < min(first + 4u, p.filters); f++) {
    let at = (image_group * p.filters + f) * plane + i % plane;
    emit(at, own_group * p.filters + f, sum[f - first]);
  })");
  return step_of("conv transpose", std::move(kernel));
}

}  // namespace ferrule::webgpu
