// What GridSample and RoiAlign share: an output is a weighted sum of pixels, with the same weights
// in every channel.
#pragma once

#include <vector>

#include "ops/nn/stencil.h"

namespace ferrule::ops {

/// The geometry of such an operator, for a back end's own loops. Its output is groups x channels x
/// positions, where a group is an image or a region.
class Sampler {
 public:
  static constexpr int kMostAxes = 3;  ///< Spatial ones.

  struct Inputs {
    Shape x;
    int64_t positions;
    const float* points;    ///< Input 1.
    const int64_t* images;  ///< Input 2, if there is one.
  };

  virtual ~Sampler() = default;

  /// Whether the node's attributes make it such a sum, of a moderate number of pixels.
  virtual bool is_weighted_sum() const = 0;
  /// The image that a group reads. Throws if there is none.
  virtual int64_t image_of(const Inputs& inputs, int64_t group) const = 0;
  /// Appends the taps of one output, and returns the number that their sum is divided by.
  virtual float add_taps(const Inputs& inputs, int64_t group, int64_t position,
                         std::vector<Stencil::Tap>& taps) const = 0;
};

}  // namespace ferrule::ops
