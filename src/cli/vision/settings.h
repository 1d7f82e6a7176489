// The flags for preprocessing and for decoding boxes.
#pragma once

#include <span>
#include <string_view>

#include "cli/arguments.h"
#include "ferrule/vision.h"

namespace ferrule::cli {

/// The flag for an option of stream::set_option().
struct Setting {
  const char* name;
  /// The placeholder for its value in the help; empty for a switch.
  std::string_view value_name;
  const char* help;
  bool is_for_boxes;
};

/// Every flag except --preset. They override the preset's values.
std::span<const Setting> recipe_settings();

/// The recipe that the flags describe.
Recipe recipe_of(const Arguments& arguments);

}  // namespace ferrule::cli
