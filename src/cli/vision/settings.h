// The parts of a recipe by name, for flags and for pipeline files alike.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/arguments.h"
#include "ferrule/vision.h"

namespace ferrule::cli {

struct Setting {
  const char* name;
  /// What stands for its value in the help; empty for one that is on or off.
  std::string_view value_name;
  const char* help;
  bool is_for_boxes;
  /// Null for the labels, whose file needs an encoding.
  void (*parse)(const std::string& text, Recipe& recipe);
};

/// All but the preset, which they change.
std::span<const Setting> recipe_settings();

/// Throws if the value cannot be used. The error does not name the setting.
void apply_setting(const Setting& setting, const std::string& text, const std::string& encoding,
                   Recipe& recipe);

/// What the command line asks for.
Recipe recipe_of(const Arguments& arguments);

/// A number, or a fraction such as 1/255.
double parse_number(std::string_view text);
int parse_count(std::string_view text, int least, int most = INT32_MAX);

}  // namespace ferrule::cli
