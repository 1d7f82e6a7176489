// Direct depthwise convolution on NHWC images, with a channel in each SIMD lane. A convolution
// whose groups are narrower than a vector is the sum of several, each of one channel of every
// group.
#include "backends/cpu/kernels/simd/maths.h"

namespace ferrule::cpu::FERRULE_TARGET {
namespace {

/// Fills each group of `size` lanes with its lane `member`.
FERRULE_INLINE auto lanes_of_member(int64_t size, int64_t member) {
  const hn::RebindToSigned<Tag> integers;
  const auto firsts =
      hn::And(hn::Iota(integers, 0), hn::Set(integers, static_cast<int32_t>(-size)));
  return hn::IndicesFromVec(kTag, firsts + hn::Set(integers, static_cast<int32_t>(member)));
}

/// With masked loads and stores that cost nothing, fewer channels than lanes are no special case.
constexpr bool kHasFreeMasks = kLanes == 16;

/// Computes kPixels outputs from `first` on. At most kTaps / 2 inputs at each end may be padding.
/// Each input is loaded once and added to every sum that needs it.
template <int kPixels, int kTaps, int kStride, bool kGrouped = false>
__attribute__((flatten)) void convolve_pixels(const DepthwiseRow& row, int64_t first) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  const int64_t channels = row.channels;
  const int64_t step = row.all_channels;
  const int64_t input_step = row.input_step;
  const int64_t output_step = row.output_step;
  const int64_t left = first * kStride - row.pad_left;
  const int64_t right = row.input_width - left;
  const int64_t kernel_rows = row.kernel_rows;
  const Epilogue epilogue(row.activation);
  const int64_t members = kGrouped ? row.group_size : 1;
  const Partial part{0, kHasFreeMasks ? smaller(channels, kLanes) : kLanes};
  const auto read = [&](const float* from) { return kHasFreeMasks ? part.read(from) : load(from); };

  for (int64_t next = 0; next < channels; next += kLanes) {
    // The last vector overlaps its neighbour, rather than being partial.
    const int64_t channel = smaller(next, channels - part.count);
    Vector sums[kPixels];
    const Vector bias = row.bias == nullptr ? zero() : read(row.bias + channel);
    FERRULE_UNROLL
    for (int p = 0; p < kPixels; ++p) sums[p] = bias;

    const float* weight = row.weights + channel;
    for (int64_t y = 0, member = 0; y < kernel_rows;) {
      Vector taps[kTaps];
      FERRULE_UNROLL
      for (int t = 0; t < kTaps; ++t, weight = opaque(weight + step)) taps[t] = read(weight);
      // The address is an integer, because it may start in the padding.
      uintptr_t at = reinterpret_cast<uintptr_t>(row.inputs[y]) +
                     (left * input_step + channel) * sizeof(float);
      FERRULE_UNROLL
      for (int i = 0; i < kColumns; ++i, at = opaque(at + input_step * sizeof(float))) {
        if (i < kTaps / 2 && i < -left) continue;
        if (i >= kColumns - kTaps / 2 && i >= right) continue;
        Vector x = read(reinterpret_cast<const float*>(at));  // NOLINT(*-no-int-to-ptr)
        if constexpr (kGrouped) x = hn::TableLookupLanes(x, lanes_of_member(members, member));
        FERRULE_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          const int tap = i - p * kStride;
          if (tap >= 0 && tap < kTaps) accumulate(sums[p], x, taps[tap]);
        }
      }
      if (++member < members) continue;
      member = 0;
      ++y;
    }

    float* out = row.output + first * output_step + channel;
    if (epilogue.clips) {
      FERRULE_UNROLL
      for (int p = 0; p < kPixels; ++p) sums[p] = epilogue(sums[p]);
    }
    FERRULE_UNROLL
    for (int p = 0; p < kPixels; ++p, out = opaque(out + output_step)) {
      kHasFreeMasks ? part.write(sums[p], out) : store(sums[p], out);
    }
  }
}

/// kPixels outputs of any kernel, stride and dilation. Each multiply-add has its own load.
template <int kPixels>
__attribute__((flatten)) void convolve_any_pixels(const DepthwiseRow& row, int64_t first) {
  const int64_t channels = row.channels;
  const int64_t left = first * row.stride - row.pad_left;
  const int64_t step = row.stride * row.input_step;
  const Epilogue epilogue(row.activation);
  for_each_vector(channels, [&](auto part) {
    Vector sums[kPixels];
    FERRULE_UNROLL
    for (int p = 0; p < kPixels; ++p) sums[p] = row.bias == nullptr ? zero() : part.read(row.bias);
    const float* weight = row.weights;
    for (int64_t y = 0; y < row.kernel_rows; ++y) {
      for (int64_t t = 0; t < row.kernel_width; ++t, weight += row.all_channels) {
        const Vector tap = part.read(weight);
        const int64_t column = left + t * row.dilation;
        if (column >= 0 && column + (kPixels - 1) * row.stride < row.input_width) {
          const float* x = row.inputs[y] + column * row.input_step;
          FERRULE_UNROLL
          for (int p = 0; p < kPixels; ++p) accumulate(sums[p], part.read(x + p * step), tap);
          continue;
        }
        FERRULE_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          const int64_t at = column + p * row.stride;
          if (at < 0 || at >= row.input_width) continue;
          accumulate(sums[p], part.read(row.inputs[y] + at * row.input_step), tap);
        }
      }
    }
    FERRULE_UNROLL
    for (int p = 0; p < kPixels; ++p) {
      part.write(epilogue(sums[p]), row.output + (first + p) * row.output_step);
    }
  });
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
    const float* of_row = row.weights;
    for (int64_t y = 0; y < row.kernel_rows; ++y) {
      for (int64_t member = 0; member < row.group_size; ++member) {
        for (int64_t t = first_tap; t < end_tap; ++t) {
          const float* input = row.inputs[y] + (left + t * row.dilation) * row.input_step;
          const float* weights = of_row + t * row.all_channels;
          FERRULE_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            Vector x = part.read(input + v * kLanes);
            if (row.group_size > 1)
              x = hn::TableLookupLanes(x, lanes_of_member(row.group_size, member));
            accumulate(sums[v], x, part.read(weights + v * kLanes));
          }
        }
        of_row += row.kernel_width * row.all_channels;
      }
    }
    FERRULE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      part.write(epilogue(sums[v]), row.output + pixel * row.output_step + v * kLanes);
    }
  };
  int64_t at = 0;
  for (; at + 4 * kLanes <= channels; at += 4 * kLanes) convolve.operator()<4>(Whole{at});
  for_each_vector(channels, [&](auto part) { convolve.operator()<1>(part); }, at);
}

using PixelKernel = void (*)(const DepthwiseRow&, int64_t);

template <int kPixels>
PixelKernel pixel_kernel(const DepthwiseRow& row) {
  if (row.dilation != 1 || row.stride > 2 || (row.channels < kLanes && !kHasFreeMasks))
    return nullptr;
  const bool strided = row.stride == 2;
  if (row.group_size > 1) {
    if (row.kernel_width != 3) return nullptr;
    return strided ? convolve_pixels<kPixels, 3, 2, true> : convolve_pixels<kPixels, 3, 1, true>;
  }
  if constexpr (kRegisters == 32) {
    if (row.kernel_width == 7 && strided) return convolve_pixels<kPixels, 7, 2>;
    if (row.kernel_width == 9) {
      return strided ? convolve_pixels<kPixels, 9, 2> : convolve_pixels<kPixels, 9, 1>;
    }
  }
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
  int64_t pixels = (width + 7) / 8 * 8 <= (width + 6) / 7 * 7 ? 8 : 7;
  PixelKernel kernel = pixels == 8 ? pixel_kernel<8>(row) : pixel_kernel<7>(row);
  if constexpr (!HWY_ARCH_WASM) {
    if (width < 7 || (width > 8 && width <= 12)) {
      pixels = 4;
      kernel = pixel_kernel<4>(row);
    }
  }
  const int64_t margin = row.kernel_width / 2;
  for (int64_t next = 0; next < width; next += pixels) {
    const int64_t first = smaller(next, width - pixels);
    const int64_t left = first * row.stride - row.pad_left;
    if (kernel != nullptr && first >= 0 && left >= -margin &&
        left + (pixels - 1) * row.stride + row.kernel_width <= row.input_width + margin) {
      kernel(row, first);
    } else if (row.group_size == 1 && first >= 0 && !HWY_ARCH_WASM) {
      (pixels == 8   ? convolve_any_pixels<8>
       : pixels == 7 ? convolve_any_pixels<7>
                     : convolve_any_pixels<4>)(row, first);
    } else {
      for (int64_t x = next; x < smaller(next + pixels, width); ++x) convolve_pixel(row, x);
    }
  }
  Epilogue(row.activation).finish(row.output, row.channels, width, row.output_step);
}

}  // namespace ferrule::cpu::FERRULE_TARGET
