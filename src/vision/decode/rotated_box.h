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

  /// The axis-aligned bounding box.
  image::Box bounds() const;
};

/// Intersection over union (IoU). 0 if the boxes do not overlap.
float overlap(const RotatedBox& a, const RotatedBox& b);

}  // namespace ferrule::vision
