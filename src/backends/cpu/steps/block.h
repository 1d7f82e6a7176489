// ferrule.cpu::Block: a 2-D depthwise convolution fused with the pointwise convolutions before and
// after it, as in MobileNetV2's inverted residual (Sandler et al., 2018). It runs a row or a few
// channels at a time, so the expanded tensors never leave the cache.
//
// Its first inputs and its attributes are those of the depthwise ferrule.cpu::Conv, except that x
// goes to the expansion and the residual is added after the projection. Either pointwise
// convolution may be missing. Without a projection, an optional second output is the mean of each
// channel of the first. The expansion may be a ferrule.cpu::Stem instead, and x is then NCHW.
#pragma once

#include "backends/cpu/steps/conv.h"

namespace ferrule::cpu {

/// Where a pointwise convolution is found among a block's inputs and attributes.
struct PointwiseSlots {
  size_t weights;
  size_t bias;
  /// The prefix of its activation's attributes, of kPaired, and of "channels", which counts the
  /// channels on the side away from the depthwise convolution.
  const char* prefix;
};

constexpr PointwiseSlots kExpansion{4, 5, "expand_"};
constexpr PointwiseSlots kProjection{6, 7, "project_"};

/// The prefix of all the attributes of an expansion that is a stem.
constexpr std::string_view kStemPrefix = "stem_";

struct BlockPointwise {
  BlockPointwise(const ir::Node& node, const PointwiseSlots& layer, int64_t middle);

  bool exists;
  bool is_paired;
  int64_t channels;
  Activation activation;
};

struct BlockLayers {
  explicit BlockLayers(const ir::Node& node);

  ConvShape conv;
  Activation activation;
  BlockPointwise expansion;
  BlockPointwise projection;
  bool pools;
  std::optional<ConvShape> stem;
};

StepPtr bind_block_by_rows(const BlockLayers& layers, const Binding& binding,
                           const Kernels& kernels);

/// Whether expanding this input to `channels` channels is fastest a slice of channels at a time.
bool suits_slices(const Shape& input, int64_t channels);
StepPtr bind_block_by_slices(const BlockLayers& layers, const Binding& binding,
                             const Kernels& kernels);

}  // namespace ferrule::cpu
