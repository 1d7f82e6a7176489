// Pools and depthwise convolution. A thread takes a few channels of one output pixel, or of a few
// neighbouring ones.
#include <cfloat>

#include "backends/cuda/plugin/kernels/maths.h"
#include "backends/cuda/plugin/kernels/packs.h"

namespace ferrule::cuda {
namespace {

__host__ __device__ inline uint32_t output_count(const Window& w) {
  return w.images * w.output[0] * w.output[1] * w.channels;
}

/// The window of one element of the output.
struct Placed {
  /// `number` counts elements as if only every `spacing`th pixel of a line were there.
  FERRULE_DEVICE Placed(const Window& w, uint32_t number, uint32_t spacing = 1)
      : w(w), channel(number % w.channels) {
    const uint32_t pixel = number / w.channels;
    const uint32_t width = divide_up(w.output[1], spacing);
    line = pixel / width;
    column = pixel % width * spacing;
    image = line / w.output[0];
    corner[0] = static_cast<int32_t>(line % w.output[0]) * w.strides[0] - w.pads_begin[0];
    corner[1] = column * w.strides[1] - w.pads_begin[1];
  }

  // These take offsets from the window's corner. In unsigned arithmetic, a position in the padding
  // at either end is too large.
  FERRULE_DEVICE bool is_inside(uint32_t down, uint32_t across) const {
    return corner[0] + down < static_cast<uint32_t>(w.input[0]) &&
           corner[1] + across < static_cast<uint32_t>(w.input[1]);
  }
  FERRULE_DEVICE uint32_t offset(uint32_t down, uint32_t across) const {
    const uint32_t top = image * w.input[0] + corner[0];
    return ((top + down) * w.input[1] + corner[1] + across) * w.channels + channel;
  }

  /// As ops::taps_with_padding().
  FERRULE_DEVICE int32_t taps_with_padding(int axis) const {
    const int32_t room = w.input[axis] + w.pads_end[axis] - corner[axis];
    return w.dilations[axis] > 1 || room > w.kernel[axis] ? w.kernel[axis] : room;
  }

  const Window& w;
  int32_t channel;
  uint32_t line;  ///< The output row, counted across all images.
  int32_t column;
  uint32_t image;
  int32_t corner[2];
};

template <class T, int kWidth>
__global__ void pool_pixels(const __grid_constant__ Pool work) {
  wait_for_inputs();
  // The taps of a square of this side are loaded together.
  constexpr uint32_t kSide = 3;
  const Window& w = work.window;
  if (thread_number() >= output_count(w) / kWidth) return;
  const uint32_t number = thread_number() * kWidth;
  const Placed window(w, number);
  const float neutral = work.is_max ? -INFINITY : 0;
  const uint32_t height = w.kernel[0];
  const uint32_t width = w.kernel[1];
  Floats<kWidth> total = repeated<kWidth>(neutral);
  int32_t taps = 0;
  for (uint32_t top = 0; top < height; top += kSide) {
    for (uint32_t left = 0; left < width; left += kSide) {
      Loaded<T, kWidth> square[kSide * kSide];
#pragma unroll
      for (uint32_t i = 0; i < kSide * kSide; ++i) {
        const uint32_t row = top + i / kSide;
        const uint32_t column = left + i % kSide;
        const uint32_t down = row * w.dilations[0];
        const uint32_t across = column * w.dilations[1];
        const bool exists = row < height && column < width && window.is_inside(down, across);
        square[i] = Loaded<T, kWidth>(neutral);
        square[i].load_if(exists, work.x, window.offset(down, across));
        taps += exists;
      }
#pragma unroll
      for (const auto& tap : square) {
        total = work.is_max ? combined(BinaryOp::Max, total, tap.floats())
                            : combined(BinaryOp::Add, total, tap.floats());
      }
    }
  }
  if (work.is_max) return store(work.y, number, taps == 0 ? repeated<kWidth>(-FLT_MAX) : total);
  if (work.counts_padding) taps = window.taps_with_padding(0) * window.taps_with_padding(1);
  store(work.y, number, combined(BinaryOp::Div, total, repeated<kWidth>(static_cast<float>(taps))));
}

/// For any window.
template <int kWidth>
__global__ void convolve_channels(const __grid_constant__ Depthwise work) {
  wait_for_inputs();
  const Window& w = work.window;
  if (thread_number() >= output_count(w) / kWidth) return;
  const uint32_t number = thread_number() * kWidth;
  const Placed window(w, number);
  Floats<kWidth> sum = repeated<kWidth>(0);
  for (int32_t row = 0; row < w.kernel[0]; ++row) {
    for (int32_t column = 0; column < w.kernel[1]; ++column) {
      const uint32_t down = row * w.dilations[0];
      const uint32_t across = column * w.dilations[1];
      if (!window.is_inside(down, across)) continue;
      const Floats<kWidth> weights = load_as<float, kWidth>(
          work.weights.data, (row * w.kernel[1] + column) * w.channels + window.channel);
      const Floats<kWidth> x = load<kWidth>(work.x, window.offset(down, across));
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sum.at[i] += x.at[i] * weights.at[i];
    }
  }
  if (work.bias.data != nullptr) {
    sum = combined(BinaryOp::Add, sum, load<kWidth>(work.bias, window.channel));
  }
  if (work.addend.data != nullptr) {
    sum = combined(BinaryOp::Add, sum, load<kWidth>(work.addend, number));
  }
  store(work.y, number, activated(work.activation, sum));
}

/// The activations that mobile networks use. Inlining all the others would bloat each unrolled
/// kernel.
__host__ __device__ constexpr bool is_usual_activation(Activation::Kind kind) {
  using Kind = Activation::Kind;
  return kind == Kind::None || kind == Kind::Clip || kind == Kind::Swish || kind == Kind::HardSwish;
}

FERRULE_DEVICE Floats<kPack> usually_activated(const Activation& activation, Floats<kPack> values) {
  using Kind = Activation::Kind;
  const auto as = [&](Kind kind) {
    return activated({kind, activation.alpha, activation.beta}, values);
  };
  if (activation.kind == Kind::Clip) return as(Kind::Clip);
  if (activation.kind == Kind::Swish) return as(Kind::Swish);
  return activation.kind == Kind::HardSwish ? as(Kind::HardSwish) : values;
}

/// Small, as a thread needs many registers and a small image has few threads.
constexpr int kRowTileBlock = 128;

__host__ __device__ inline uint32_t row_tile_count(const Window& w, uint32_t pixels) {
  return w.images * w.output[0] * divide_up(w.output[1], pixels) * (w.channels / kPack);
}

/// For a square window without dilation. A thread computes `kPixels` neighbouring pixels of a row,
/// which share their weights and most of their input. `kStride` matters only if there are several.
template <class T, int kSide, int kPixels, int kStride>
__global__ void __launch_bounds__(kRowTileBlock)
    convolve_row_tiles(const __grid_constant__ Depthwise work) {
  wait_for_inputs();
  constexpr int kReach = (kPixels - 1) * kStride + kSide;
  const Window& w = work.window;
  if (thread_in_grid() >= row_tile_count(w, kPixels)) return;
  const Placed window(w, thread_in_grid() * kPack, kPixels);
  Loaded<float, kPack> bias(0);
  bias.load_if(work.bias.data != nullptr, work.bias, window.channel);
  Loaded<T, kPack> input[kSide][kReach];
#pragma unroll
  for (int row = 0; row < kSide; ++row) {
#pragma unroll
    for (int column = 0; column < kReach; ++column) {
      input[row][column] = Loaded<T, kPack>(0);
      input[row][column].load_if(window.is_inside(row, column), work.x, window.offset(row, column));
    }
  }
  Floats<kPack> sums[kPixels] = {};
#pragma unroll
  for (int tap = 0; tap < kSide * kSide; ++tap) {
    const Floats<kPack> weights =
        load_as<float, kPack>(work.weights.data, tap * w.channels + window.channel);
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const Floats<kPack> x = input[tap / kSide][pixel * kStride + tap % kSide].floats();
#pragma unroll
      for (int i = 0; i < kPack; ++i) sums[pixel].at[i] += x.at[i] * weights.at[i];
    }
  }
#pragma unroll
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    if (window.column + pixel >= w.output[1]) break;
    const uint32_t number =
        (window.line * w.output[1] + window.column + pixel) * w.channels + window.channel;
    Floats<kPack> sum = combined(BinaryOp::Add, sums[pixel], bias.floats());
    if (work.addend.data != nullptr) {
      sum = combined(BinaryOp::Add, sum, load<kPack>(work.addend, number));
    }
    store(work.y, number, usually_activated(work.activation, sum));
  }
}

template <class T, int kSide>
cudaError_t start_depthwise(const Depthwise& work, cudaStream_t stream) {
  constexpr int kPixels = 4;
  // With fewer results, several pixels for each thread would leave most of a GPU idle. Both
  // variants add in the same order.
  constexpr uint32_t kManyResults = 1 << 18;
  const Window& w = work.window;
  const bool is_tiled = output_count(w) >= kManyResults && w.strides[1] <= 2;
  const auto kernel = !is_tiled           ? convolve_row_tiles<T, kSide, 1, 1>
                      : w.strides[1] == 1 ? convolve_row_tiles<T, kSide, kPixels, 1>
                                          : convolve_row_tiles<T, kSide, kPixels, 2>;
  return start_blocks(kernel, work,
                      divide_up(row_tile_count(w, is_tiled ? kPixels : 1), kRowTileBlock),
                      kRowTileBlock, stream);
}

}  // namespace

cudaError_t launch(const Pool& work, cudaStream_t stream) {
  const int width = pack_width({work.x, work.y}, {static_cast<uint32_t>(work.window.channels)});
  return with_pack_type(work.x.type, width, [&]<class T, int kWidth>(Pack<T, kWidth>) {
    return start(pool_pixels<T, kWidth>, work, output_count(work.window) / kWidth, stream);
  });
}

cudaError_t launch(const Depthwise& work, cudaStream_t stream) {
  const Window& w = work.window;
  if (w.channels % kPack != 0 ||
      !can_pack({work.x, work.weights, work.bias, work.addend, work.y})) {
    return start(convolve_channels<1>, work, output_count(w), stream);
  }
  const int32_t side = w.kernel[0];
  if ((side != 3 && side != 5) || w.kernel[1] != side || w.dilations[0] != 1 ||
      w.dilations[1] != 1 || !is_usual_activation(work.activation.kind) ||
      (work.bias.data != nullptr && work.bias.type != DataType::Float32)) {
    return start(convolve_channels<kPack>, work, output_count(w) / kPack, stream);
  }
  return with_float_type(work.x.type, [&]<class T>(T) {
    return side == 3 ? start_depthwise<T, 3>(work, stream) : start_depthwise<T, 5>(work, stream);
  });
}

}  // namespace ferrule::cuda
