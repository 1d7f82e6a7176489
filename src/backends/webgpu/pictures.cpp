// Resizing, converting and normalising a picture, as base/sampling.h describes. A thread takes one
// pixel of the result.
#include "backends/gpu/placement.h"
#include "backends/webgpu/stream_kernels.h"

namespace ferrule::webgpu {
namespace {

static_assert(sizeof(Taps) == 5 * sizeof(int32_t) && Taps::kWeightBits == 11);

// `$0` gives the three samples of a pixel, and `$1` writes each channel.
constexpr std::string_view kSamplePixel = R"(
struct Taps { plane: vec2u, chroma: vec2u, weight: i32 }
fn taps(at: u32) -> Taps {
  return Taps(vec2u(picture_word(at), picture_word(at + 1u)),
              vec2u(picture_word(at + 2u), picture_word(at + 3u)), i32(picture_word(at + 4u)));
}
fn samples(at: u32, chroma: u32) -> vec3i {
  return vec3i($0) - bitcast<vec3i>(vec3u(p.zero0, p.zero1, p.zero2));
}
fn level(values: vec3i, factors: vec3i) -> i32 {
  let terms = (values * factors) & vec3i(bitcast<i32>(p.mask));
  return clamp((terms.x + terms.y + terms.z + i32(ROUNDING)) >> COLOR_BITS, 0, 255);
}
fn blend_line(left: vec3i, right: vec3i, factors: vec3i, weight: i32) -> i32 {
  let first = level(left, factors);
  return ((first << 11u) + (level(right, factors) - first) * weight) >> 4u;
}
fn sample_pixel(i: u32) {
  let down = i / p.width - p.top;
  let across = i % p.width - p.left;
  let is_shown = down < p.row_count && across < p.column_count;
  let row = taps(p.rows + 5u * select(0u, down, is_shown));
  let column = taps(p.columns + 5u * select(0u, across, is_shown));
  let upper_left = samples(row.plane.x + column.plane.x, row.chroma.x + column.chroma.x);
  let upper_right = samples(row.plane.x + column.plane.y, row.chroma.x + column.chroma.y);
  let lower_left = samples(row.plane.y + column.plane.x, row.chroma.y + column.chroma.x);
  let lower_right = samples(row.plane.y + column.plane.y, row.chroma.y + column.chroma.y);
$1}
)";

constexpr std::string_view kSampleChannel = R"({
  let factors = bitcast<vec3i>(vec3u($0, $1, $2));
  let upper = blend_line(upper_left, upper_right, factors, column.weight);
  let lower = blend_line(lower_left, lower_right, factors, column.weight);
  let blend = (((upper * (2048 - row.weight)) >> 16u) + ((lower * row.weight) >> 16u) + 2) >> 2u;
  let value = select($3, fma(f32(blend), $4, $5), is_shown);
  store_y(i * p.pixel_step + $6, $7);
}
)";

}  // namespace

Kernel picture_kernel(const gpu::PictureSampling& task, std::vector<gpu::Ref>& refs) {
  const Sampling& sampling = task.sampling;
  const int64_t pixels = int64_t{task.height} * task.width;
  Kernel kernel;
  // The taps and the planes are parts of one upload.
  kernel.read("picture", {Source::Kind::Input}, INT32_MAX);
  kernel.write("y", {Source::Kind::Output}, pixels * sampling.channels);
  refs = {{{task.columns.buffer}, DataType::UInt8}, task.result};
  kernel.define("ROUNDING", Sampling::kRounding);
  kernel.define("COLOR_BITS", Sampling::kColorBits);
  kernel.set("columns", static_cast<int64_t>(task.columns.offset / sizeof(int32_t)));
  kernel.set("rows", static_cast<int64_t>(task.rows.offset / sizeof(int32_t)));
  kernel.set("width", task.width);
  kernel.set("top", sampling.top);
  kernel.set("left", sampling.left);
  kernel.set("row_count", sampling.row_count);
  kernel.set("column_count", sampling.column_count);
  kernel.set("mask", sampling.mask);
  kernel.set("pixel_step", task.is_channels_last ? sampling.channels : 1);

  std::string samples;
  for (int i = 0; i < 3; ++i) {
    kernel.set("zero" + std::to_string(i), sampling.zeros[i]);
    const int plane = std::min(i, static_cast<int>(sampling.layout));
    const auto start = static_cast<int64_t>(task.planes[plane].offset) + i - plane;
    samples +=
        fill("i32(picture($0 + $1).x), ", {kernel.whole(start), plane == 0 ? "at" : "chroma"});
  }
  std::string channels;
  for (int c = 0; c < sampling.channels; ++c) {
    const int32_t* factors = sampling.factors[c];
    channels +=
        fill(kSampleChannel,
             {kernel.whole(factors[0]), kernel.whole(factors[1]), kernel.whole(factors[2]),
              kernel.real(sampling.pad[c]), kernel.real(sampling.gain[c]),
              kernel.real(sampling.bias[c]), kernel.whole(task.is_channels_last ? c : c * pixels),
              gpu::is_device_float(task.result.type) ? "value" : "to_whole(value)"});
  }
  kernel.add(fill(kSamplePixel, {samples, channels}));
  kernel.for_each(pixels, 1, "sample_pixel(i);");
  return kernel;
}

}  // namespace ferrule::webgpu
