// Marking boxes on a picture.
#pragma once

#include <string_view>

#include "ferrule/tensor.h"
#include "ops/vision/box.h"

namespace ferrule::image {

/// Whether the built-in font covers the text: unaccented Latin letters, digits and some
/// punctuation.
bool can_draw(std::string_view text);

/// Draws a box outline and its caption on a uint8 height x width x RGB image. `kind` selects the
/// colour.
void draw_box(Tensor& rgb, const Box& box, int kind, std::string_view caption);

}  // namespace ferrule::image
