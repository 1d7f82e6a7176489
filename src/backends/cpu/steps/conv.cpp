#include "backends/cpu/steps/conv.h"

#include <algorithm>

#include "backends/cpu/bfloat16_gemm.h"
#include "backends/cpu/gemm.h"
#include "backends/cpu/steps/image.h"
#include "backends/cpu/steps/packed.h"
#include "ops/fused/activation.h"
#include "ops/math/matmul.h"

namespace ferrule::cpu {
namespace {

/// ferrule::Conv on an NHWC image, with packed weights.
class PackedConv final : public CpuOperator {
 public:
  explicit PackedConv(const ir::Node& node)
      : conv_(ConvShape::of_packed(node.attributes)),
        algorithm_(algorithm_of(node.attributes)),
        activation_(ops::read_activation(node.attributes)),
        prologue_(node, conv_.is_paired && conv_.is_pointwise(), conv_.input_channels) {}

  void infer(ops::Inference& rule) const override {
    rule.set_type(0, DataType::Float32);
    const ir::Dims& x = rule.shape(0);
    rule.set_shape(0, windowed_shape(conv_.window, x, conv_.output_channels));
    check_input_channels(x, conv_.input_channels);
    check_epilogue(rule, conv_.output_channels);
  }

  double flops(ops::Inference& rule) const override {
    return ops::matmul_flops(rule, conv_.taps() * conv_.input_channels / conv_.groups);
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    require(conv_.allows(algorithm_, kernels), "its algorithm does not fit it");
    check_packed_size(binding, conv_.packed_size(algorithm_, kernels));
    const Shape x = binding.input_shape(0);
    ConvProblem problem{
        kernels, conv_,       conv_.window.place(middle_axes(x), conv_.window.kernel_shape),
        x[0],    activation_, binding.threads};
    if (binding.rule.has(kGateInput)) {
      require(conv_.is_pointwise() &&
                  element_count(binding.input_shape(kGateInput)) == x[0] * conv_.input_channels,
              "its gate does not fit it");
      return bind_gated_conv(problem);
    }
    prologue_.check(binding);
    if (prologue_.exists()) problem.prologue = &prologue_;
    problem.input_step = std::max(problem.input_step, binding.input_pitch(0));
    problem.output_step = std::max(problem.output_step, binding.output_pitch());
    StepPtr step = bind_conv(problem, algorithm_);
    const bool is_depthwise =
        algorithm_ == ConvAlgorithm::Depthwise || algorithm_ == ConvAlgorithm::NarrowGroups;
    if (!is_depthwise || problem.window.rank() < 3) {
      // A signal's windows are read faster where its samples are contiguous.
      step->pitched_inputs = problem.window.rank() > 1 && prologue_.takes_pitch() ? 1 : 0;
      step->has_pitched_outputs = !binding.rule.has(ops::kResidualInput);
    }
    return step;
  }

 private:
  ConvShape conv_;
  ConvAlgorithm algorithm_;
  Activation activation_;
  LayerPrologue prologue_;
};

const ops::Registration kConvOperator{{"Conv", ops::make<PackedConv>, ops::kNoTraits, kCpuDomain}};

}  // namespace

StepPtr bind_conv(const ConvProblem& problem, ConvAlgorithm algorithm) {
  switch (algorithm) {
    case ConvAlgorithm::Direct:
      return suits_taps(problem.conv, problem.window) ? bind_conv_by_taps(problem)
                                                      : bind_direct_conv(problem);
    case ConvAlgorithm::Depthwise:
    case ConvAlgorithm::NarrowGroups:
      return bind_depthwise_conv(problem);
    default:
      return bind_winograd_conv(problem, algorithm);
  }
}

ConvShape ConvShape::of(const ir::Node& node) {
  const Shape weights = node.input(1)->fact.sizes();
  const int64_t groups = node.attributes.integer("group", 1);
  ConvShape conv{ops::WindowAttributes(node.attributes), groups, weights[1] * groups, weights[0]};
  conv.window.kernel_shape.assign(weights.begin() + 2, weights.end());
  return conv;
}

ConvShape ConvShape::of_packed(const ir::Attributes& attributes) {
  ConvShape conv{ops::WindowAttributes(attributes), attributes.integer("group", 1),
                 attributes.integer("input_channels"), attributes.integer("output_channels"),
                 attributes.flag(kPaired)};
  require(conv.groups > 0 && conv.input_channels > 0 && conv.output_channels > 0 &&
              conv.input_channels % conv.groups == 0 && conv.output_channels % conv.groups == 0,
          "its channels do not fit its groups");
  return conv;
}

void ConvShape::add_sizes_to(ir::Attributes& attributes) const {
  attributes.set("kernel_shape", window.kernel_shape);
  attributes.set("input_channels", input_channels);
  attributes.set("output_channels", output_channels);
}

ConvAlgorithm algorithm_of(const ir::Attributes& packed_attributes) {
  const auto& names = kConvAlgorithmNames;
  return static_cast<ConvAlgorithm>(packed_attributes.choice(
      "algorithm", {names[0], names[1], names[2], names[3], names[4], names[5], names[6]}));
}

bool ConvShape::is_pointwise() const {
  const auto all_are = [](const std::vector<int64_t>& numbers, int64_t value) {
    return std::count(numbers.begin(), numbers.end(), value) == std::ssize(numbers);
  };
  return groups == 1 && taps() == 1 && all_are(window.strides, 1) && all_are(window.pads, 0);
}

bool ConvShape::allows(ConvAlgorithm algorithm, const Kernels& kernels) const {
  const size_t rank = window.kernel_shape.size();
  if (window.ceil_mode || rank == 0) return false;
  const bool fits_rows = rank == 1 || (rank == 2 && window.kernel_shape[0] <= kMostDepthwiseRows);
  const int64_t width = input_channels / groups;
  switch (algorithm) {
    case ConvAlgorithm::Direct:
      return rank < RowLayout::kLevels;
    case ConvAlgorithm::Depthwise:
      return fits_rows && groups > 1 && groups == input_channels && groups == output_channels;
    case ConvAlgorithm::NarrowGroups:
      if (rank == 3) {
        return groups > 1 && groups == input_channels && groups == output_channels &&
               taps() / window.kernel_shape.back() <= kMostDepthwiseRows;
      }
      return fits_rows && groups > 1 && input_channels == output_channels && width > 1 &&
             width < kernels.lanes && kernels.lanes % width == 0 &&
             window.kernel_shape.back() == 3 && window.dilation(rank - 1) == 1;
    default:
      const auto is_tiled = [&](size_t axis) {
        return window.kernel_shape[axis] == 3 && window.stride(axis) == 1;
      };
      if (rank < 2 || rank > 3 || !is_tiled(rank - 2) || !is_tiled(rank - 1)) return false;
      if (algorithm == ConvAlgorithm::Winograd2BFloat16 &&
          (is_paired || !kernels.low_precision.has(Operands::BFloat16))) {
        return false;
      }
      // The transform writes whole vectors, which must not run into the next frame's.
      const int64_t frames = rank == 3 ? window.kernel_shape[0] : 1;
      return (frames == 1 || (frames <= kMostWinogradFrames && width % kernels.lanes == 0)) &&
             width >= kernels.lanes / 2 &&
             (algorithm != ConvAlgorithm::Winograd4Compact ||
              (kernels.compact_winograd != nullptr && !is_paired));
  }
}

int64_t ConvShape::packed_size(ConvAlgorithm algorithm, const Kernels& kernels) const {
  switch (algorithm) {
    case ConvAlgorithm::Direct:
      return groups * cpu::packed_size(kernels, is_paired, taps() * input_channels / groups,
                                       output_channels / groups);
    case ConvAlgorithm::Depthwise:
    case ConvAlgorithm::NarrowGroups:
      return taps() * input_channels / groups * output_channels;
    default:
      return groups * WinogradLayout(*this, algorithm, kernels).size;
  }
}

WinogradLayout::WinogradLayout(const ConvShape& conv, ConvAlgorithm algorithm,
                               const Kernels& kernels)
    : frames(conv.taps() / CompactWinograd::kTaps),
      channels(frames * conv.input_channels / conv.groups),
      filters(conv.output_channels / conv.groups),
      plane_size(algorithm == ConvAlgorithm::Winograd2BFloat16
                     ? BFloat16Gemm(kernels, channels, filters).packed_size()
                     : packed_size(kernels, conv.is_paired, channels, filters)),
      direct(plane_size * (algorithm == ConvAlgorithm::Winograd4Compact ? CompactWinograd::kTaps
                                                                        : planes_of(algorithm))),
      upper_gains(direct + packed_size(*kernels.gemm, CompactWinograd::kTaps * channels, filters)),
      lower_gains(upper_gains + round_up(channels, 16)),
      size(lower_gains + round_up(channels, 16)) {}

ir::Attributes packed_conv_attributes(const ir::Node& node, ConvAlgorithm algorithm,
                                      bool is_paired) {
  ir::Attributes attributes = node.attributes;
  ConvShape::of(node).add_sizes_to(attributes);
  attributes.set("algorithm", std::string(kConvAlgorithmNames.at(static_cast<size_t>(algorithm))));
  if (is_paired) attributes.set(kPaired, 1);
  return attributes;
}

}  // namespace ferrule::cpu
