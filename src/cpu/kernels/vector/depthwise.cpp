#include "cpu/kernels/vector/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// Calls `body` with the first channel of each vector. The last one overlaps its neighbour, rather
/// than being partial.
template <class Body>
FERRULE_INLINE void for_each_channel_vector(int64_t channels, const Body& body) {
  for (int64_t next = 0; next < channels; next += kLanes) body(smaller(next, channels - kLanes));
}

/// kPixels outputs from `first` on. Each input is loaded once and goes to every sum that needs it.
template <int kPixels, int kTaps, int kStride>
__attribute__((flatten)) void convolve_pixels(const DepthwiseRow& row, int64_t first) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  const int64_t channels = row.channels;
  const int64_t left = first * kStride - row.pad_left;
  uint32_t inside = 0;
  for (int i = 0; i < kColumns; ++i) {
    if (left + i >= 0 && left + i < row.input_width) inside |= 1U << i;
  }
  const Epilogue epilogue(row.activation);

  for_each_channel_vector(channels, [&](int64_t channel) {
    Vector sums[kPixels];
    const Vector bias = row.bias == nullptr ? zero() : load(row.bias + channel);
    FERRULE_UNROLL
    for (int p = 0; p < kPixels; ++p) sums[p] = bias;

    const float* weight = row.weights + channel;
    for (int64_t y = 0; y < row.kernel_rows; ++y) {
      Vector taps[kTaps];
      FERRULE_UNROLL
      for (int t = 0; t < kTaps; ++t, weight += channels) taps[t] = load(weight);
      int64_t at = y * row.input_row_step + left * channels + channel;
      FERRULE_UNROLL
      for (int i = 0; i < kColumns; ++i, at += channels) {
        if (__builtin_expect((inside >> i & 1) == 0, 0)) continue;
        const Vector x = load(row.input + at);
        FERRULE_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          const int tap = i - p * kStride;
          if (tap >= 0 && tap < kTaps) sums[p] = hn::MulAdd(x, taps[tap], sums[p]);
        }
      }
    }

    float* out = row.output + first * channels + channel;
    if (epilogue.clips) {
      FERRULE_UNROLL
      for (int p = 0; p < kPixels; ++p) sums[p] = epilogue(sums[p]);
    }
    FERRULE_UNROLL
    for (int p = 0; p < kPixels; ++p, out += channels) store(sums[p], out);
  });
}

/// Any kernel, stride and dilation, one output at a time.
void convolve_pixel(const DepthwiseRow& row, int64_t pixel) {
  const int64_t left = pixel * row.stride - row.pad_left;
  const auto taps_before = [&](int64_t column) {
    return column <= left ? 0 : smaller(row.kernel_width, (column - left - 1) / row.dilation + 1);
  };
  const int64_t first_tap = taps_before(0);
  const int64_t end_tap = taps_before(row.input_width);
  const Epilogue epilogue(row.activation);
  for_each_channel_vector(row.channels, [&](int64_t channel) {
    Vector sum = row.bias == nullptr ? zero() : load(row.bias + channel);
    for (int64_t y = 0; y < row.kernel_rows; ++y) {
      const float* input = row.input + y * row.input_row_step + channel;
      const float* weights = row.weights + y * row.kernel_width * row.channels + channel;
      for (int64_t t = first_tap; t < end_tap; ++t) {
        sum = hn::MulAdd(load(input + (left + t * row.dilation) * row.channels),
                         load(weights + t * row.channels), sum);
      }
    }
    store(epilogue(sum), row.output + pixel * row.channels + channel);
  });
}

using PixelKernel = void (*)(const DepthwiseRow&, int64_t);

template <int kPixels>
PixelKernel pixel_kernel(const DepthwiseRow& row) {
  if (row.dilation != 1 || row.stride > 2) return nullptr;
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
  // The last group overlaps the one before, so the group size that repeats less work is taken.
  const int64_t width = row.output_width;
  int64_t pixels = (width + 7) / 8 * 8 <= (width + 6) / 7 * 7 ? 8 : 7;
  PixelKernel kernel = pixels == 8 ? pixel_kernel<8>(row) : pixel_kernel<7>(row);
  if (kernel == nullptr || width < pixels) {
    kernel = convolve_pixel;
    pixels = 1;
  }
  for (int64_t next = 0; next < width; next += pixels) kernel(row, smaller(next, width - pixels));
  Epilogue(row.activation).finish(row.output, width * row.channels);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
