// Resizing, converting and normalising a picture. A thread takes one pixel of the result.
#include "backends/cuda/plugin/kernels/elements.h"

namespace ferrule::cuda {
namespace {

FERRULE_DEVICE int32_t sample_at(const Sampling& sampling, int sample, int32_t at, int32_t chroma) {
  if (sampling.layout == Sampling::Layout::Packed) return sampling.planes[0][at + sample];
  if (sample == 0) return sampling.planes[0][at];
  return sampling.layout == Sampling::Layout::TwoPlanes ? sampling.planes[1][chroma + sample - 1]
                                                        : sampling.planes[sample][chroma];
}

FERRULE_DEVICE int32_t level_at(const Sampling& sampling, int channel, int32_t at, int32_t chroma) {
  int32_t sum = Sampling::kRounding;
#pragma unroll
  for (int i = 0; i < 3; ++i) {
    sum +=
        ((sample_at(sampling, i, at, chroma) - sampling.zeros[i]) * sampling.factors[channel][i]) &
        sampling.mask;
  }
  const int32_t level = sum >> Sampling::kColorBits;
  return level < 0 ? 0 : level > 255 ? 255 : level;
}

FERRULE_DEVICE float element_at(const Sampling& sampling, int channel, const Taps& row,
                                const Taps& column) {
  int32_t sum = 2;
#pragma unroll
  for (int y = 0; y < 2; ++y) {
    const int32_t left = level_at(sampling, channel, row.plane[y] + column.plane[0],
                                  row.chroma[y] + column.chroma[0]);
    const int32_t right = level_at(sampling, channel, row.plane[y] + column.plane[1],
                                   row.chroma[y] + column.chroma[1]);
    const int32_t line = ((left << Taps::kWeightBits) + (right - left) * column.weight) >> 4;
    sum += (line * (y == 0 ? (1 << Taps::kWeightBits) - row.weight : row.weight)) >> 16;
  }
  return fmaf(static_cast<float>(sum >> 2), sampling.gain[channel], sampling.bias[channel]);
}

__global__ void sample_pixels(const __grid_constant__ SamplePicture work) {
  wait_for_inputs();
  const Sampling& sampling = work.sampling;
  const int32_t pixels = work.height * work.width;
  const auto pixel = static_cast<int32_t>(thread_number());
  if (pixel >= pixels) return;
  const int32_t y = pixel / work.width - sampling.top;
  const int32_t x = pixel % work.width - sampling.left;
  const bool is_shown = y >= 0 && y < sampling.row_count && x >= 0 && x < sampling.column_count;
  for (int c = 0; c < sampling.channels; ++c) {
    const float value =
        is_shown ? element_at(sampling, c, sampling.rows[y], sampling.columns[x]) : sampling.pad[c];
    const int32_t at = work.is_channels_last ? pixel * sampling.channels + c : c * pixels + pixel;
    if (is_float(work.y.type)) {
      store_one(work.y, at, value);
    } else {
      store_whole(work.y, at, static_cast<int64_t>(value));
    }
  }
}

}  // namespace

cudaError_t launch(const SamplePicture& work, cudaStream_t stream) {
  return start(sample_pixels, work, static_cast<uint64_t>(work.height) * work.width, stream);
}

}  // namespace ferrule::cuda
