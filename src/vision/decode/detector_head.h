// What a detector's graph reveals about the values that it outputs for each box. The values alone
// cannot distinguish a small angle, or a normalized keypoint, from a class score.
#pragma once

#include <cstdint>

#include "ferrule/engine.h"

namespace ferrule::vision {

struct DetectorHead {
  /// How many numbers follow the box and the class scores; 0 if the graph does not show any.
  int64_t extras = 0;
  /// Whether there is exactly one extra value, and the graph takes its cosine or sine.
  bool has_angle = false;
};

/// For a first output that joins a box, class scores and perhaps more, as YOLOv8's does.
DetectorHead find_head(const Engine& engine);

}  // namespace ferrule::vision
