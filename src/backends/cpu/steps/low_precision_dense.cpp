// A low-precision convolution as an implicit GEMM whose rows are the windows. As in conv_direct.cpp
// they are read in place, from the input or from a padded copy. Making that copy also converts to
// the operands' type.
#include <cstring>

#include "backends/cpu/gemm.h"
#include "backends/cpu/machine.h"
#include "backends/cpu/steps/low_precision.h"
#include "backends/cpu/steps/padding.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

class LowPrecisionDenseStep final : public runtime::Step {
 public:
  explicit LowPrecisionDenseStep(const LowPrecisionProblem& problem)
      : kernels_(problem.kernels),
        layout_(problem.layout),
        epilogue_(problem.epilogue),
        is_by_row_(problem.is_by_row),
        pixels_(problem.window, problem.batch),
        size_(4 / layout_.per_word()),
        input_size_(static_cast<int64_t>(element_size(problem.input_type))),
        // A segment that ends inside a word is read to the end of the word, though the extra
        // elements are ignored.
        is_copy_(pixels_.has_padding() || size_ != input_size_ ||
                 layout_.segment_length % layout_.per_word() != 0),
        partition_(plan(problem)) {
    kernel = layout_.is_integer()                     ? "int8"
             : layout_.operands == Operands::BFloat16 ? "bf16"
                                                      : "fp16";
    scratch_bytes = is_copy_ ? pixels_.count() * pixel_bytes() + kAlignment : 0;
    // Widening weights into a buffer costs as much as multiplying a few rows by them. Widening in
    // registers adds a little to every row, and more with offsets.
    const int64_t rows_to_widen = problem.has_weight_offsets ? 40 : 100;
    if (layout_.operands == Operands::S16S8 && partition_.mean_rows() >= rows_to_widen) {
      widened_bytes_ = float_bytes(partition_.most_columns() * layout_.words());
    }
    cache_block_bytes = widened_bytes_ * problem.threads;
    in_place_inputs = 1U << ops::kResidualInput;
  }

  void run(const Launch& launch) const override {
    const std::byte* image = is_copy_ ? make_copy(launch) : launch.input<std::byte>(0);
    const int64_t groups = layout_.matrices;
    launch.team.for_each(partition_.task_count() * groups, [&](int64_t task, int thread) {
      run_task(launch, image, task % groups, task / groups, thread);
    });
  }

 private:
  int64_t pixel_bytes() const { return layout_.conv.input_channels * size_; }

  GemmPartition plan(const LowPrecisionProblem& problem) const {
    Shape shape = pixels_.shape();
    shape.push_back(pixel_bytes());
    Windows windows =
        windows_of(problem.window, problem.batch, strides_of(shape), layout_.merges_taps);
    return {layout_.gemm->tile,
            windows.rows,
            std::move(windows.segments),
            layout_.segment_words(),
            layout_.columns,
            layout_.matrices >= problem.threads ? 1 : problem.threads,
            layout_.words()};
  }

  const std::byte* make_copy(const Launch& launch) const {
    const int64_t channels = layout_.conv.input_channels;
    const uint8_t zero = layout_.is_integer() ? *launch.input<uint8_t>(kInputZero) : 0;
    const auto pad = [&](int64_t first, int64_t last) {
      std::byte* to = launch.scratch + first * pixel_bytes();
      if (layout_.is_integer() && size_ == 2) {
        std::fill_n(reinterpret_cast<int16_t*>(to), (last - first) * channels, zero);
      } else {
        std::memset(to, zero, (last - first) * pixel_bytes());
      }
    };
    const auto copy = [&](const PaddedPixels::Run& run) {
      pad(run.begin, run.data_begin);
      pad(run.data_end, run.end);
      const int64_t count = (run.data_end - run.data_begin) * channels;
      if (count == 0) return;
      const uint8_t* from = launch.input<uint8_t>(0) + run.source * channels * input_size_;
      std::byte* to = launch.scratch + run.data_begin * pixel_bytes();
      if (size_ == input_size_) {
        std::memcpy(to, from, count * size_);
      } else if (layout_.is_integer()) {
        kernels_.low_precision.to_int16(from, to, count);
      } else {
        kernels_.low_precision.to_bfloat16(reinterpret_cast<const float*>(from), to, count);
      }
    };
    launch.team.for_ranges(
        pixels_.count(), 4 * kElementsPerTask / (channels * input_size_),
        [&](int64_t first, int64_t last, int) { pixels_.for_each_run(first, last, copy); });
    std::memset(launch.scratch + pixels_.count() * pixel_bytes(), 0, kAlignment);
    return launch.scratch;
  }

  void run_task(const Launch& launch, const std::byte* image, int64_t group, int64_t task,
                int thread) const {
    GemmPartition::RowOffsets row_offsets;  // NOLINT(*-member-init): filled on the next line.
    const GemmPartition::Part part = partition_.part(task, row_offsets);
    const int64_t column_bytes = layout_.words() * layout_.word_bytes();
    const GemmTile& tile = layout_.gemm->tile;
    const int64_t row_bytes = tile.nr * layout_.word_bytes();
    layout_.gemm->run(
        {.a = image + group * pixel_bytes() / layout_.matrices,
         .row_offsets = row_offsets.data(),
         .rows = part.rows,
         .segment_offsets = partition_.segments().data(),
         .segment_count = layout_.segments,
         .depth = layout_.segment_words(),
         .is_depthwise = false,
         .ends_in_half_word = layout_.per_word() == 2 && layout_.segment_length % 2 != 0,
         .b = launch.input<std::byte>(1) + group * layout_.matrix_bytes() +
              part.column * column_bytes,
         .columns = part.columns,
         .prefetch_offset = (part.next_column - part.column) * column_bytes,
         .prefetch_step = part.next_column == part.column
                              ? 0
                              : std::min(4 * row_bytes / ceil_div(part.rows, tile.mr), row_bytes),
         .weight_offsets = shifted(launch.input<int32_t>(kWeightOffsets),
                                   group * tile.padded(layout_.columns) + part.column),
         .widened = widened_bytes_ == 0 ? nullptr : launch.cache_blocks + thread * widened_bytes_,
         .epilogue = placed(epilogue_, launch, part.row, group * layout_.columns + part.column,
                            is_by_row_)});
  }

  const Kernels& kernels_;
  LowPrecisionLayout layout_;
  LowPrecisionEpilogue epilogue_;
  bool is_by_row_;
  PaddedPixels pixels_;
  int64_t size_;  ///< Of an element of A.
  int64_t input_size_;
  bool is_copy_;
  GemmPartition partition_;
  uint64_t widened_bytes_ = 0;  ///< For each thread.
};

}  // namespace

StepPtr bind_low_precision_dense(const LowPrecisionProblem& problem) {
  return std::make_unique<LowPrecisionDenseStep>(problem);
}

}  // namespace ferrule::cpu
