// ferrule.cpu::DeformedWindows(x, offsets, mask?): the windows that DeformConv samples from a 2-D
// NHWC image, as an image whose channels are [tap][channel]. The other inputs and the attributes
// are DeformConv's.
#include <array>
#include <cmath>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/packed.h"

namespace ferrule::cpu {
namespace {

class DeformedWindows final : public CpuOperator {
 public:
  explicit DeformedWindows(const ir::Node& node)
      : conv_(ConvShape::of_packed(node.attributes)),
        groups_(node.attributes.integer("offset_group", 1)) {
    require(
        groups_ > 0 && conv_.input_channels % groups_ == 0 && conv_.window.kernel_shape.size() == 2,
        "its channels do not fit its groups");
  }

  void infer(ops::Inference& rule) const override {
    require(rule.common_type() == DataType::Float32, "its inputs must be float32");
    const ir::Dims& x = rule.shape(0, 4);
    check_input_channels(x, conv_.input_channels);
    const ir::Dims y = windowed_shape(conv_.window, x, conv_.taps() * conv_.input_channels);
    rule.set_fact(0, ir::Fact::tensor(DataType::Float32, y));
    for (size_t input = 1; input < 3 && rule.has(input); ++input) {
      const ir::Dims expected{y[0], groups_ * conv_.taps() * (input == 1 ? 2 : 1), y[1], y[2]};
      require(!differs(rule.shape(input), expected), "{} must have the shape {}, not {}",
              input == 1 ? "the offsets" : "the mask", expected, rule.shape(input));
    }
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    const Shape x = binding.input_shape(0);
    const ops::Window window = conv_.window.place(middle_axes(x), conv_.window.kernel_shape);
    const int64_t grain = kElementsPerTask / 2 / (conv_.taps() * conv_.input_channels);
    return make_step({"deformed_windows"},
                     [=, this, &kernels, images = x[0]](const Launch& launch) {
                       launch.team.for_ranges(images * element_count(window.output), grain,
                                              [&](int64_t pixel, int64_t last, int) {
                                                for (; pixel < last; ++pixel)
                                                  sample(launch, kernels, window, pixel);
                                              });
                     });
  }

 private:
  void sample(const Launch& launch, const Kernels& kernels, const ops::Window& window,
              int64_t pixel) const {
    const int64_t plane = element_count(window.output);
    const int64_t image = pixel / plane;
    const int64_t at = pixel % plane;
    const int64_t taps = conv_.taps();
    const int64_t channels = conv_.input_channels;
    const int64_t width = channels / groups_;
    const float* x = launch.input(0) + image * element_count(window.input) * channels;
    for (int64_t index = 0; index < groups_ * taps; ++index) {
      const int64_t tap = index % taps;
      const int64_t row = image * groups_ * taps + index;
      const float* offsets = launch.input(1) + 2 * row * plane + at;
      const double down =
          static_cast<double>(window.position(0, at / window.output[1], tap / window.kernel[1])) +
          offsets[0];
      const double across =
          static_cast<double>(window.position(1, at % window.output[1], tap % window.kernel[1])) +
          offsets[plane];
      const double mask = launch.input(2) == nullptr ? 1 : launch.input(2)[row * plane + at];
      std::array<int64_t, 4> corners{};
      std::array<float, 4> weights{};
      int64_t count = 0;
      for (const double y : {std::floor(down), std::floor(down) + 1}) {
        for (const double column : {std::floor(across), std::floor(across) + 1}) {
          // NaN fails these tests, and so counts as outside.
          if (!(y >= 0 && y < static_cast<double>(window.input[0]) && column >= 0 &&
                column < static_cast<double>(window.input[1]))) {
            continue;
          }
          corners[count] =
              (static_cast<int64_t>(y) * window.input[1] + static_cast<int64_t>(column)) * channels;
          weights[count] =
              static_cast<float>(mask * (1 - std::abs(down - y)) * (1 - std::abs(across - column)));
          count += weights[count] == 0 ? 0 : 1;
        }
      }
      const int64_t channel = index / taps * width;
      float* to = launch.output() + (pixel * taps + tap) * channels + channel;
      if (count == 0) {
        std::fill_n(to, width, 0.0F);
      } else {
        kernels.blend(x + channel, corners.data(), weights.data(), count, to, width);
      }
    }
  }

  ConvShape conv_;
  int64_t groups_;
};

const ops::Registration kDeformedWindowsOperator{
    {"DeformedWindows", ops::make<DeformedWindows>, ops::kNoTraits, kCpuDomain}};

}  // namespace
}  // namespace ferrule::cpu
