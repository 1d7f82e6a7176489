// The first convolution of a network, which reads the few planes of an NCHW picture and writes
// NHWC. Each task copies its patch of the planes, with the padding, into memory that stays in the
// L1 cache.
#include <algorithm>

#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/packed.h"
#include "ops/fused/activation.h"
#include "ops/math/matmul.h"

namespace ferrule::cpu {
namespace {

class StemStep final : public runtime::Step {
 public:
  explicit StemStep(const ConvProblem& problem)
      : kernels_(problem.kernels),
        window_(problem.window),
        activation_(problem.activation),
        images_(problem.batch),
        channels_(problem.conv.input_channels),
        filters_(problem.conv.output_channels),
        output_step_(problem.output_step) {
    constexpr int64_t kMostColumns = 240;
    const int64_t width = window_.output[1];
    columns_ = round_up(ceil_div(width, ceil_div(width, kMostColumns)), StemRow::kPixelMultiple);
    across_ = ceil_div(width, columns_);
    rows_ =
        std::clamp<int64_t>(images_ * across_ * window_.output[0] / (4 * problem.threads), 1, 4);
    down_ = ceil_div(window_.output[0], rows_);
    margin_ = round_up(window_.pads_begin[1], 16) - window_.pads_begin[1];
    line_ = round_up(margin_ + extent(1, columns_), 16);
    for (int64_t tap = 0; tap < problem.conv.taps(); ++tap) {
      for (int64_t channel = 0; channel < channels_; ++channel) {
        const int64_t line = tap / window_.kernel[1] * channels_ + channel;
        offsets_.push_back(static_cast<int32_t>(line * line_ + margin_ + tap % window_.kernel[1]));
      }
    }
    patch_bytes_ = float_bytes(extent(0, rows_) * channels_ * line_);
    kernel = "stem";
    cache_block_bytes = patch_bytes_ * problem.threads;
    has_pitched_outputs = true;
  }

  void run(const Launch& launch) const override {
    launch.team.for_each(images_ * down_ * across_, [&](int64_t task, int thread) {
      auto* patch = reinterpret_cast<float*>(launch.cache_blocks + thread * patch_bytes_);
      run_patch(launch, task / across_ / down_, task / across_ % down_ * rows_,
                task % across_ * columns_, patch);
    });
  }

 private:
  /// The inputs that some outputs read along an axis.
  int64_t extent(size_t axis, int64_t outputs) const {
    return (outputs - 1) * window_.strides[axis] + window_.kernel[axis];
  }

  void run_patch(const Launch& launch, int64_t image, int64_t top, int64_t left,
                 float* patch) const {
    const int64_t rows = std::min(rows_, window_.output[0] - top);
    const int64_t height = window_.input[0];
    const int64_t width = window_.input[1];
    const int64_t start = window_.position(1, left, 0) - margin_;
    const int64_t begin = std::clamp<int64_t>(-start, 0, line_);
    const int64_t end = std::clamp(width - start, begin, line_);
    const float* planes = launch.input(0) + image * channels_ * height * width;

    int64_t copied = 0;
    for (int64_t row = 0; row < rows; ++row) {
      for (; copied < extent(0, row + 1); ++copied) {
        const int64_t y = window_.position(0, top, 0) + copied;
        float* lines = patch + copied * channels_ * line_;
        if (y < 0 || y >= height || begin == end) {
          std::fill_n(lines, channels_ * line_, 0.0F);
          continue;
        }
        kernels_.copy(planes + y * width + start + begin, height * width, lines + begin, line_,
                      channels_, end - begin);
        for (int64_t channel = 0; channel < channels_; ++channel, lines += line_) {
          std::fill(lines, lines + begin, 0.0F);
          std::fill(lines + end, lines + line_, 0.0F);
        }
      }
      const int64_t pixel = (image * window_.output[0] + top + row) * window_.output[1] + left;
      kernels_.stem({.input = patch + row * window_.strides[0] * channels_ * line_,
                     .offsets = offsets_.data(),
                     .depth = std::ssize(offsets_),
                     .stride = window_.strides[1],
                     .weights = launch.input(1),
                     .filters = filters_,
                     .bias = launch.input(ops::kBiasInput),
                     .activation = activation_,
                     .output = launch.output() + pixel * output_step_,
                     .output_step = output_step_,
                     .count = std::min(columns_, window_.output[1] - left)});
    }
  }

  const Kernels& kernels_;
  ops::Window window_;
  Activation activation_;
  int64_t images_;
  int64_t channels_;
  int64_t filters_;
  int64_t output_step_;
  // The outputs of a task, and the tasks of an image.
  int64_t rows_;
  int64_t columns_;
  int64_t down_;
  int64_t across_;
  /// A patch has a line of this many floats for each channel of each row.
  int64_t line_;
  /// The floats before the padding in each line, which align the copy of the first column.
  int64_t margin_;
  uint64_t patch_bytes_;
  std::vector<int32_t> offsets_;
};

/// A direct ferrule.cpu::Conv without a residual, whose input is NCHW.
class Stem final : public CpuOperator {
 public:
  explicit Stem(const ir::Node& node)
      : conv_(ConvShape::of_packed(node.attributes)),
        activation_(ops::read_activation(node.attributes)) {}

  void infer(ops::Inference& rule) const override {
    const ir::Dims& x = rule.shape(0, 4);
    const ir::Dims nhwc{x[0], x[2], x[3], x[1]};
    rule.set_type(0, DataType::Float32);
    rule.set_shape(0, windowed_shape(conv_.window, nhwc, conv_.output_channels));
    check_input_channels(nhwc, conv_.input_channels);
    check_epilogue(rule, conv_.output_channels);
  }

  double flops(ops::Inference& rule) const override {
    return ops::matmul_flops(rule, conv_.taps() * conv_.input_channels);
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    require(suits_stem(conv_, kernels), "its algorithm does not fit it");
    check_packed_size(binding, conv_.packed_size(ConvAlgorithm::Direct, kernels));
    const Shape x = binding.input_shape(0);
    ConvProblem problem{
        kernels, conv_,       conv_.window.place(Shape{x[2], x[3]}, conv_.window.kernel_shape),
        x[0],    activation_, binding.threads};
    problem.output_step = std::max(problem.output_step, binding.output_pitch());
    return std::make_unique<StemStep>(problem);
  }

 private:
  ConvShape conv_;
  Activation activation_;
};

const ops::Registration kStemOperator{{"Stem", ops::make<Stem>, ops::kNoTraits, kCpuDomain}};

}  // namespace

bool suits_stem(const ConvShape& conv, const Kernels& kernels) {
  const ops::WindowAttributes& window = conv.window;
  if (kernels.stem == nullptr || window.kernel_shape.size() != 2 || window.ceil_mode) return false;
  const int64_t stride = window.stride(1);
  return conv.groups == 1 && !conv.is_paired && conv.input_channels <= 8 &&
         conv.taps() * conv.input_channels <= 400 && window.dilation(0) == 1 &&
         window.dilation(1) == 1 && window.stride(0) <= 4 && (stride <= 2 || stride == 4);
}

}  // namespace ferrule::cpu
