// Direct convolution that skips the padding, for a large dilation or a small image. Each tap is a
// GEMM on the pixels for which it lies inside the input, and its results are added to their sums.
#include <algorithm>

#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/padding.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

class TapConvStep final : public runtime::Step {
 public:
  explicit TapConvStep(const ConvProblem& problem)
      : kernels_(problem.kernels),
        window_(problem.window),
        activation_(problem.activation),
        channels_(problem.conv.input_channels),
        filters_(problem.conv.output_channels),
        input_step_(problem.input_step),
        output_step_(problem.output_step),
        taps_(problem.conv.taps()),
        pixels_(problem.batch * element_count(window_.output)),
        width_(round_up(64, kernels_.gemm->tile.nr)),
        column_blocks_(ceil_div(filters_, width_)) {
    row_blocks_ = ceil_div(pixels_, kMostRows);
    if (row_blocks_ * column_blocks_ % problem.threads != 0) {
      const int64_t wanted = std::min(ceil_div(2 * problem.threads, column_blocks_), pixels_ / 24);
      row_blocks_ = std::max(row_blocks_, wanted);
    }
    // A video's frames may each fill the cache. So tasks go through the frames first, and find in
    // cache the part of each that the frame before also read.
    if (window_.rank() == 3 && product(window_.output, 1, 3) >= 4 * kMostRows) {
      frames_ = problem.batch * window_.output[0];
      row_blocks_ = round_up(row_blocks_, frames_);
    }
    block_bytes_ = float_bytes(ceil_div(pixels_, row_blocks_) * width_);
    kernel = "conv_by_taps";
    cache_block_bytes = 2 * block_bytes_ * problem.threads;
    in_place_inputs = 1U << ops::kResidualInput;
  }

  void run(const Launch& launch) const override {
    launch.team.for_each(row_blocks_ * column_blocks_, [&](int64_t task, int thread) {
      std::byte* blocks = launch.cache_blocks + 2 * block_bytes_ * thread;
      const int64_t turn = task % row_blocks_;
      run_task(launch, turn % frames_ * (row_blocks_ / frames_) + turn / frames_,
               task / row_blocks_ * width_, reinterpret_cast<float*>(blocks),
               reinterpret_cast<float*>(blocks + block_bytes_));
    });
  }

 private:
  static constexpr int64_t kMostRows = GemmPartition::kMostRows;

  /// The rows of a task for which a tap lies inside the input, and where it lies.
  struct Readers {
    int64_t count = 0;
    GemmPartition::RowOffsets rows;
    GemmPartition::RowOffsets offsets;
  };

  void find_readers(int64_t first, int64_t rows, const Ints& tap, Readers& readers) const {
    Ints at = filled(window_.rank(), 0);
    int64_t image = first;
    for (size_t axis = at.size(); axis-- > 0; image /= window_.output[axis]) {
      at[axis] = image % window_.output[axis];
    }
    readers.count = 0;
    for (int64_t row = 0; row < rows; ++row) {
      int64_t pixel = image;
      bool is_inside = true;
      for (size_t axis = 0; axis < at.size() && is_inside; ++axis) {
        const int64_t position = window_.position(axis, at[axis], tap[axis]);
        is_inside = position >= 0 && position < window_.input[axis];
        pixel = pixel * window_.input[axis] + position;
      }
      if (is_inside) {
        readers.rows[readers.count] = row;
        readers.offsets[readers.count++] = pixel * input_step_;
      }
      if (!next_index(at, window_.output)) {
        at = filled(window_.rank(), 0);
        ++image;
      }
    }
  }

  void multiply(const Launch& launch, const Readers& readers, int64_t tap, int64_t column,
                int64_t columns, float* products) const {
    const GemmTile& tile = kernels_.gemm->tile;
    const int64_t row_bytes = tile.nr * int64_t{sizeof(float)};
    constexpr int64_t kNoOffset = 0;
    const int64_t longest = longest_sum_of(window_);
    for (int64_t at = 0; at < channels_; at += longest) {
      const int64_t depth = std::min(longest, channels_ - at);
      kernels_.gemm->run(
          {.a = launch.input(0) + at,
           .row_offsets = readers.offsets.data(),
           .rows = readers.count,
           .segment_offsets = &kNoOffset,
           .segment_count = 1,
           .depth = depth,
           .b = launch.input(1) + column * taps_ * channels_,
           .b_rows = taps_ * channels_,
           .b_first = tap * channels_ + at,
           .columns = columns,
           .c = products,
           .c_stride = columns,
           .addend = at == 0 ? nullptr : products,
           .prefetch_offset = depth * row_bytes,
           .prefetch_step = std::min(4 * row_bytes / ceil_div(readers.count, tile.mr), row_bytes)});
    }
  }

  void run_task(const Launch& launch, int64_t row_block, int64_t column, float* sums,
                float* products) const {
    const int64_t first = pixels_ * row_block / row_blocks_;
    const int64_t rows = pixels_ * (row_block + 1) / row_blocks_ - first;
    const int64_t columns = std::min(width_, filters_ - column);
    const auto add = [&](const float* addend, int64_t step, int64_t row, int64_t count) {
      float* to = sums + row * columns;
      kernels_.binary(BinaryOp::Add, {to, columns, false}, {addend, step, false}, to, count,
                      columns);
    };
    std::fill_n(sums, rows * columns, 0.0F);
    Readers readers;
    Ints tap = filled(window_.rank(), 0);
    for (int64_t index = 0; index < taps_; ++index, next_index(tap, window_.kernel)) {
      find_readers(first, rows, tap, readers);
      if (readers.count == 0) continue;
      multiply(launch, readers, index, column, columns, products);
      for (int64_t i = 0, end = 1; i < readers.count; i = end++) {
        while (end < readers.count && readers.rows[end] == readers.rows[end - 1] + 1) ++end;
        add(products + i * columns, columns, readers.rows[i], end - i);
      }
    }
    const int64_t corner = first * output_step_ + column;
    if (const float* bias = launch.input(ops::kBiasInput)) add(bias + column, 0, 0, rows);
    if (const float* residual = launch.input(ops::kResidualInput)) {
      add(residual + corner, output_step_, 0, rows);
    }
    kernels_.activate(activation_, sums, sums, rows * columns);
    kernels_.copy(sums, columns, launch.output() + corner, output_step_, rows, columns);
  }

  const Kernels& kernels_;
  ops::Window window_;
  Activation activation_;
  int64_t channels_;
  int64_t filters_;
  int64_t input_step_;
  int64_t output_step_;
  int64_t taps_;
  int64_t pixels_;  ///< Of the output.
  int64_t width_;   ///< The columns of a task, a multiple of NR.
  int64_t column_blocks_;
  int64_t row_blocks_;
  int64_t frames_ = 1;  ///< That take turns. It divides `row_blocks_`.
  uint64_t block_bytes_;
};

}  // namespace

bool gains_by_skipping_padding(const ConvShape& conv, const ops::Window& window) {
  // With few channels, adding up the taps would cost more than is saved.
  if (conv.groups > 1 || conv.input_channels < 32) return false;
  double inside = 1;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    // A sample is enough on a long axis.
    const int64_t step = window.output[axis] / 256 + 1;
    double taps = 0;
    double all = 0;
    for (int64_t at = 0; at < window.output[axis]; at += step) {
      taps += static_cast<double>(taps_between(window, axis, at, 0, window.input[axis]).count);
      all += static_cast<double>(window.kernel[axis]);
    }
    inside *= taps / std::max(all, 1.0);
  }
  return inside < 0.7;
}

bool suits_taps(const ConvShape& conv, const ops::Window& window) {
  const int64_t bytes = element_count(window.input) * conv.input_channels * int64_t{sizeof(float)};
  const bool copy_is_slow = conv.groups == 1 && conv.input_channels >= 64 && bytes > 8 << 20 &&
                            PaddedPixels(window, 1).has_padding();
  return !conv.is_paired && (copy_is_slow || gains_by_skipping_padding(conv, window));
}

StepPtr bind_conv_by_taps(const ConvProblem& problem) {
  return std::make_unique<TapConvStep>(problem);
}

}  // namespace ferrule::cpu
