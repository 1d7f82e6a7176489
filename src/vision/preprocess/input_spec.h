// The type, size and layout in which a model takes a picture.
#pragma once

#include <string_view>

#include "ferrule/vision.h"

namespace ferrule::vision {

struct InputSpec {
  DataType type = DataType::Float32;
  int channels = 3;
  int height = 0;
  int width = 0;
  bool is_channels_last = false;
  bool has_batch = true;

  /// The shape of one picture.
  Shape shape() const;
};

/// The input of that name, or else the only one. Throws if there is no such input.
const ValueInfo& picture_input(const Engine& engine, std::string_view name = {});

/// Throws if the input cannot take a picture, or if its size is unknown or conflicts with the
/// options.
InputSpec spec_of(const Engine& engine, const ValueInfo& input, const Preprocessing& options);

}  // namespace ferrule::vision
