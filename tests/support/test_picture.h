#pragma once

#include "ferrule/picture.h"

namespace ferrule::testing {

/// Random samples, in planes that each end at a page that cannot be read. With `is_bottom_up` the
/// strides are negative.
Picture random_picture(Picture::Format format, int width, int height, bool is_bottom_up = false);

}  // namespace ferrule::testing
