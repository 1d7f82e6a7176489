// What a detector's graph shows about the numbers that it gives for each box. Their values cannot
// tell a small angle, or a key point in fractions of the input, from a class score.
#pragma once

#include <cstdint>

#include "ferrule/engine.h"

namespace ferrule::vision {

struct DetectorHead {
  /// How many numbers follow the box and the class scores; 0 if the graph does not show any.
  int64_t extras = 0;
  /// Whether that is one number, of which the graph takes the cosine or the sine.
  bool has_angle = false;
};

/// For a first output that joins a box, class scores and perhaps more, as YOLOv8's does.
DetectorHead find_head(const Engine& engine);

}  // namespace ferrule::vision
