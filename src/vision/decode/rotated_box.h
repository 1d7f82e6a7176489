// Oriented boxes, such as aerial detectors find.
#pragma once

#include "ops/vision/box.h"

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

}  // namespace ferrule::vision
