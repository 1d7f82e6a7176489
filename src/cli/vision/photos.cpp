#include "cli/vision/photos.h"

#include <algorithm>

#include "base/check.h"
#include "cli/text.h"
#include "cli/vision/settings.h"

namespace ferrule::cli {

void check_preprocessing(const Arguments& arguments, bool has_pictures,
                         const std::string& first_file) {
  const bool is_told = !arguments.preset.empty() ||
                       arguments.settings.size() >
                           arguments.settings.count("labels") + arguments.settings.count("size");
  if (!has_pictures && (is_told || arguments.settings.contains("size"))) {
    throw UsageError(fmt::format("the options for preprocessing need a JPEG or PNG picture, {}",
                                 first_file.empty() ? "such as --input photo.jpg"
                                                    : fmt::format("which {} is not", first_file)));
  }
  if (has_pictures && !is_told) {
    print_notice(
        "the picture is stretched, as RGB from 0 to 1. If the model expects otherwise, "
        "give a --preset such as imagenet, or --fit, --scale and --mean");
  }
}

Values take_pictures(const Engine& engine, const Recipe& recipe, Arguments& arguments) {
  std::vector<std::string> pictures;
  std::erase_if(arguments.inputs, [&](const std::string& argument) {
    if (!is_picture(parse_input_file(engine, argument).path)) return false;
    pictures.push_back(argument);
    return true;
  });
  Values values = read_picture_inputs(engine, pictures, recipe.preprocessing);
  check_preprocessing(arguments, !values.empty(),
                      arguments.inputs.empty() ? "" : arguments.inputs[0]);
  return values;
}

SampleFiles sample_files(const Arguments& arguments) {
  if (arguments.calibration.empty()) {
    if (arguments.preset.empty() && arguments.settings.empty()) return {};
    throw UsageError("the options for preprocessing need pictures, such as --calibrate photos/");
  }
  if (arguments.build.precision.empty() || arguments.build.precision == "fp32") {
    throw UsageError("--calibrate needs a --precision below fp32, such as int8");
  }
  const std::vector<std::string> files = list_samples(arguments.calibration);
  const Recipe recipe = recipe_of(arguments);
  check_preprocessing(arguments, std::ranges::any_of(files, is_picture), files[0]);
  return {arguments.calibration, recipe.preprocessing};
}

}  // namespace ferrule::cli
