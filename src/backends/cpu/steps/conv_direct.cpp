// Direct convolution as an implicit GEMM whose rows are the windows, read in place with no im2col
// buffer. It resembles Dukhan's indirect convolution (2019), but adds a row's offset to a segment's
// offset instead of keeping a table of pointers. So a padded input is first copied with its padding
// written out, which gives every window the same offsets from its corner. The copy also gives each
// group its own image, where windows are dense and do not crowd a few cache sets.
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/padding.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

class PaddedImage {
 public:
  explicit PaddedImage(const ConvProblem& problem)
      : kernels_(problem.kernels),
        padded_(problem.window, problem.batch),
        images_(problem.conv.taps() > 1 ? problem.conv.groups : 1),
        channels_(problem.conv.input_channels / images_),
        input_step_(problem.input_step),
        is_copy_(images_ > 1 || padded_.has_padding()),
        pixels_(padded_.count()) {
    // An odd number of cache lines apart, so that the images do not share cache sets.
    group_step_ =
        images_ > 1 ? round_up(pixels_ * channels_, 32) + 16 : channels_ / problem.conv.groups;
  }

  Ints strides() const {
    Shape shape = padded_.shape();
    shape.push_back(is_copy_ ? channels_ : input_step_);
    return strides_of(shape);
  }
  /// From one group's first channel to the next's.
  int64_t group_step() const { return group_step_; }
  uint64_t scratch_bytes() const {
    return is_copy_ ? float_bytes((images_ - 1) * group_step_ + pixels_ * channels_) : 0;
  }

  /// The padded image: the input itself, or a copy in scratch memory.
  const float* make(const Launch& launch) const {
    if (!is_copy_) return launch.input(0);
    launch.team.for_ranges(pixels_, kElementsPerTask / (images_ * channels_),
                           [&](int64_t first, int64_t last, int) {
                             padded_.for_each_run(first, last, [&](const PaddedPixels::Run& run) {
                               fill(launch.input(0), scratch_floats(launch), run);
                             });
                           });
    return scratch_floats(launch);
  }

 private:
  void fill(const float* input, float* padded, const PaddedPixels::Run& run) const {
    const int64_t count = run.data_end - run.data_begin;
    for (int64_t image = 0; image < images_; ++image) {
      float* to = padded + image * group_step_;
      std::fill(to + run.begin * channels_, to + run.data_begin * channels_, 0.0F);
      std::fill(to + run.data_end * channels_, to + run.end * channels_, 0.0F);
      if (count == 0) continue;
      const float* from = input + run.source * input_step_ + image * channels_;
      to += run.data_begin * channels_;
      if (input_step_ == channels_) {
        std::copy_n(from, count * channels_, to);
      } else {
        kernels_.copy(from, input_step_, to, channels_, count, channels_);
      }
    }
  }

  const Kernels& kernels_;
  PaddedPixels padded_;
  int64_t images_;
  int64_t channels_;  ///< Of each image.
  int64_t input_step_;
  bool is_copy_;
  int64_t pixels_;
  int64_t group_step_;
};

LayerGemm implicit_gemm(const ConvProblem& problem, const Ints& strides) {
  const ops::Window& window = problem.window;
  const ConvShape& conv = problem.conv;
  int64_t depth = conv.input_channels / conv.groups;
  const bool merges_taps = window.dilations.back() * strides[window.rank()] == depth;
  if (merges_taps) depth *= window.kernel.back();
  Windows windows = windows_of(window, problem.batch, strides, merges_taps);
  return {problem.kernels,
          conv.is_paired,
          windows.rows,
          std::move(windows.segments),
          depth,
          conv.output_channels / conv.groups,
          conv.groups >= problem.threads ? 1 : problem.threads,
          longest_sum_of(window)};
}

/// A long signal is read in place, but for the few windows at each end that reach into the padding.
class SignalConvStep final : public runtime::Step {
 public:
  static bool suits(const ConvProblem& problem) {
    const ops::Window& window = problem.window;
    const int64_t padding = window.pads_begin[0] + window.pads_end[0];
    const int64_t extent = window.position(0, 0, window.kernel[0]) + window.pads_begin[0];
    return window.rank() == 1 && problem.conv.groups == 1 && window.strides[0] == 1 &&
           padding > 0 && window.input[0] >= 16 * std::max(padding, extent) * problem.threads;
  }

  explicit SignalConvStep(const ConvProblem& problem)
      : images_(problem.batch),
        channels_(problem.conv.input_channels),
        length_(problem.window.input[0]),
        outputs_(problem.window.output[0]),
        pad_(problem.window.pads_begin[0]),
        reach_((problem.window.kernel[0] - 1) * problem.window.dilations[0]),
        step_(problem.output_step),
        activation_(problem.activation) {
    const std::array<int64_t, 4> bounds{0, pad_, pad_ + length_ - reach_, outputs_};
    for (size_t i = 0; i < 3; ++i) {
      ConvProblem part = problem;
      part.batch = 1;
      part.window.output[0] = bounds[i + 1] - bounds[i];
      if (part.window.output[0] == 0) continue;
      parts_.push_back({bounds[i], bounds[i + 1], i == 1, implicit_gemm(part, {0, channels_, 1})});
      cache_block_bytes =
          std::max(cache_block_bytes, parts_.back().gemm.thread_bytes() * problem.threads);
    }
    kernel = "conv";
    scratch_bytes = float_bytes((std::max(pad_, problem.window.pads_end[0]) + reach_) * channels_);
    in_place_inputs = 1U << ops::kResidualInput;
  }

  void run(const Launch& launch) const override {
    for (int64_t image = 0; image < images_; ++image) {
      const float* x = launch.input(0) + image * length_ * channels_;
      for (const Part& part : parts_) {
        float* padded = scratch_floats(launch);
        if (!part.is_inside) {
          const int64_t start = part.first - pad_;
          const int64_t end = part.last - pad_ + reach_;
          const int64_t from = std::max<int64_t>(start, 0);
          std::fill_n(padded, (end - start) * channels_, 0.0F);
          std::copy(x + from * channels_, x + std::min(end, length_) * channels_,
                    padded + (from - start) * channels_);
        }
        const int64_t at = (image * outputs_ + part.first) * step_;
        const GemmOperands operands{part.is_inside ? x : padded,
                                    launch.input(1),
                                    launch.output() + at,
                                    step_,
                                    launch.input(ops::kBiasInput),
                                    shifted(launch.input(ops::kResidualInput), at),
                                    activation_};
        part.gemm.run(1, [&](int64_t) { return operands; }, launch.team, launch.cache_blocks);
      }
    }
  }

 private:
  struct Part {
    int64_t first;
    int64_t last;
    bool is_inside;
    LayerGemm gemm;
  };

  int64_t images_;
  int64_t channels_;
  int64_t length_;
  int64_t outputs_;
  int64_t pad_;
  int64_t reach_;  ///< From a window's first sample to its last.
  int64_t step_;
  Activation activation_;
  std::vector<Part> parts_;
};

}  // namespace

Windows windows_of(const ops::Window& window, int64_t batch, const Ints& strides,
                   bool merges_taps) {
  Windows windows;
  RowLayout& rows = windows.rows;
  const size_t first_level = RowLayout::kLevels - window.rank();
  rows.counts[first_level - 1] = batch;
  rows.steps[first_level - 1] = strides[0];
  Ints tap_steps;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    rows.counts[first_level + axis] = window.output[axis];
    rows.steps[first_level + axis] = window.strides[axis] * strides[axis + 1];
    tap_steps.push_back(window.dilations[axis] * strides[axis + 1]);
  }
  Ints segments = window.kernel;
  if (merges_taps) segments.back() = 1;
  Ints tap = filled(segments.size(), 0);
  do {
    windows.segments.push_back(offset_of(tap, tap_steps));
  } while (next_index(tap, segments));
  return windows;
}

StepPtr bind_direct_conv(const ConvProblem& problem) {
  if (SignalConvStep::suits(problem)) return std::make_unique<SignalConvStep>(problem);
  const PaddedImage image(problem);
  const ConvShape& conv = problem.conv;
  const int64_t group_size = conv.packed_size(ConvAlgorithm::Direct, problem.kernels) / conv.groups;
  LayerGemm gemm = implicit_gemm(problem, image.strides());
  const StepTraits traits{conv.is_paired ? "paired_conv" : "conv", image.scratch_bytes(),
                          1U << ops::kResidualInput, gemm.thread_bytes() * problem.threads};
  return make_step(
      traits, [&conv, image, group_size, step = problem.output_step, prologue = problem.prologue,
               activation = problem.activation, gemm = std::move(gemm)](const Launch& launch) {
        const float* padded = image.make(launch);
        const auto of_group = [&](int64_t group) {
          const int64_t filter = conv.output_channels / conv.groups * group;
          return GemmOperands{padded + image.group_step() * group,
                              launch.input(1) + group * group_size,
                              launch.output() + filter,
                              step,
                              shifted(launch.input(ops::kBiasInput), filter),
                              shifted(launch.input(ops::kResidualInput), filter),
                              activation,
                              nullptr,
                              prologue == nullptr ? RowPrologue() : prologue->of(launch)};
        };
        gemm.run(conv.groups, of_group, launch.team, launch.cache_blocks);
      });
}

}  // namespace ferrule::cpu
