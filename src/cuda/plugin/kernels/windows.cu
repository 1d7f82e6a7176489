// Pools and depthwise convolution. A thread takes a few channels of one output pixel.
#include <cfloat>

#include "cuda/plugin/kernels/maths.h"

namespace ferrule::cuda {
namespace {

__host__ __device__ inline uint32_t output_count(const Window& w) {
  return w.images * w.output[0] * w.output[1] * w.channels;
}

/// The window of one element of the output.
struct Placed {
  FERRULE_DEVICE Placed(const Window& w, uint32_t number) : w(w), channel(number % w.channels) {
    const uint32_t pixel = number / w.channels;
    const uint32_t line = pixel / w.output[1];
    image = line / w.output[0];
    corner[0] = static_cast<int32_t>(line % w.output[0]) * w.strides[0] - w.pads_begin[0];
    corner[1] = static_cast<int32_t>(pixel % w.output[1]) * w.strides[1] - w.pads_begin[1];
  }

  /// Calls visit(the tap's number, its offset in the input) for the taps that are not padding.
  template <class Visit>
  FERRULE_DEVICE void for_each_tap(const Visit& visit) const {
    for (int32_t row = 0; row < w.kernel[0]; ++row) {
      const int32_t y = corner[0] + row * w.dilations[0];
      if (y < 0 || y >= w.input[0]) continue;
      for (int32_t column = 0; column < w.kernel[1]; ++column) {
        const int32_t x = corner[1] + column * w.dilations[1];
        if (x < 0 || x >= w.input[1]) continue;
        visit(row * w.kernel[1] + column,
              ((image * w.input[0] + y) * w.input[1] + x) * w.channels + channel);
      }
    }
  }

  /// As ops::taps_with_padding().
  FERRULE_DEVICE int32_t taps_with_padding(int axis) const {
    const int32_t room = w.input[axis] + w.pads_end[axis] - corner[axis];
    return w.dilations[axis] > 1 || room > w.kernel[axis] ? w.kernel[axis] : room;
  }

  const Window& w;
  int32_t channel;
  int32_t image;
  int32_t corner[2];
};

template <int kWidth>
__global__ void pool_pixels(const __grid_constant__ Pool work) {
  wait_for_inputs();
  if (thread_number() >= output_count(work.window) / kWidth) return;
  const uint32_t number = thread_number() * kWidth;
  const Placed window(work.window, number);
  Floats<kWidth> total = repeated<kWidth>(work.is_max ? -INFINITY : 0);
  int32_t taps = 0;
  window.for_each_tap([&](int32_t, int32_t offset) {
    total =
        combined(work.is_max ? BinaryOp::Max : BinaryOp::Add, total, load<kWidth>(work.x, offset));
    ++taps;
  });
  if (work.is_max) return store(work.y, number, taps == 0 ? repeated<kWidth>(-FLT_MAX) : total);
  if (work.counts_padding) taps = window.taps_with_padding(0) * window.taps_with_padding(1);
  store(work.y, number, combined(BinaryOp::Div, total, repeated<kWidth>(static_cast<float>(taps))));
}

template <int kWidth>
__global__ void convolve_channels(const __grid_constant__ Depthwise work) {
  wait_for_inputs();
  if (thread_number() >= output_count(work.window) / kWidth) return;
  const uint32_t number = thread_number() * kWidth;
  const Placed window(work.window, number);
  Floats<kWidth> sum = repeated<kWidth>(0);
  window.for_each_tap([&](int32_t tap, int32_t offset) {
    const Floats<kWidth> x = load<kWidth>(work.x, offset);
    const Floats<kWidth> weights =
        load<kWidth>(work.weights, tap * work.window.channels + window.channel);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sum.at[i] += x.at[i] * weights.at[i];
  });
  if (work.bias.data != nullptr) {
    sum = combined(BinaryOp::Add, sum, load<kWidth>(work.bias, window.channel));
  }
  if (work.addend.data != nullptr) {
    sum = combined(BinaryOp::Add, sum, load<kWidth>(work.addend, number));
  }
  store(work.y, number, activated(work.activation, sum));
}

}  // namespace

cudaError_t launch(const Pool& work, cudaStream_t stream) {
  const uint32_t count = output_count(work.window);
  return work.window.channels % kPack == 0 && can_pack({work.x, work.y})
             ? start(pool_pixels<kPack>, work, count / kPack, stream)
             : start(pool_pixels<1>, work, count, stream);
}

cudaError_t launch(const Depthwise& work, cudaStream_t stream) {
  const uint32_t count = output_count(work.window);
  return work.window.channels % kPack == 0 &&
                 can_pack({work.x, work.weights, work.bias, work.addend, work.y})
             ? start(convolve_channels<kPack>, work, count / kPack, stream)
             : start(convolve_channels<1>, work, count, stream);
}

}  // namespace ferrule::cuda
