// MaxPool and AveragePool of NHWC images. A thread takes a few channels of one pixel.
#include "backends/webgpu/steps/steps.h"

namespace ferrule::webgpu {

StepPtr bind_pool(const Binding& binding) {
  const ir::Attributes& attributes = binding.node.attributes;
  const std::optional<gpu::Window> w = gpu::window_of(binding, attributes.integers("kernel_shape"));
  if (!w) return nullptr;
  const bool wide = w->channels % 4 == 0;
  const bool is_max = binding.node.op_type == "MaxPool";
  Kernel kernel;
  read_input(kernel, "x", binding, 0, wide);
  write_output(kernel, "y", binding, 0, wide);
  alias_value(kernel, wide);
  set_window(kernel, *w);
  kernel.set("kernel_height", w->kernel[0]);
  kernel.set("kernel_width", w->kernel[1]);
  kernel.loops(w->kernel[0] * (w->kernel[1] + int64_t{2}));
  // As in ops::taps_with_padding(), only an undilated window is cut off at the padding's end.
  const auto end = [&](int axis) {
    return kernel.whole(w->dilations[axis] > 1 ? INT32_MAX : w->input[axis] + w->pads_end[axis]);
  };
  const std::string counted =
      attributes.flag("count_include_pad")
          ? fill("min($0 - top, p.kernel_height) * min($1 - left, p.kernel_width)",
                 {end(0), end(1)})
          : "taps";
  kernel.for_each(element_count(binding.output_shape()), wide ? 4 : 1,
                  fill(R"(
  let line = i / p.channels / p.out_width;
  let top = line % p.out_height * p.stride_y - p.pad_y;
  let left = i / p.channels % p.out_width * p.stride_x - p.pad_x;
  let image = line / p.out_height * p.height;
  var total = Value($0);
  var taps = 0u;
  for (var ky = 0u; ky < p.kernel_height; ky++) {
    let down = top + ky * p.dilation_y;
    if (down >= p.height) { continue; }
    for (var kx = 0u; kx < p.kernel_width; kx++) {
      let across = left + kx * p.dilation_x;
      if (across >= p.width) { continue; }
      let v = x(((image + down) * p.width + across) * p.channels + i % p.channels);
      total = $1;
      taps++;
    }
  }
  let count = f32($2);
  store_y(i, $3);)",
                       {is_max ? "-infinity()" : "0.0",
                        is_max ? componentwise("larger(total?, v?)", wide) : "total + v", counted,
                        is_max ? "select(total, Value(lowest()), taps == 0u)"
                               : componentwise("quotient(total?, count)", wide)}));
  return step_of("pool", std::move(kernel));
}

}  // namespace ferrule::webgpu
