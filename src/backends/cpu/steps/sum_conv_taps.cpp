// ferrule.cpu::SumConvTaps(x, bias?): finishes a convolution of few filters. The channels of the
// NHWC image x are [tap][filter], and each output adds up the taps from their places in its window.
// The attributes are Conv's, with no strides, and "output_channels".
#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/packed.h"

namespace ferrule::cpu {
namespace {

class SumConvTapsStep final : public runtime::Step {
 public:
  SumConvTapsStep(ops::Window window, int64_t images, int64_t filters)
      : window_(std::move(window)),
        last_(window_.rank() - 1),
        taps_(element_count(window_.kernel)),
        filters_(filters),
        pieces_(ceil_div(window_.output[last_], kPiece)),
        lines_(images * product(window_.output, 0, last_)) {
    kernel = "sum_taps";
  }

  void run(const Launch& launch) const override {
    const int64_t work = std::min(window_.output[last_], kPiece) * taps_ * filters_;
    launch.team.for_ranges(lines_ * pieces_, kElementsPerTask / 2 / (work + 1),
                           [&](int64_t task, int64_t last, int) {
                             for (; task < last; ++task)
                               run_piece(launch, task / pieces_, task % pieces_ * kPiece);
                           });
  }

 private:
  static constexpr int64_t kPiece = 128;

  /// The line of the input that a tap reads for a line of the output, or -1 in the padding.
  int64_t input_line(int64_t line, int64_t tap) const {
    int64_t result = 0;
    int64_t step = 1;
    tap /= window_.kernel[last_];
    for (size_t axis = last_; axis-- > 0;) {
      const int64_t position =
          window_.position(axis, line % window_.output[axis], tap % window_.kernel[axis]);
      if (position < 0 || position >= window_.input[axis]) return -1;
      result += position * step;
      step *= window_.input[axis];
      line /= window_.output[axis];
      tap /= window_.kernel[axis];
    }
    return result + line * step;
  }

  void run_piece(const Launch& launch, int64_t line, int64_t first) const {
    const int64_t width = window_.input[last_];
    const int64_t end = std::min(first + kPiece, window_.output[last_]);
    const int64_t channels = taps_ * filters_;
    float* y = launch.output() + line * window_.output[last_] * filters_;
    std::fill(y + first * filters_, y + end * filters_, 0.0F);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const int64_t source = input_line(line, tap);
      if (source < 0) continue;
      const int64_t shift = window_.position(last_, 0, tap % window_.kernel[last_]);
      const float* x = launch.input(0) + source * width * channels + tap * filters_;
      for (int64_t filter = 0; filter < filters_; ++filter) {
        for (int64_t i = std::max(first, -shift); i < std::min(end, width - shift); ++i) {
          y[i * filters_ + filter] += x[(i + shift) * channels + filter];
        }
      }
    }
    for (int64_t filter = 0; filter < filters_ && launch.input(1) != nullptr; ++filter) {
      const float bias = launch.input(1)[filter];
      for (int64_t i = first; i < end; ++i) y[i * filters_ + filter] += bias;
    }
  }

  ops::Window window_;
  size_t last_;
  int64_t taps_;
  int64_t filters_;
  int64_t pieces_;
  int64_t lines_;
};

class SumConvTaps final : public CpuOperator {
 public:
  explicit SumConvTaps(const ir::Node& node)
      : window_(node.attributes), filters_(node.attributes.integer("output_channels")) {
    require(filters_ > 0 && window_.strides.empty(), "it needs filters, and takes no strides");
  }

  void infer(ops::Inference& rule) const override {
    require(rule.common_type() == DataType::Float32, "its inputs must be float32");
    rule.set_type(0, DataType::Float32);
    rule.set_shape(0, windowed_shape(window_, rule.shape(0), filters_));
    check_input_channels(rule.shape(0), element_count(window_.kernel_shape) * filters_);
    if (rule.has(1)) unify(rule.shape(1, 1)[0], filters_, "the bias and the channels");
  }

  StepPtr bind(const Binding& binding, const Kernels& /*kernels*/) const override {
    const Shape x = binding.input_shape(0);
    return std::make_unique<SumConvTapsStep>(window_.place(middle_axes(x), window_.kernel_shape),
                                             x[0], filters_);
  }

 private:
  ops::WindowAttributes window_;
  int64_t filters_;
};

const ops::Registration kSumConvTapsOperator{
    {"SumConvTaps", ops::make<SumConvTaps>, ops::kNoTraits, kCpuDomain}};

}  // namespace
}  // namespace ferrule::cpu
