// ferrule.cpu::Block: a depthwise convolution on a two-dimensional image, with the pointwise ones
// before and after it, as in an inverted residual. It runs a row at a time, so the wide tensors in
// the middle never leave the cache.
//
// Its first inputs and its attributes are those of the depthwise ferrule.cpu::Conv, but x is the
// expansion's and the residual is the projection's. Either pointwise convolution may be missing.
// Without the projection, a second output may ask for the mean of each channel of the first.
#pragma once

#include <cstddef>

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

}  // namespace ferrule::cpu
