// Oriented boxes, such as aerial detectors find.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "image/box.h"

namespace ferrule::vision {

struct RotatedBox {
  /// The centre.
  float x;
  float y;
  float width;
  float height;
  /// In radians, from the x axis towards the y axis.
  float angle;

  /// The smallest upright box around it.
  image::Box bounds() const;
};

/// The area of the intersection over that of the union; 0 if they do not meet.
float overlap(const RotatedBox& a, const RotatedBox& b);

/// As image::suppress_overlaps. Upright bounds would not do, as those of two slanted neighbours may
/// overlap almost wholly while the boxes themselves do not touch.
std::vector<int64_t> suppress_overlaps(const RotatedBox* boxes, const float* scores,
                                       std::span<int64_t> candidates, float most_overlap,
                                       size_t most);

}  // namespace ferrule::vision
