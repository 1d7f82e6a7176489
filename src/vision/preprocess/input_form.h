// What a model wants a picture to look like.
#pragma once

#include <string_view>

#include "ferrule/vision.h"

namespace ferrule::vision {

struct InputForm {
  DataType type = DataType::Float32;
  int channels = 3;
  int height = 0;
  int width = 0;
  bool is_channels_last = false;
  bool has_batch = true;

  /// Of one picture.
  Shape shape() const;
};

/// The input of that name, or else the only one. Throws if there is none such.
const ValueInfo& picture_input(const Engine& engine, std::string_view name = {});

/// Throws if the input cannot take a picture, or if its size is not known or not the options'.
InputForm form_of(const Engine& engine, const ValueInfo& input, const Preprocessing& options);

}  // namespace ferrule::vision
