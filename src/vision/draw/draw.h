// Marking boxes on a picture.
#pragma once

#include <string_view>

#include "ferrule/tensor.h"
#include "ops/vision/box.h"

namespace ferrule::image {

/// Whether the built-in letters can spell it: Latin ones without accents, digits and a few marks.
bool can_draw(std::string_view text);

/// Draws a frame and its caption on uint8 height x width x RGB, in a colour that goes by `kind`.
void draw_box(Tensor& rgb, const Box& box, int kind, std::string_view caption);

}  // namespace ferrule::image
