// Pictures as uint8 RGB tensors.
#pragma once

#include "ferrule/vision.h"

namespace ferrule::vision {

/// As to_rgb(), but fitted into this size between black bars.
Tensor letterboxed(const Picture& picture, int width, int height);

}  // namespace ferrule::vision
