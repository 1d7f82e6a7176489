// ferrule.cpu::Block: a depthwise convolution on a two-dimensional image, with the pointwise ones
// before and after it, as in an inverted residual. It runs a row or a few channels at a time, so
// the wide tensors in the middle never leave the cache.
//
// Its first inputs and its attributes are those of the depthwise ferrule.cpu::Conv, but x is the
// expansion's and the residual is the projection's. Either pointwise convolution may be missing.
// Without the projection, a second output may ask for the mean of each channel of the first.
#pragma once

#include "backends/cpu/steps/conv.h"

namespace ferrule::cpu {

/// Where a pointwise convolution is found among a block's inputs and attributes.
struct BlockStage {
  size_t weights;
  size_t bias;
  /// Of "channels", those on the far side from the depthwise one, and of the activation's.
  const char* prefix;
};

constexpr BlockStage kExpansion{4, 5, "expand_"};
constexpr BlockStage kProjection{6, 7, "project_"};

struct BlockPointwise {
  BlockPointwise(const ir::Node& node, const BlockStage& stage, int64_t middle);

  bool exists;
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
};

StepPtr bind_block_by_rows(const BlockLayers& layers, const Binding& binding,
                           const Kernels& kernels);

/// Whether expanding this input to so many channels is best done a slice of them at a time.
bool suits_slices(const Shape& input, int64_t channels);
StepPtr bind_block_by_slices(const BlockLayers& layers, const Binding& binding,
                             const Kernels& kernels);

}  // namespace ferrule::cpu
