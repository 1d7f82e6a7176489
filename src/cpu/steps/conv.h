// Convolution on channels-last images: the algorithms, and the layout of each one's weights.
#pragma once

#include <array>
#include <string_view>

#include "cpu/steps/steps.h"
#include "graph/constant.h"
#include "ops/nn/window.h"

namespace ferrule::cpu {

enum class ConvAlgorithm : uint8_t {
  /// A matrix product whose rows are the windows, read in place. It serves every case.
  Direct,
  /// One filter for each channel, in one or two dimensions, with at least a vector of channels.
  Depthwise,
  /// 3x3 with no stride, dilation or groups, on channels that fill whole vectors.
  Winograd2,
  Winograd4,
};

constexpr std::array<std::string_view, 4> kConvAlgorithmNames{"direct", "depthwise", "winograd2",
                                                              "winograd4"};

/// A convolution apart from the size of its input.
struct ConvShape {
  /// Of a ferrule::Conv node, whose weights are constant.
  static ConvShape of(const ir::Node& node);

  ops::WindowAttributes window;  ///< With kernel_shape set.
  int64_t groups;
  int64_t input_channels;
  int64_t output_channels;

  int64_t taps() const { return element_count(window.kernel_shape); }
  bool allows(ConvAlgorithm algorithm, const Kernels& kernels) const;
  int64_t packed_size(ConvAlgorithm algorithm, const Kernels& kernels) const;
};

/// Packs ONNX's weights for `algorithm`.
Tensor pack_conv_weights(const ConvShape& conv, ConvAlgorithm algorithm,
                         const ir::Constant& weights, const Kernels& kernels, Team& team);

/// The attributes of the ferrule.cpu::Conv node that stands for a ferrule::Conv node.
ir::Attributes packed_conv_attributes(const ir::Node& node, ConvAlgorithm algorithm);

/// A convolution placed on an input.
struct ConvProblem {
  const Kernels& kernels;
  const ConvShape& conv;
  ops::Window window;
  int64_t batch;
  Activation activation;
  int threads;
};

StepPtr bind_direct_conv(const ConvProblem& problem);
StepPtr bind_depthwise_conv(const ConvProblem& problem);
StepPtr bind_winograd_conv(const ConvProblem& problem, int tile_size);

}  // namespace ferrule::cpu
