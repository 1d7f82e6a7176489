// Convolution as an implicit GEMM (Chetlur et al., 2014), with the whole epilogue fused. Copies to
// shared memory run several steps ahead of the arithmetic. Where a result has too few tiles to fill
// the GPU, the depth is split among warps and among blocks (split-K), and the parts are added in a
// fixed order.
#include <bit>

#include "backends/cuda/plugin/kernels/algorithms.h"
#include "backends/cuda/plugin/kernels/tiles.h"

namespace ferrule::cuda {
namespace {

/// Divides numbers below 2^31 by a multiplication (Granlund and Montgomery, 1994).
struct Divisor {
  explicit Divisor(uint32_t value)
      : value(value),
        shift(std::bit_width(value - 1)),
        multiplier((((uint64_t{1} << shift) - value) << 32) / value + 1) {}

  /// Returns the remainder, and leaves the quotient in `number`.
  FERRULE_DEVICE int32_t take(int32_t& number) const {
    const auto whole = static_cast<uint32_t>(number);
    const auto high = static_cast<uint32_t>(uint64_t{whole} * multiplier >> 32);
    number = static_cast<int32_t>((high + whole) >> shift);
    return static_cast<int32_t>(whole - number * value);
  }

  uint32_t value;
  uint32_t shift;
  uint32_t multiplier;
};

struct GemmWork {
  const void* x;
  const void* weights;
  Window window;
  /// With split-K, this writes the raw partial sums of the first part.
  Epilogue epilogue;
  int32_t depth;
  int32_t steps_per_split;
  bool weights_are_constant;
  Divisor channels;
  Divisor kernel_width;
  Divisor output_width;
  Divisor output_height;
  Divisor column_tiles;
  Divisor row_tiles;
};

/// Activations other than ReLU and Clip are called out of line, so that unrolled loops stay short.
FERRULE_OUT_OF_LINE Floats<kPack> activated_by_call(Activation activation, Floats<kPack> values) {
  return activated(activation, values);
}

FERRULE_DEVICE Floats<kPack> with_activation(const Activation& activation, Floats<kPack> values) {
  if (activation.kind == Activation::Kind::None) return values;
  if (activation.kind != Activation::Kind::Clip) return activated_by_call(activation, values);
#pragma unroll
  for (float& value : values.at) value = clamped(value, activation.alpha, activation.beta);
  return values;
}

/// The copies of one thread: one chunk of every 32nd row of both tiles.
template <class S, int kRows, int kColumns>
struct TileLoader {
  static constexpr int kRowsApart = kBlock / kRowChunks;
  static constexpr int kPixels = kRows / kRowsApart;
  static constexpr int kChunk = kChunkBytes / sizeof(S);

  FERRULE_DEVICE TileLoader(const GemmWork& work, int32_t first_row, int32_t first_column)
      : work(work),
        filter(first_column + threadIdx.x / kRowChunks),
        place(chunk_offset(threadIdx.x / kRowChunks, threadIdx.x % kRowChunks)) {
    const Window& w = work.window;
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      int32_t rest = first_row + threadIdx.x / kRowChunks + i * kRowsApart;
      const bool exists = rest < work.epilogue.rows;
      left[i] = work.output_width.take(rest) * w.strides[1] - w.pads_begin[1];
      top[i] = work.output_height.take(rest) * w.strides[0] - w.pads_begin[0];
      corner[i] =
          ((static_cast<uint32_t>(rest) * w.input[0] + top[i]) * w.input[1] + left[i]) * w.channels;
      if (!exists) top[i] = INT32_MIN;
    }
  }

  /// Calls copy(bytes, position along the depth, offset in the tile) for the chunk, or for each
  /// half of it where a chunk may span two pixels.
  template <class Copier>
  FERRULE_DEVICE void for_each_piece(int32_t step, const Copier& copy) const {
    const int32_t k = (step * kRowChunks + threadIdx.x % kRowChunks) * kChunk;
    if (work.window.channels % kChunk == 0)
      return copy(std::integral_constant<int, 16>(), k, place);
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      copy(std::integral_constant<int, 8>(), k + half * kChunk / 2, place + half * 8);
    }
  }

  FERRULE_DEVICE void load_pixels(int32_t step, char* tile) const {
    const Window& w = work.window;
    for_each_piece(step, [&](auto bytes, int32_t k, int32_t offset) {
      const bool is_in_depth = k < work.depth;
      const uint32_t channel = work.channels.take(k);
      const uint32_t across = work.kernel_width.take(k) * w.dilations[1];
      const uint32_t down = static_cast<uint32_t>(k) * w.dilations[0];
      const uint32_t tap = (down * w.input[1] + across) * w.channels + channel;
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        // These are unsigned, so a position in the padding before the image wraps round and fails
        // the same test.
        const bool exists = is_in_depth && top[i] + down < static_cast<uint32_t>(w.input[0]) &&
                            left[i] + across < static_cast<uint32_t>(w.input[1]);
        copy_async<decltype(bytes)::value>(
            tile + offset + i * kRowsApart * kRowBytes,
            static_cast<const S*>(work.x) + (exists ? corner[i] + tap : 0), exists);
      }
    });
  }

  FERRULE_DEVICE void load_weights(int32_t step, char* tile) const {
    for_each_piece(step, [&](auto bytes, int32_t k, int32_t offset) {
#pragma unroll
      for (int i = 0; i < kColumns / kRowsApart; ++i) {
        const uint32_t row = filter + i * kRowsApart;
        const bool exists = k < work.depth && row < work.epilogue.columns;
        copy_async<decltype(bytes)::value>(
            tile + offset + i * kRowsApart * kRowBytes,
            static_cast<const S*>(work.weights) + (exists ? row * work.depth + k : 0), exists);
      }
    });
  }

  /// Prefetches the weights of steps [first, last). Each thread takes different cache lines.
  FERRULE_DEVICE void prefetch_weights(int32_t first, int32_t last) const {
    for (int32_t step = first + threadIdx.x % kRowChunks; step < last; step += kRowChunks) {
#pragma unroll
      for (int i = 0; i < kColumns / kRowsApart; ++i) {
        const uint32_t row = filter + i * kRowsApart;
        if (row >= work.epilogue.columns) continue;
        prefetch_to_l2(static_cast<const S*>(work.weights) + row * work.depth +
                       step * kRowChunks * kChunk);
      }
    }
  }

  const GemmWork& work;
  int32_t filter;
  int32_t place;
  int32_t top[kPixels];
  int32_t left[kPixels];
  uint32_t corner[kPixels];
};

/// One thread's share of a tile's epilogue: one pack of columns, in evenly spaced rows.
template <class S, int kRows, int kColumns>
struct TileWriter {
  static constexpr int kRowsApart = kBlock * kPack / kColumns;
  static constexpr int kCount = kRows / kRowsApart;
  /// The row stride of the sums in shared memory. The extra columns avoid bank conflicts.
  static constexpr int kStep = kColumns + 8;

  FERRULE_DEVICE TileWriter(const Epilogue& work, int32_t first_row, int32_t first_column)
      : work(work),
        row(first_row + threadIdx.x * kPack / kColumns),
        column(first_column + threadIdx.x * kPack % kColumns) {}

  FERRULE_DEVICE Pack<S, kPack> read(const Ref& from, uint32_t at_row) const {
    Pack<S, kPack> pack{};
    if (from.data == nullptr || at_row >= work.rows || column >= work.columns) return pack;
    const S* first = static_cast<const S*>(from.data) + at_row * work.columns + column;
    if (work.columns % kPack == 0) return *reinterpret_cast<const Pack<S, kPack>*>(first);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      if (column + i < work.columns) pack.at[i] = first[i];
    }
    return pack;
  }

  FERRULE_DEVICE void fetch() {
    bias = read(work.bias, 0);
#pragma unroll
    for (int i = 0; i < kCount; ++i) addends[i] = read(work.addend, row + i * kRowsApart);
  }

  template <int kParts>
  FERRULE_DEVICE void write(const float* sums, uint32_t split) const {
    sums += threadIdx.x * kPack / kColumns * kStep + threadIdx.x * kPack % kColumns;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (row + i * kRowsApart >= work.rows || column >= work.columns) return;
      Floats<kPack> values = load_as<float, kPack>(sums, i * kRowsApart * kStep);
#pragma unroll
      for (int part = 1; part < kParts; ++part) {
        values = combined(BinaryOp::Add, values,
                          load_as<float, kPack>(sums, (part * kRows + i * kRowsApart) * kStep));
      }
#pragma unroll
      for (int j = 0; j < kPack; ++j) {
        values.at[j] += static_cast<float>(bias.at[j]);
        values.at[j] += static_cast<float>(addends[i].at[j]);
      }
      values = with_activation(work.activation, values);
      const uint32_t at = (split * work.rows + row + i * kRowsApart) * work.columns + column;
      if (work.columns % kPack != 0) {
#pragma unroll
        for (int j = 0; j < kPack; ++j) {
          if (column + j < work.columns) store_one(work.y, at + j, values.at[j]);
        }
      } else if (work.y.type == DataType::Float32) {
        store_as<float>(work.y.data, at, values);
      } else {
        store_as<S>(work.y.data, at, values);
      }
    }
  }

  const Epilogue& work;
  uint32_t row;
  uint32_t column;
  Pack<S, kPack> bias;
  Pack<S, kPack> addends[kCount];
};

template <class T, int kRows, int kColumns, int kStages>
__global__ void __launch_bounds__(kBlock, 2) implicit_gemm(const __grid_constant__ GemmWork work) {
  using Writer = TileWriter<Stored<T>, kRows, kColumns>;
  // Each warp has 32 columns. Warps that are left over share the slices of a step.
  constexpr int kWarpRows = kRows == 32 ? 16 : kRows * kColumns == 128 * 128 ? 64 : 32;
  constexpr int kWarpTiles = kRows / kWarpRows * (kColumns / 32);
  constexpr int kParts = kBlock / kWarp / kWarpTiles;
  constexpr int kStageBytes = (kRows + kColumns) * kRowBytes;
  constexpr bool kFetchesEarly = Writer::kCount <= 4;
  static_assert(kRowBytes == GemmTile::kStepBytes &&
                kParts * kRows * Writer::kStep * sizeof(float) <= kStages * kStageBytes);

  int32_t split = blockIdx.x;
  const int32_t first_column = work.column_tiles.take(split) * kColumns;
  const int32_t first_row = work.row_tiles.take(split) * kRows;
  const int32_t all_steps = divide_up(work.depth, kRowBytes / sizeof(Stored<T>));
  const int32_t first_step = split * work.steps_per_split;
  const int32_t steps =
      all_steps - first_step < work.steps_per_split ? all_steps - first_step : work.steps_per_split;
  const int32_t head_start = steps < kStages - 1 ? steps : kStages - 1;

  char* const shared = launch_shared_memory();
  const auto pixels_of = [&](int32_t stage) { return shared + stage * kStageBytes; };
  const auto weights_of = [&](int32_t stage) { return pixels_of(stage) + kRows * kRowBytes; };
  const TileLoader<Stored<T>, kRows, kColumns> loader(work, first_row, first_column);
  Writer writer(work.epilogue, first_row, first_column);

  // Constant weights start loading while the previous kernel is still running.
  if (!work.weights_are_constant) wait_for_inputs();
#pragma unroll 1
  for (int32_t i = 0; i < head_start; ++i) loader.load_weights(first_step + i, weights_of(i));
  if (first_row == 0) loader.prefetch_weights(first_step + head_start, first_step + steps);
  if (work.weights_are_constant) wait_for_inputs();
#pragma unroll 1
  for (int32_t i = 0; i < kStages - 1; ++i) {
    if (i < steps) loader.load_pixels(first_step + i, pixels_of(i));
    commit_copies();
  }
  if constexpr (kFetchesEarly) writer.fetch();

  const int32_t warp = threadIdx.x / kWarp;
  const int32_t part = warp / kWarpTiles;
  const int32_t warp_row = warp % kWarpTiles / (kColumns / 32) * kWarpRows;
  const int32_t warp_column = warp % (kColumns / 32) * 32;
  float sums[kWarpRows / 16][4][4] = {};
  for (int32_t step = 0, stage = 0, spare = kStages - 1; step < steps; ++step) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    if (step + kStages - 1 < steps) {
      loader.load_pixels(first_step + step + kStages - 1, pixels_of(spare));
      loader.load_weights(first_step + step + kStages - 1, weights_of(spare));
    }
    commit_copies();
#pragma unroll
    for (int slice = 0; slice < kRowSlices; slice += kParts) {
      multiply_slice<T>(sums, pixels_of(stage) + warp_row * kRowBytes,
                        weights_of(stage) + warp_column * kRowBytes, slice + part);
    }
    spare = stage;
    stage = stage + 1 == kStages ? 0 : stage + 1;
  }

  // The sums pass through shared memory, so that neighbouring threads write neighbouring elements.
  __syncthreads();
  auto* const staged = reinterpret_cast<float*>(shared);
  const int32_t own =
      (part * kRows + warp_row + own_row()) * Writer::kStep + warp_column + own_column();
#pragma unroll
  for (int i = 0; i < kWarpRows / 8; ++i) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const float(&four)[4] = sums[i / 2][j];
      store_as<float>(staged, own + i * 8 * Writer::kStep + j * 8,
                      Floats<2>{four[i % 2 * 2], four[i % 2 * 2 + 1]});
    }
  }
  if constexpr (!kFetchesEarly) writer.fetch();
  __syncthreads();
  writer.template write<kParts>(staged, split);
}

template <class T, size_t kTile = 0>
auto gemm_kernel(size_t tile) {
  constexpr GemmTile kOwn = kGemmTiles[kTile];
  if constexpr (kTile + 1 < kGemmTiles.size()) {
    if (tile != kTile) return gemm_kernel<T, kTile + 1>(tile);
  }
  return &implicit_gemm<T, kOwn.rows, kOwn.columns, kOwn.stages>;
}

}  // namespace

cudaError_t launch(const ImplicitGemm& work, cudaStream_t stream) {
  const auto& [arithmetic, w, filters, groups] = work.problem;
  const GemmTile& tile = kGemmTiles.at(work.tile);
  const int32_t rows = w.images * w.output[0] * w.output[1];
  const int32_t depth = w.kernel[0] * w.kernel[1] * w.channels;
  const int32_t steps = divide_up(depth, kRowBytes / arithmetic.element_bytes());
  const int32_t steps_per_split = divide_up(steps, work.splits);
  const uint32_t splits = divide_up(steps, steps_per_split);
  Epilogue last = Epilogue::of(arithmetic, rows, filters, work.operands);
  Epilogue fused = last;
  if (splits > 1) {
    fused.skip(true, true);
    fused.y = last.sums = {work.operands.workspace, DataType::Float32};
    last.parts = splits;
  }
  const GemmWork task{work.operands.inputs[0],
                      work.operands.inputs[1],
                      w,
                      fused,
                      depth,
                      steps_per_split,
                      arithmetic.b_is_constant,
                      Divisor(w.channels),
                      Divisor(w.kernel[1]),
                      Divisor(w.output[1]),
                      Divisor(w.output[0]),
                      Divisor(divide_up(filters, tile.columns)),
                      Divisor(divide_up(rows, tile.rows))};
  const auto kernel = with_gemm_type(arithmetic.type, arithmetic.allows_tf32, [&](auto type) {
    return gemm_kernel<decltype(type)>(work.tile);
  });
  const cudaError_t status =
      start_blocks(kernel, task, uint64_t{task.column_tiles.value} * task.row_tiles.value * splits,
                   kBlock, stream, tile.shared_bytes());
  return status != cudaSuccess || splits == 1 ? status : launch(last, stream);
}

}  // namespace ferrule::cuda
