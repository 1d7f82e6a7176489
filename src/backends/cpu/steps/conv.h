// Convolution on NHWC (channels-last) images: the algorithms, and the layout of each one's weights.
#pragma once

#include <array>
#include <string_view>

#include "backends/cpu/layer_gemm.h"
#include "backends/cpu/steps/prologue.h"
#include "backends/cpu/steps/steps.h"
#include "graph/constant.h"
#include "ops/nn/window.h"

namespace ferrule::cpu {

enum class ConvAlgorithm : uint8_t {
  /// An implicit GEMM whose rows are the windows, read in place. It handles every case.
  Direct,
  /// One filter for each channel, in one or two dimensions.
  Depthwise,
  /// The same kernel, for groups that are narrower than a vector and keep their width, and for
  /// one filter for each channel in three dimensions.
  NarrowGroups,
  /// 3x3, or Nx3x3, with no stride in the last two axes. The N frames of a window count as so many
  /// more channels. A group's packed weights are a matrix for each plane, then direct convolution's
  /// weights for unsafe tiles, and then the channels' upper and lower gains; see winograd_guard.h.
  Winograd2,
  Winograd4,
  /// Winograd4 with CompactWinograd's weights in place of the planes'.
  Winograd4Compact,
  /// Winograd2 with its transformed operands rounded to bf16. Larger tiles would round too much.
  Winograd2BFloat16,
};

/// The side of a Winograd algorithm's output tile, and the number of its planes.
constexpr int tile_size_of(ConvAlgorithm algorithm) {
  return algorithm == ConvAlgorithm::Winograd2 || algorithm == ConvAlgorithm::Winograd2BFloat16 ? 2
                                                                                                : 4;
}
constexpr int64_t planes_of(ConvAlgorithm algorithm) {
  const int64_t side = tile_size_of(algorithm) + 2;
  return side * side;
}

constexpr std::array<std::string_view, 7> kConvAlgorithmNames{
    "direct",    "depthwise",         "narrow_groups", "winograd2",
    "winograd4", "winograd4_compact", "bf16_winograd2"};

/// The optional input of a pointwise ferrule.cpu::Conv that scales x first, with one factor for
/// each image and channel.
constexpr size_t kGateInput = 4;

/// The tallest kernel of a depthwise convolution.
constexpr int64_t kMostDepthwiseRows = 64;

/// The most frames in the kernel of a 3-D Winograd convolution.
constexpr int64_t kMostWinogradFrames = 7;

/// A convolution apart from the size of its input.
struct ConvShape {
  /// Of a Conv or ferrule::Conv node, whose weights have a known shape.
  static ConvShape of(const ir::Node& node);
  /// From the attributes of a ferrule.cpu::Conv node.
  static ConvShape of_packed(const ir::Attributes& attributes);
  /// Adds the sizes that of_packed() reads, since the shape of packed weights does not give them.
  void add_sizes_to(ir::Attributes& attributes) const;

  ops::WindowAttributes window;  ///< With kernel_shape set.
  int64_t groups;
  int64_t input_channels;
  int64_t output_channels;
  /// Whether the GEMMs of direct convolution, or of Winograd's planes, are paired.
  bool is_paired = false;

  int64_t taps() const { return element_count(window.kernel_shape); }
  /// Whether the convolution is just a GEMM with a row for each pixel.
  bool is_pointwise() const;
  bool allows(ConvAlgorithm algorithm, const Kernels& kernels) const;
  int64_t packed_size(ConvAlgorithm algorithm, const Kernels& kernels) const;
};

/// Where the parts of one group's Winograd weights start, in floats.
struct WinogradLayout {
  WinogradLayout(const ConvShape& conv, ConvAlgorithm algorithm, const Kernels& kernels);

  int64_t frames;
  int64_t channels;  ///< Of all the frames.
  int64_t filters;
  int64_t plane_size;
  int64_t direct;
  int64_t upper_gains;
  int64_t lower_gains;
  int64_t size;
};

/// Packs ONNX's weights for `algorithm`, into ConvShape::packed_size() floats. Returns false if
/// they are to be paired, but are not safe to.
bool pack_conv_weights(const ConvShape& conv, ConvAlgorithm algorithm, const ir::Constant& weights,
                       const Kernels& kernels, float* packed, Team& team);

/// The attributes of the ferrule.cpu::Conv node that stands for a ferrule::Conv node.
ir::Attributes packed_conv_attributes(const ir::Node& node, ConvAlgorithm algorithm,
                                      bool is_paired);

ConvAlgorithm algorithm_of(const ir::Attributes& packed_attributes);

/// A convolution together with the size of its input.
struct ConvProblem {
  const Kernels& kernels;
  const ConvShape& conv;
  ops::Window window;
  int64_t batch;
  Activation activation;
  int threads;
  /// From one pixel to the next. A residual has the output's step.
  int64_t input_step = conv.input_channels;
  int64_t output_step = conv.output_channels;
  /// Only for a paired pointwise convolution.
  const LayerPrologue* prologue = nullptr;
};

/// The most products in one partial sum. Audio synthesis networks amplify rounding errors a
/// hundredfold. Short sums halve the error, and cost about 1% of the time.
inline int64_t longest_sum_of(const ops::Window& window) {
  return window.rank() == 1 ? 64 : Gemm::kLongestSum;
}

/// The windows of a padded image as a GEMM's A: where each row starts, and its segments.
struct Windows {
  RowLayout rows;
  std::vector<int64_t> segments;
};
/// With `merges_taps`, the taps along the last axis form one segment, so they must be contiguous.
Windows windows_of(const ops::Window& window, int64_t batch, const Ints& strides, bool merges_taps);

StepPtr bind_conv(const ConvProblem& problem, ConvAlgorithm algorithm);
StepPtr bind_direct_conv(const ConvProblem& problem);
StepPtr bind_gated_conv(const ConvProblem& problem);
StepPtr bind_depthwise_conv(const ConvProblem& problem);
StepPtr bind_winograd_conv(const ConvProblem& problem, ConvAlgorithm algorithm);

/// Whether so many taps lie in the padding that bind_conv_by_taps() is faster than multiplying
/// them.
bool gains_by_skipping_padding(const ConvShape& conv, const ops::Window& window);
/// Direct convolution on weights that are not paired. It makes no padded copy of its input.
bool suits_taps(const ConvShape& conv, const ops::Window& window);
StepPtr bind_conv_by_taps(const ConvProblem& problem);

}  // namespace ferrule::cpu
