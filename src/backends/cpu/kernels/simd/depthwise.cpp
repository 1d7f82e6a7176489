// Direct depthwise convolution on NHWC images, with a channel in each SIMD lane.
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// Computes kPixels outputs from `first` on. At most kTaps / 2 inputs at each end may be padding.
/// Each input is loaded once and added to every sum that needs it.
template <int kPixels, int kTaps, int kStride>
__attribute__((flatten)) void convolve_pixels(const DepthwiseRow& row, int64_t first) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  const int64_t channels = row.channels;
  const int64_t step = row.all_channels;
  const int64_t left = first * kStride - row.pad_left;
  const int64_t right = row.input_width - left;
  const int64_t kernel_rows = row.kernel_rows;
  const Epilogue epilogue(row.activation);

  for (int64_t next = 0; next < channels; next += kLanes) {
    // The last vector overlaps its neighbour, rather than being partial.
    const int64_t channel = smaller(next, channels - kLanes);
    Vector sums[kPixels];
    const Vector bias = row.bias == nullptr ? zero() : load(row.bias + channel);
    FERRULE_UNROLL
    for (int p = 0; p < kPixels; ++p) sums[p] = bias;

    const float* weight = row.weights + channel;
    for (int64_t y = 0; y < kernel_rows; ++y) {
      Vector taps[kTaps];
      FERRULE_UNROLL
      for (int t = 0; t < kTaps; ++t, weight = opaque(weight + step)) taps[t] = load(weight);
      // The address is an integer, because it may start in the padding.
      uintptr_t at =
          reinterpret_cast<uintptr_t>(row.inputs[y]) + (left * channels + channel) * sizeof(float);
      FERRULE_UNROLL
      for (int i = 0; i < kColumns; ++i, at = opaque(at + channels * sizeof(float))) {
        if (i < kTaps / 2 && i < -left) continue;
        if (i >= kColumns - kTaps / 2 && i >= right) continue;
        const Vector x = load(reinterpret_cast<const float*>(at));  // NOLINT(*-no-int-to-ptr)
        FERRULE_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          const int tap = i - p * kStride;
          if (tap >= 0 && tap < kTaps) accumulate(sums[p], x, taps[tap]);
        }
      }
    }

    float* out = row.output + first * step + channel;
    if (epilogue.clips) {
      FERRULE_UNROLL
      for (int p = 0; p < kPixels; ++p) sums[p] = epilogue(sums[p]);
    }
    FERRULE_UNROLL
    for (int p = 0; p < kPixels; ++p, out = opaque(out + step)) store(sums[p], out);
  }
}

/// Any kernel, stride, dilation and channels, one output at a time.
__attribute__((flatten)) void convolve_pixel(const DepthwiseRow& row, int64_t pixel) {
  const int64_t channels = row.channels;
  const int64_t left = pixel * row.stride - row.pad_left;
  const auto taps_before = [&](int64_t column) {
    if (column <= left) return int64_t{0};
    const int64_t distance = column - left;
    return smaller(row.kernel_width,
                   row.dilation == 1 ? distance : (distance - 1) / row.dilation + 1);
  };
  const int64_t first_tap = taps_before(0);
  const int64_t end_tap = taps_before(row.input_width);
  const Epilogue epilogue(row.activation);

  const auto convolve = [&]<int kVectors>(auto part) {
    Vector sums[kVectors];
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[v] = row.bias == nullptr ? zero() : part.read(row.bias + v * kLanes);
    }
    for (int64_t y = 0; y < row.kernel_rows; ++y) {
      for (int64_t t = first_tap; t < end_tap; ++t) {
        const float* input = row.inputs[y] + (left + t * row.dilation) * channels;
        const float* weights = row.weights + (y * row.kernel_width + t) * row.all_channels;
        FERRULE_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          accumulate(sums[v], part.read(input + v * kLanes), part.read(weights + v * kLanes));
        }
      }
    }
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      part.write(epilogue(sums[v]), row.output + pixel * row.all_channels + v * kLanes);
    }
  };
  int64_t at = 0;
  for (; at + 4 * kLanes <= channels; at += 4 * kLanes) convolve.operator()<4>(Whole{at});
  for_each_vector(channels, [&](auto part) { convolve.operator()<1>(part); }, at);
}

using PixelKernel = void (*)(const DepthwiseRow&, int64_t);

template <int kPixels>
PixelKernel pixel_kernel(const DepthwiseRow& row) {
  if (row.dilation != 1 || row.stride > 2 || row.channels < kLanes) return nullptr;
  const bool strided = row.stride == 2;
  switch (row.kernel_width) {
    case 3:
      return strided ? convolve_pixels<kPixels, 3, 2> : convolve_pixels<kPixels, 3, 1>;
    case 5:
      return strided ? convolve_pixels<kPixels, 5, 2> : convolve_pixels<kPixels, 5, 1>;
    case 7:
      return strided ? nullptr : convolve_pixels<kPixels, 7, 1>;
    default:
      return nullptr;
  }
}

}  // namespace

void depthwise(const DepthwiseRow& row) {
  // The last group of outputs overlaps the one before it. The group size that repeats less work is
  // chosen.
  const int64_t width = row.output_width;
  const int64_t pixels = (width + 7) / 8 * 8 <= (width + 6) / 7 * 7 ? 8 : 7;
  const PixelKernel kernel = pixels == 8 ? pixel_kernel<8>(row) : pixel_kernel<7>(row);
  const int64_t margin = row.kernel_width / 2;
  for (int64_t next = 0; next < width; next += pixels) {
    const int64_t first = smaller(next, width - pixels);
    const int64_t left = first * row.stride - row.pad_left;
    if (kernel != nullptr && first >= 0 && left >= -margin &&
        left + (pixels - 1) * row.stride + row.kernel_width <= row.input_width + margin) {
      kernel(row, first);
    } else {
      for (int64_t x = next; x < smaller(next + pixels, width); ++x) convolve_pixel(row, x);
    }
  }
  Epilogue(row.activation).finish(row.output, row.channels, width, row.all_channels);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
