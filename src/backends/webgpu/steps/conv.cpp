// Convolutions of NHWC (channels-last) images of one or two dimensions. A position in the padding
// wraps around in unsigned arithmetic, and so is too large at either end.
#include "backends/webgpu/steps/gemm.h"

namespace ferrule::webgpu {
namespace {

/// A thread takes a few channels of a few neighbouring pixels, which share their weights and most
/// of their input.
StepPtr depthwise_step(const Binding& binding, const gpu::Window& w) {
  const bool wide = w.channels % 4 == 0;
  const int width = wide ? 4 : 1;
  const int64_t taps = int64_t{w.kernel[0]} * w.kernel[1];
  // With fewer results, several pixels for each thread would leave most of a GPU idle.
  constexpr int64_t kManyResults = 1 << 17;
  const bool shares = w.dilations[1] == 1 && w.strides[1] <= 2 && w.kernel[1] <= 9 &&
                      element_count(binding.output_shape()) >= kManyResults;
  const int pixels = shares ? 4 : 1;

  Kernel kernel;
  read_input(kernel, "x", binding, 0, wide);
  read_input(kernel, "weights", binding, 1, wide);
  add_epilogue(kernel, binding, wide);
  set_window(kernel, w);
  kernel.set("kernel_height", w.kernel[0]);
  kernel.define("KERNEL_WIDTH", w.kernel[1]);
  kernel.loops(w.kernel[0] * (w.kernel[1] + int64_t{2}));
  kernel.define("PIXELS", pixels);
  kernel.add(R"(
fn pixel(line: u32, column: u32) -> Value {
  return x_if(column < p.width, line + column * p.channels);
}
)");
  std::string row = R"(
    for (var kx = 0u; kx < KERNEL_WIDTH; kx++) {
      sum0 = fma(pixel(line, left + kx * p.dilation_x), weights(tap + kx * p.channels), sum0);
    })";
  if (shares) {
    row = repeat((pixels - 1) * w.strides[1] + w.kernel[1], "let v# = pixel(line, left + #u);\n") +
          repeat(w.kernel[1], "let w# = weights(tap + #u * p.channels);\n");
    for (int i = 0; i < pixels * w.kernel[1]; ++i) {
      const int at = i % pixels;
      const int kx = i / pixels;
      row += fill("sum$0 = fma(v$1, w$2, sum$0);\n",
                  {std::to_string(at), std::to_string(at * w.strides[1] + kx), std::to_string(kx)});
    }
  }
  kernel.for_each(int64_t{w.images} * w.output[0] * ceil_div(w.output[1], pixels) * w.channels,
                  width,
                  fill(R"(
  let channel = i % p.channels;
  let spans = (p.out_width + PIXELS - 1u) / PIXELS;
  let column = i / p.channels % spans * PIXELS;
  let out_line = i / p.channels / spans;
  let top = out_line % p.out_height * p.stride_y - p.pad_y;
  let left = column * p.stride_x - p.pad_x;
  let image = out_line / p.out_height * p.height;
$0
  for (var ky = 0u; ky < p.kernel_height; ky++) {
    let down = top + ky * p.dilation_y;
    if (down >= p.height) { continue; }
    let line = (image + down) * p.width * p.channels + channel;
    let tap = ky * KERNEL_WIDTH * p.channels + channel;
$1
  }
  let at = (out_line * p.out_width + column) * p.channels + channel;
$2)",
                       {repeat(pixels, "var sum#: Value;\n"), row,
                        repeat(pixels,
                               "if (column + #u < p.out_width) { emit(at + #u * p.channels, "
                               "channel, sum#); }\n")}));
  auto step = step_of("depthwise", std::move(kernel));
  step->weights = {fmt::format("{} taps", taps), DataType::Float32,
                   static_cast<size_t>(taps * w.channels) * sizeof(float),
                   *gpu::strided_copy({taps, w.channels}, 0, {1, taps}, 0, {w.channels, 1})};
  return step;
}

/// A's rows are the windows, read in place (Chetlur et al., 2014). k counts taps, then channels.
void load_windows(Kernel& kernel, const Binding& binding, const gpu::Window& w, int64_t channels) {
  const bool wide = channels % 4 == 0;
  read_input(kernel, "x", binding, 0, wide);
  set_window(kernel, w);
  kernel.define("KERNEL_WIDTH", w.kernel[1]);
  // Without vectors there are four divisions for each load, which are cheap only by a constant.
  const std::string group_channels = wide ? kernel.whole(channels) : std::to_string(channels) + "u";
  kernel.add(fill(
      R"(
struct Row { start: u32, top: u32, left: u32 }
fn row_of(group: u32, m: u32) -> Row {
  let line = m / p.out_width;
  return Row(line / p.out_height * p.height * p.width * p.channels + group * $0,
             line % p.out_height * p.stride_y - p.pad_y, m % p.out_width * p.stride_x - p.pad_x);
}
fn window(row: Row, k: u32) -> $1 {
  let tap = k / $0;
  let down = row.top + tap / KERNEL_WIDTH * p.dilation_y;
  let across = row.left + tap % KERNEL_WIDTH * p.dilation_x;
  let is_inside = (k < p.depth) & (down < p.height) & (across < p.width);
  return x_if(is_inside, row.start + (down * p.width + across) * p.channels + k - tap * $0);
}
fn load_a(row: Row, k: u32) -> vec4f { return vec4f($2); }
)",
      {group_channels, wide ? "vec4f" : "f32", repeat(wide ? 1 : 4, "window(row, k + #u), ")}));
}

}  // namespace

StepPtr bind_conv(const Binding& binding, const Backend& backend) {
  const ir::Attributes& attributes = binding.node.attributes;
  if (!attributes.flag(ir::kChannelsLastMark) || !binding.residences[1].is_constant) return nullptr;
  const Shape weights = binding.input_shape(1);
  const std::optional<gpu::Window> window = gpu::window_of(binding, std::span(weights).subspan(2));
  if (!window) return nullptr;
  const int64_t groups = attributes.integer("group", 1);
  const int64_t filters = weights[0] / groups;
  const int64_t channels = weights[1];
  const int64_t taps = product(weights, 2, weights.size());
  if (channels == 1 && filters == 1 && groups > 1) return depthwise_step(binding, *window);

  Gemm gemm{.batches = groups,
            .rows = element_count(binding.output_shape()) / weights[0],
            .depth = taps * channels,
            .columns = filters,
            .has_groups = true};
  Kernel& kernel = gemm.loads;
  if (gpu::is_pointwise(*window)) {
    read_quads(kernel, "a", binding, 0, channels % 4 == 0);
    kernel.add(fill(R"(
fn row_of(group: u32, m: u32) -> u32 { return m * $0 + group * p.depth; }
fn load_a(row: u32, k: u32) -> vec4f { return a4(row, k, p.depth, 1u); }
)",
                    {kernel.whole(window->channels)}));
  } else {
    load_windows(kernel, binding, *window, channels);
  }
  load_packed_weights(gemm, {groups, taps, channels, filters},
                      {filters * gemm.depth, 1, taps, gemm.depth},
                      float_type(backend.precision_of(binding.node)));
  return std::make_unique<GemmStep>(binding, std::move(gemm));
}

}  // namespace ferrule::webgpu
