// A 3x3 s16s8 convolution by Winograd's F(4x4, 3x3) in integers. It gives the bits of direct
// convolution, from the same packed weights: each panel is transformed just before it is used, so
// the weights take one byte each. With enough tiles, each thread takes its own batches of them.
// Otherwise threads share the transformed input, and split the panels.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/low_precision.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

class IntegerWinogradStep final : public runtime::Step {
 public:
  explicit IntegerWinogradStep(const LowPrecisionProblem& problem)
      : kernels_(problem.kernels.low_precision),
        layout_(problem.layout),
        window_(problem.window),
        epilogue_(problem.epilogue),
        nr_(layout_.gemm->tile.nr),
        channels_(layout_.conv.input_channels),
        tile_rows_(ceil_div(window_.output[0], 4)),
        tile_columns_(ceil_div(window_.output[1], 4)),
        tiles_(problem.batch * tile_rows_ * tile_columns_),
        // An odd number of cache lines between tiles spreads them over the cache's sets.
        tile_step_(round_up(kPlanes * channels_ * 2, 128) + 64) {
    cut_channels(problem);
    // Each batch transforms the weights again, which costs about as much as two more tiles.
    constexpr int64_t kMostTiles = 54;
    constexpr int64_t kLeastTiles = 12;
    batches_ = ceil_div(tiles_, kMostTiles);
    shares_tiles_ = tiles_ < problem.threads * kLeastTiles;
    if (!shares_tiles_) batches_ = round_up(batches_, problem.threads);
    const int64_t most = ceil_div(tiles_, batches_);
    sums_offset_ = float_bytes(kPlanes * (widest_ / 2 * nr_ + IntegerWinogradBlock::kPlaneGap / 4));
    tiles_offset_ = sums_offset_ + float_bytes(most * 16 * nr_);
    thread_bytes_ = tiles_offset_ + (shares_tiles_ ? 0 : most * tile_step_);
    shared_bytes_ = shares_tiles_ ? tiles_ * tile_step_ : 0;
    kernel = "int8_winograd";
    cache_block_bytes = shared_bytes_ + thread_bytes_ * problem.threads;
    in_place_inputs = 1U << ops::kResidualInput;
  }

  void run(const Launch& launch) const override {
    const int64_t panels = ceil_div(layout_.columns, nr_);
    if (shares_tiles_) {
      launch.team.for_ranges(tiles_, 1, [&](int64_t first, int64_t last, int) {
        transform_input(launch, first, last, launch.cache_blocks + first * tile_step_);
      });
      launch.team.for_each(batches_ * panels, [&](int64_t task, int thread) {
        const int64_t batch = task / panels;
        run_panel(launch, batch, task % panels * nr_,
                  launch.cache_blocks + first_tile(batch) * tile_step_, room_of(launch, thread));
      });
      return;
    }
    launch.team.for_each(batches_, [&](int64_t batch, int thread) {
      std::byte* room = room_of(launch, thread);
      transform_input(launch, first_tile(batch), first_tile(batch + 1), room + tiles_offset_);
      for (int64_t panel = 0; panel < panels; ++panel) {
        run_panel(launch, batch, panel * nr_, room + tiles_offset_, room);
      }
    });
  }

 private:
  static constexpr int64_t kPlanes = IntegerWinogradBlock::kPlanes;

  /// Cuts the channels into slices of whole vectors, but for the end of the last. A slice is so
  /// narrow that no weights or pixels can pass the kernel's limit, and that its transformed weights
  /// stay in the cache.
  void cut_channels(const LowPrecisionProblem& problem) {
    const int64_t vector = int64_t{2} * problem.kernels.lanes;
    const int64_t largest_weight = problem.has_weight_offsets ? 255 : 128;
    const int64_t exact =
        (IntegerWinogradBlock::kSumLimit - 1) / (9 * largest_weight * IntegerWinogradTile::kCentre);
    const int64_t cached = level2_cache_bytes() / 2 / (kPlanes * nr_ * 2);
    const int64_t vectors = ceil_div(channels_, vector);
    const int64_t slices =
        ceil_div(vectors, std::clamp<int64_t>(cached / vector, 2, exact / vector));
    for (int64_t i = 0; i <= slices; ++i) {
      slice_bounds_.push_back(std::min(vectors * i / slices * vector, channels_));
    }
    widest_ = ceil_div(vectors, slices) * vector;
  }

  int64_t first_tile(int64_t batch) const { return tiles_ * batch / batches_; }

  std::byte* room_of(const Launch& launch, int thread) const {
    return launch.cache_blocks + shared_bytes_ + thread * thread_bytes_;
  }

  void transform_input(const Launch& launch, int64_t first, int64_t last, std::byte* to) const {
    const Ints& size = window_.input;
    for (int64_t tile = first; tile < last; ++tile, to += tile_step_) {
      const int64_t image = tile / tile_columns_ / tile_rows_;
      IntegerWinogradTile slice{
          .pixel_step = channels_,
          .top = tile / tile_columns_ % tile_rows_ * 4 - window_.pads_begin[0],
          .left = tile % tile_columns_ * 4 - window_.pads_begin[1],
          .height = size[0],
          .width = size[1],
          .padding = *launch.input<uint8_t>(kInputZero)};
      for (size_t i = 0; i + 1 < slice_bounds_.size(); ++i) {
        const int64_t channel = slice_bounds_[i];
        slice.image = launch.input<uint8_t>(0) + image * size[0] * size[1] * channels_ + channel;
        slice.channels = slice_bounds_[i + 1] - channel;
        kernels_.winograd_input(slice, reinterpret_cast<int16_t*>(to) + kPlanes * channel);
      }
    }
  }

  void run_panel(const Launch& launch, int64_t batch, int64_t column, const std::byte* tiles,
                 std::byte* room) const {
    const int64_t first = first_tile(batch);
    const int64_t count = first_tile(batch + 1) - first;
    const int64_t columns = std::min(nr_, layout_.columns - column);
    const int64_t width = layout_.gemm->tile.padded(columns);
    const std::byte* panel = launch.input<std::byte>(1) + column * 9 * channels_;
    auto* sums = reinterpret_cast<float*>(room + sums_offset_);
    for (size_t i = 0; i + 1 < slice_bounds_.size(); ++i) {
      const int64_t channel = slice_bounds_[i];
      kernels_.winograd_multiply(
          {.tiles = tiles + kPlanes * channel * 2,
           .tile_step = tile_step_,
           .tile_count = count,
           .words = (slice_bounds_[i + 1] - channel) / 2,
           .b = panel + channel * width,
           .tap_step = channels_ * width,
           .columns = columns,
           .weight_offsets = shifted(launch.input<int32_t>(kWeightOffsets), column),
           .transformed_b = room,
           .ahead = reinterpret_cast<uintptr_t>(panel) +
                    static_cast<uintptr_t>((channels_ + channel) * 9 * nr_),
           .sums = sums,
           .adds_to_sums = i > 0,
           .has_vnni = kernels_.has(Operands::U8S8)});
    }
    finish(launch, first, count, column, columns, sums);
  }

  /// Applies the epilogue to each stretch of pixels that are neighbours in the result.
  void finish(const Launch& launch, int64_t first, int64_t count, int64_t column, int64_t columns,
              float* sums) const {
    LowPrecisionEpilogue epilogue = placed(epilogue_, launch, 0, 0);
    epilogue.input.zero_point -= IntegerWinogradTile::kCentre;
    const Ints& size = window_.output;
    for (int64_t done = 0; done < count;) {
      const int64_t line = (first + done) / tile_columns_;
      const int64_t left = (first + done) % tile_columns_ * 4;
      const int64_t top = line % tile_rows_ * 4;
      const int64_t pixels = std::min(4 * (count - done), size[1] - left);
      for (int64_t y = 0; y < std::min<int64_t>(4, size[0] - top); ++y) {
        kernels_.finish_sums(epilogue, sums + (y * count + done) * 4 * nr_,
                             (line / tile_rows_ * size[0] + top + y) * size[1] + left, pixels,
                             column, columns);
      }
      done += ceil_div(pixels, 4);
    }
  }

  const LowPrecisionKernels& kernels_;
  LowPrecisionLayout layout_;
  ops::Window window_;
  LowPrecisionEpilogue epilogue_;
  int64_t nr_;
  int64_t channels_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  int64_t tile_step_;
  std::vector<int64_t> slice_bounds_;
  int64_t widest_ = 0;  ///< No slice has more channels.
  int64_t batches_;
  bool shares_tiles_;
  // The cache blocks hold the shared tiles, and then each thread's transformed weights, sums
  // and own tiles.
  uint64_t shared_bytes_;
  uint64_t sums_offset_;
  uint64_t tiles_offset_;
  uint64_t thread_bytes_;
};

}  // namespace

bool allows_integer_winograd(const ConvShape& conv, const Kernels& kernels) {
  const ops::WindowAttributes& window = conv.window;
  return conv.groups == 1 && window.kernel_shape == std::vector<int64_t>{3, 3} &&
         window.stride(0) == 1 && window.stride(1) == 1 && window.dilation(0) == 1 &&
         window.dilation(1) == 1 && conv.input_channels % 2 == 0 &&
         conv.input_channels >= 2 * kernels.lanes;
}

StepPtr bind_integer_winograd(const LowPrecisionProblem& problem) {
  if (problem.layout.operands != Operands::S16S8 ||
      !allows_integer_winograd(problem.layout.conv, problem.kernels)) {
    return nullptr;
  }
  // In multiply-adds for each pair of channels. A tile's 36 count as 48, with their transforms.
  const Ints& size = problem.window.output;
  const int64_t tiles = problem.batch * ceil_div(size[0], 4) * ceil_div(size[1], 4);
  if (48 * (tiles + 2) > 9 * problem.batch * size[0] * size[1]) return nullptr;
  return std::make_unique<IntegerWinogradStep>(problem);
}

}  // namespace ferrule::cpu
