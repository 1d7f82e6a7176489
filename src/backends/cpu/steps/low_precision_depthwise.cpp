// Depthwise convolution in int8. For a piece of an output row, the input rows are first
// interleaved into words, so that one instruction takes a column of taps.
#include <cstring>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/low_precision.h"

namespace ferrule::cpu {
namespace {

class LowPrecisionDepthwiseStep final : public runtime::Step {
 public:
  explicit LowPrecisionDepthwiseStep(const LowPrecisionProblem& problem)
      : kernels_(problem.kernels),
        gemm_kernel_(*problem.layout.gemm),
        epilogue_(problem.epilogue),
        window_(as_plane(problem.window)),
        lines_(problem.batch * window_.output[0]),
        channels_(problem.layout.columns),
        per_word_(problem.layout.per_word()),
        bands_(problem.layout.segment_words()) {
    // A piece's words should stay in the L1 cache.
    constexpr int64_t kMostWords = 5 << 10;
    const int64_t longest =
        std::max<int64_t>(kMostWords / (channels_ * bands_ * window_.strides[1]), 14);
    pieces_ = std::max<int64_t>(ceil_div(window_.output[1], longest), 1);
    const int64_t most_pixels = ceil_div(window_.output[1], pieces_);
    band_words_ = round_up(span_of(std::max<int64_t>(most_pixels, 1)) * channels_, 16);
    for (int64_t x = 0; x < most_pixels; ++x) {
      row_offsets_.push_back(4 * x * window_.strides[1] * channels_);
    }
    for (int64_t tap = 0; tap < window_.kernel[1]; ++tap) {
      for (int64_t band = 0; band < bands_; ++band) {
        segments_.push_back(4 * (band * band_words_ + tap * window_.dilations[1] * channels_));
      }
    }
    // The words, a vector that is read beyond them, and a row of padding.
    padding_at_ = float_bytes(bands_ * band_words_ + 16);
    thread_bytes_ = padding_at_ + float_bytes(band_words_ / 4);
    kernel = "int8_depthwise";
    scratch_bytes = thread_bytes_ * problem.threads;
  }

  void run(const Launch& launch) const override {
    const int64_t grain = kElementsPerTask / (std::ssize(row_offsets_) * channels_);
    launch.team.for_ranges(lines_ * pieces_, grain, [&](int64_t first, int64_t last, int thread) {
      for (int64_t task = first; task < last; ++task) {
        run_piece(launch, task / pieces_, task % pieces_, launch.scratch + thread * thread_bytes_);
      }
    });
  }

 private:
  /// The number of input columns that `pixels` outputs read.
  int64_t span_of(int64_t pixels) const {
    return (pixels - 1) * window_.strides[1] + (window_.kernel[1] - 1) * window_.dilations[1] + 1;
  }

  void run_piece(const Launch& launch, int64_t line, int64_t piece, std::byte* scratch) const {
    const int64_t width = window_.output[1];
    const int64_t x = width * piece / pieces_;
    const int64_t pixels = width * (piece + 1) / pieces_ - x;
    const int64_t left = window_.position(1, x, 0);
    const int64_t span = span_of(pixels);
    const int64_t begin = std::clamp<int64_t>(-left, 0, span);
    const int64_t end = std::clamp(window_.input[1] - left, begin, span);
    const int64_t count = (end - begin) * channels_;
    const uint8_t zero = *launch.input<uint8_t>(kInputZero);
    const auto zeros = static_cast<int32_t>(zero * (per_word_ == 4 ? 0x01010101U : 0x00010001U));

    for (int64_t band = 0; band < bands_; ++band) {
      std::array<const uint8_t*, 4> rows{};
      const int64_t taps = std::min(per_word_, window_.kernel[0] - band * per_word_);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t y = window_.position(0, line % window_.output[0], band * per_word_ + tap);
        if (y < 0 || y >= window_.input[0] || count == 0) {
          rows[tap] = static_cast<uint8_t*>(std::memset(scratch + padding_at_, zero, count));
          continue;
        }
        const int64_t row = line / window_.output[0] * window_.input[0] + y;
        rows[tap] = launch.input<uint8_t>(0) + (row * window_.input[1] + left + begin) * channels_;
      }
      int32_t* words = reinterpret_cast<int32_t*>(scratch) + band * band_words_;
      kernels_.low_precision.fill_words(zeros, words, begin * channels_);
      kernels_.low_precision.interleave(rows.data(), static_cast<int>(taps),
                                        per_word_ == 4 ? 8 : 16, words + begin * channels_, count);
      kernels_.low_precision.fill_words(zeros, words + end * channels_, (span - end) * channels_);
    }
    gemm_kernel_.run({.a = scratch,
                      .row_offsets = row_offsets_.data(),
                      .rows = pixels,
                      .segment_offsets = segments_.data(),
                      .segment_count = std::ssize(segments_),
                      .depth = 1,
                      .is_depthwise = true,
                      .ends_in_half_word = false,
                      .b = launch.input<std::byte>(1),
                      .columns = channels_,
                      .epilogue = placed(epilogue_, launch, line * width + x, 0)});
  }

  const Kernels& kernels_;
  const LowPrecisionGemmKernel& gemm_kernel_;
  LowPrecisionEpilogue epilogue_;
  ops::Window window_;
  int64_t lines_;
  int64_t channels_;
  int64_t per_word_;
  int64_t bands_;  ///< Of `per_word_` kernel rows each.
  int64_t pieces_;
  int64_t band_words_;
  std::vector<int64_t> row_offsets_;
  std::vector<int64_t> segments_;
  uint64_t padding_at_;
  uint64_t thread_bytes_;
};

}  // namespace

StepPtr bind_low_precision_depthwise(const LowPrecisionProblem& problem) {
  return std::make_unique<LowPrecisionDepthwiseStep>(problem);
}

}  // namespace ferrule::cpu
