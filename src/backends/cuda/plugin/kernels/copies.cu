// Copies, which may pad, transpose, join, split and convert.
#include <algorithm>

#include "backends/cuda/plugin/kernels/packs.h"

namespace ferrule::cuda {
namespace {

/// Whether the position is inside the box that is read, judging by the first `rank` axes.
FERRULE_DEVICE bool is_in_box(const Copy& work, const Position& position, int rank) {
  bool is_inside = true;
#pragma unroll
  for (int axis = 0; axis < kMostAxes; ++axis) {
    is_inside &= axis >= rank ||
                 (position.at[axis] >= work.first[axis] && position.at[axis] < work.last[axis]);
  }
  return is_inside;
}

template <int kWidth>
__global__ void copy_elements(const __grid_constant__ Copy work) {
  wait_for_inputs();
  if (thread_number() >= work.axes.count / kWidth) return;
  const Position position(work.axes, thread_number() * kWidth);
  if (work.pads && !is_in_box(work, position, work.axes.rank)) {
    return store(work.to.ref, position.in(work.to), repeated<kWidth>(work.fill));
  }
  move<kWidth>(work.from.ref, position.in(work.from), work.to.ref, position.in(work.to));
}

/// The longest last axis that one thread takes whole, as it does the channels of a picture.
constexpr uint32_t kShortAxis = 8;

/// A copy whose last axis is described separately. `copy` has the other axes.
struct PixelCopy {
  Copy copy;
  uint32_t channels;
  int32_t channel_step;
  /// The channels that are read.
  uint32_t first;
  uint32_t last;
};

/// Neighbouring threads read neighbouring pixels of each plane, and write whole pixels.
template <class T, int kWidth>
__global__ void copy_pixels(const __grid_constant__ PixelCopy task) {
  wait_for_inputs();
  const Copy& work = task.copy;
  if (thread_number() >= work.axes.count) return;
  const Position position(work.axes, thread_number());
  const bool is_inside = !work.pads || is_in_box(work, position, work.axes.rank);
  const auto is_read = [&](uint32_t c) { return is_inside && c >= task.first && c < task.last; };
  const uint32_t source = position.in(work.from);
  const uint32_t target = position.in(work.to);
  Loaded<T, 1> channels[kShortAxis];
#pragma unroll
  for (uint32_t c = 0; c < kShortAxis; ++c) {
    channels[c] = Loaded<T, 1>(0);
    channels[c].load_if(is_read(c), work.from.ref, source + c * task.channel_step);
  }
#pragma unroll
  for (uint32_t c = 0; c < kShortAxis; c += kWidth) {
    if (c >= task.channels) break;
    Floats<kWidth> values;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      values.at[i] = is_read(c + i) ? channels[c + i].floats().at[0] : work.fill;
    }
    store(work.to.ref, target + c, values);
  }
}

constexpr uint32_t kTileSide = 64;

/// A batch of transposes, with one matrix for each position on the leading axes of `tiles`. Rows
/// are contiguous in the source, and columns in the target. The last two axes of `tiles` count the
/// tiles down and across.
struct TiledCopy {
  Copy tiles;
  uint32_t rows;
  uint32_t columns;
  int32_t from_row_step;
  int32_t to_column_step;
};

/// A block transposes a tile through shared memory, so that reads and writes are both coalesced, as
/// in Ruetsch and Micikevicius's "Optimizing Matrix Transpose in CUDA".
template <class T>
__global__ void transpose_tiles(const __grid_constant__ TiledCopy task) {
  wait_for_inputs();
  constexpr uint32_t kLines = kBlock / kTileSide;
  // The extra column puts the elements of a column in different banks.
  __shared__ float tile[kTileSide][kTileSide + 1];
  const Copy& work = task.tiles;
  const Position position(work.axes, blockIdx.x);
  const uint32_t across = divide_up(task.columns, kTileSide);
  const uint32_t rows =
      task.rows - blockIdx.x / across % divide_up(task.rows, kTileSide) * kTileSide;
  const uint32_t columns = task.columns - blockIdx.x % across * kTileSide;
  const uint32_t lane = threadIdx.x % kTileSide;
  const uint32_t line = threadIdx.x / kTileSide;

  const uint32_t source = position.in(work.from) + lane;
  Loaded<T, 1> loaded[kTileSide / kLines];
#pragma unroll
  for (uint32_t i = 0; i < kTileSide / kLines; ++i) {
    const uint32_t row = line + i * kLines;
    loaded[i] = Loaded<T, 1>(0);
    loaded[i].load_if(row < rows && lane < columns, work.from.ref,
                      source + row * task.from_row_step);
  }
#pragma unroll
  for (uint32_t i = 0; i < kTileSide / kLines; ++i) {
    tile[line + i * kLines][lane] = loaded[i].floats().at[0];
  }
  __syncthreads();
  if (lane >= rows) return;
  const uint32_t target = position.in(work.to) + lane;
#pragma unroll
  for (uint32_t i = 0; i < kTileSide / kLines; ++i) {
    const uint32_t column = line + i * kLines;
    if (column >= columns) break;
    store_one(work.to.ref, target + column * task.to_column_step, tile[lane][column]);
  }
}

template <int kWidth>
__global__ void copy_parts(const __grid_constant__ Parts work) {
  wait_for_inputs();
  const Parts::Part& last = work.parts[work.count - 1];
  const uint32_t packs = (last.first + last.width - work.parts[0].first) / kWidth;
  if (thread_number() >= work.rows * packs) return;
  const uint32_t row = thread_number() / packs;
  const uint32_t column = work.parts[0].first + thread_number() % packs * kWidth;
  int which = 0;
  for (int i = 1; i < work.count; ++i) which += column >= work.parts[i].first;
  const Parts::Part& part = work.parts[which];
  const uint32_t in_part = row * part.width + column - part.first;
  const uint32_t in_whole = row * work.width + column;
  if (work.joins) return move<kWidth>(part.ref, in_part, work.whole, in_whole);
  move<kWidth>(work.whole, in_whole, part.ref, in_part);
}

/// The widest packs that the last axis of the view is made of.
int view_width(const Axes& axes, const View& view) {
  const int last = axes.rank - 1;
  uint32_t bits = view.start;
  for (int axis = 0; axis < last; ++axis) bits |= view.steps[axis];
  return view.steps[last] == 1 ? pack_width({view.ref}, {axes.sizes[last], bits}) : 1;
}

/// Takes an axis out of a copy, with the positions that are left in the same order.
void remove_axis(Copy& copy, int axis) {
  copy.axes.count /= copy.axes.sizes[axis];
  for (--copy.axes.rank; axis < copy.axes.rank; ++axis) {
    copy.axes.sizes[axis] = copy.axes.sizes[axis + 1];
    copy.from.steps[axis] = copy.from.steps[axis + 1];
    copy.to.steps[axis] = copy.to.steps[axis + 1];
  }
}

cudaError_t start_pixels(const Copy& work, cudaStream_t stream) {
  const int last = work.axes.rank - 1;
  const uint32_t channels = work.axes.sizes[last];
  PixelCopy task{work, channels, work.from.steps[last], work.pads ? work.first[last] : 0,
                 work.pads ? work.last[last] : channels};
  remove_axis(task.copy, last);
  const int width = view_width(work.axes, work.to);
  return with_float_type(work.from.ref.type, [&]<class T>(T) {
    const auto kernel = width == 8   ? copy_pixels<T, 8>
                        : width == 4 ? copy_pixels<T, 4>
                                     : copy_pixels<T, 1>;
    return start(kernel, task, task.copy.axes.count, stream);
  });
}

/// `axis` is contiguous in the source, and the last one in the target.
cudaError_t start_tiles(const Copy& work, int axis, cudaStream_t stream) {
  const int last = work.axes.rank - 1;
  TiledCopy task{work, work.axes.sizes[last], work.axes.sizes[axis], work.from.steps[last],
                 work.to.steps[axis]};
  Copy& tiles = task.tiles;
  remove_axis(tiles, last);
  remove_axis(tiles, axis);
  for (const int tiled : {last, axis}) {
    const int at = tiles.axes.rank++;
    tiles.axes.count *= tiles.axes.sizes[at] = divide_up(work.axes.sizes[tiled], kTileSide);
    tiles.from.steps[at] = static_cast<int32_t>(work.from.steps[tiled] * kTileSide);
    tiles.to.steps[at] = static_cast<int32_t>(work.to.steps[tiled] * kTileSide);
  }
  return with_float_type(work.from.ref.type, [&]<class T>(T) {
    return start_blocks(transpose_tiles<T>, task, tiles.axes.count, kBlock, stream);
  });
}

}  // namespace

cudaError_t launch(const Copy& work, cudaStream_t stream) {
  const Axes& axes = work.axes;
  if (axes.count == 0) return cudaSuccess;
  const int last = axes.rank - 1;
  const int width =
      std::min({view_width(axes, work.from), view_width(axes, work.to),
                pack_width({}, {work.pads ? work.first[last] | work.last[last] : 0})});
  if (width == 8) return start(copy_elements<8>, work, axes.count / 8, stream);
  if (width == 4) return start(copy_elements<4>, work, axes.count / 4, stream);
  if (is_float(work.from.ref.type) && work.to.steps[last] == 1 && last > 0) {
    if (axes.sizes[last] <= kShortAxis) return start_pixels(work, stream);
    for (int axis = 0; axis < last && !work.pads && work.from.steps[last] > 1; ++axis) {
      if (work.from.steps[axis] == 1 && axes.sizes[axis] > kShortAxis) {
        return start_tiles(work, axis, stream);
      }
    }
  }
  return start(copy_elements<1>, work, axes.count, stream);
}

cudaError_t launch(const Parts& work, cudaStream_t stream) {
  int width = pack_width({work.whole}, {work.width});
  uint64_t count = 0;
  for (int i = 0; i < work.count; ++i) {
    const Parts::Part& part = work.parts[i];
    width = std::min(width, pack_width({part.ref}, {part.first, part.width}));
    count += work.rows * part.width;
  }
  if (width == 8) return start(copy_parts<8>, work, count / 8, stream);
  if (width == 4) return start(copy_parts<4>, work, count / 4, stream);
  return start(copy_parts<1>, work, count, stream);
}

}  // namespace ferrule::cuda
