// Convolution as a matrix product whose rows are the windows, read in place. Padding is made real
// first, in a copy, so that every window is the same offsets from its corner. That copy also gives
// each group an image of its own, where its windows are dense and do not crowd a few cache sets.
#include <algorithm>

#include "cpu/gemm.h"
#include "cpu/machine.h"
#include "cpu/steps/conv.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {
namespace {

class PaddedImage {
 public:
  explicit PaddedImage(const ConvProblem& problem)
      : kernels_(problem.kernels),
        window_(problem.window),
        images_(problem.conv.taps() > 1 ? problem.conv.groups : 1),
        channels_(problem.conv.input_channels / images_),
        shape_{problem.batch},
        is_copy_(images_ > 1) {
    for (size_t axis = 0; axis < window_.rank(); ++axis) {
      shape_.push_back(window_.pads_begin[axis] + window_.input[axis] + window_.pads_end[axis]);
      is_copy_ |= shape_.back() != window_.input[axis];
    }
    shape_.push_back(channels_);
    pixels_ = product(shape_, 0, shape_.size() - 1);
    // An odd number of cache lines apart, so that the images do not share cache sets.
    group_step_ =
        images_ > 1 ? round_up(pixels_ * channels_, 32) + 16 : channels_ / problem.conv.groups;
  }

  Ints strides() const { return strides_of(shape_); }
  /// From one group's first channel to the next's.
  int64_t group_step() const { return group_step_; }
  uint64_t scratch_bytes() const {
    return is_copy_ ? float_bytes((images_ - 1) * group_step_ + pixels_ * channels_) : 0;
  }

  /// The padded image: the input itself, or a copy in scratch memory.
  const float* make(const Launch& launch) const {
    if (!is_copy_) return launch.input(0);
    // Cut by pixels, not rows, since a signal is a single row.
    launch.team.for_ranges(pixels_, kElementsPerTask / (images_ * channels_),
                           [&](int64_t first, int64_t last, int) {
                             fill(launch.input(0), scratch_floats(launch), first, last);
                           });
    return scratch_floats(launch);
  }

 private:
  /// The input row that a padded row holds, or -1.
  int64_t source_row(int64_t row) const {
    int64_t source = 0;
    int64_t stride = 1;
    for (size_t axis = window_.rank() - 1; axis-- > 0; row /= shape_[axis + 1]) {
      const int64_t at = row % shape_[axis + 1] - window_.pads_begin[axis];
      if (at < 0 || at >= window_.input[axis]) return -1;
      source += at * stride;
      stride *= window_.input[axis];
    }
    return source + row * stride;
  }

  void fill(const float* input, float* padded, int64_t first, int64_t last) const {
    const int64_t width = shape_[window_.rank()];
    const int64_t left = window_.pads_begin.back();
    const int64_t inner = window_.input.back();
    for (int64_t row = first / width; row * width < last; ++row) {
      const int64_t begin = std::max(first, row * width);
      const int64_t end = std::min(last, (row + 1) * width);
      const int64_t source = source_row(row);
      const int64_t data_begin = source < 0 ? end : std::clamp(row * width + left, begin, end);
      const int64_t data_end =
          source < 0 ? end : std::clamp(row * width + left + inner, begin, end);
      const int64_t count = data_end - data_begin;
      const int64_t pixel = source * inner + data_begin - row * width - left;
      for (int64_t image = 0; image < images_; ++image) {
        float* to = padded + image * group_step_;
        std::fill(to + begin * channels_, to + data_begin * channels_, 0.0F);
        std::fill(to + data_end * channels_, to + end * channels_, 0.0F);
        if (count == 0) continue;
        const float* from = input + (pixel * images_ + image) * channels_;
        if (images_ == 1) {
          std::copy_n(from, count * channels_, to + data_begin * channels_);
        } else {
          kernels_.copy(from, images_ * channels_, to + data_begin * channels_, channels_, count,
                        channels_);
        }
      }
    }
  }

  const Kernels& kernels_;
  ops::Window window_;
  int64_t images_;
  int64_t channels_;  ///< Of each of them.
  Shape shape_;
  bool is_copy_;
  int64_t pixels_;
  int64_t group_step_;
};

Gemm windows_product(const ConvProblem& problem, const Ints& strides) {
  const ops::Window& window = problem.window;
  const ConvShape& conv = problem.conv;
  RowLayout rows;
  const size_t first_level = RowLayout::kLevels - window.rank();
  rows.counts[first_level - 1] = problem.batch;
  rows.steps[first_level - 1] = strides[0];
  Ints tap_steps;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    rows.counts[first_level + axis] = window.output[axis];
    rows.steps[first_level + axis] = window.strides[axis] * strides[axis + 1];
    tap_steps.push_back(window.dilations[axis] * strides[axis + 1]);
  }

  // Neighbouring taps along the last axis are one run, where nothing lies between them.
  Ints runs = window.kernel;
  int64_t depth = conv.input_channels / conv.groups;
  if (tap_steps.back() == depth) depth *= std::exchange(runs.back(), 1);
  std::vector<int64_t> segments;
  Ints tap = filled(runs.size(), 0);
  do {
    segments.push_back(offset_of(tap, tap_steps));
  } while (next_index(tap, runs));
  // Networks that make sound amplify rounding a hundredfold. Sums this short halve it, for about
  // a hundredth of their time.
  constexpr int64_t kSignalSum = 64;
  return {problem.kernels,
          rows,
          std::move(segments),
          depth,
          conv.output_channels / conv.groups,
          conv.groups >= problem.threads ? 1 : problem.threads,
          window.rank() == 1 ? kSignalSum : Gemm::kLongestSum};
}

}  // namespace

StepPtr bind_direct_conv(const ConvProblem& problem) {
  const PaddedImage image(problem);
  const ConvShape& conv = problem.conv;
  const int64_t group_size = conv.packed_size(ConvAlgorithm::Direct, problem.kernels) / conv.groups;
  return make_step({"conv", image.scratch_bytes(), 1U << ops::kResidualInput},
                   [&conv, image, group_size, activation = problem.activation,
                    gemm = windows_product(problem, image.strides())](const Launch& launch) {
                     const float* padded = image.make(launch);
                     launch.team.for_each(gemm.task_count() * conv.groups, [&](int64_t task, int) {
                       const int64_t group = task % conv.groups;
                       const int64_t filter = conv.output_channels / conv.groups * group;
                       gemm.run_task(
                           {padded + image.group_step() * group,
                            launch.input(1) + group * group_size, launch.output() + filter,
                            conv.output_channels, shifted(launch.input(ops::kBiasInput), filter),
                            shifted(launch.input(ops::kResidualInput), filter), activation},
                           task / conv.groups);
                     });
                   });
}

}  // namespace ferrule::cpu
