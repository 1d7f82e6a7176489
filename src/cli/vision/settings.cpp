#include "cli/vision/settings.h"

#include "base/check.h"
#include "ferrule/stream.h"

namespace ferrule::cli {
namespace {

constexpr Setting kSettings[] = {
    {"fit", "HOW", "How to resize: stretch, letterbox, letterbox-top-left or crop", false},
    {"size", "WIDTHxHEIGHT", "The input's size, if the model's is dynamic", false},
    {"order", "ORDER", "The channel order: rgb or bgr", false},
    {"scale", "X", "Multiplies pixel values of 0 to 255, such as 1/255", false},
    {"mean", "A,B,C", "Subtracted after scaling", false},
    {"deviation", "A,B,C", "The standard deviation to divide by", false},
    {"pad", "LEVEL", "The pixel value of letterbox padding", false},
    {"crop-fraction", "X", "The share of the picture that a centre crop keeps", false},
    {"labels", "FILE", "The class names, one on each line", false},
    {"decoder", "NAME", "yolox, yolov5, yolov8 or boxes", true},
    {"score", "X", "The confidence threshold", true},
    {"iou", "X", "The IoU threshold of non-maximum suppression (NMS)", true},
    {"across-classes", "", "Use class-agnostic NMS", true},
    {"max-detections", "N", "The most boxes in a frame", true},
    {"fractions", "", "Boxes are normalized, not in pixels", true},
    {"background", "", "The first score of a decoded box is for the background", true},
};

}  // namespace

std::span<const Setting> recipe_settings() { return kSettings; }

Recipe recipe_of(const Arguments& arguments) {
  std::string_view flag = "preset";
  try {
    Recipe recipe = arguments.preset.empty() ? Recipe() : preset(arguments.preset);
    for (const Setting& setting : kSettings) {
      flag = setting.name;
      const auto given = arguments.settings.find(setting.name);
      if (given == arguments.settings.end()) continue;
      stream::set_option(recipe, setting.name, given->second, arguments.encoding);
    }
    flag = "decoder";
    // With the default pixel range of 0 to 1, a YOLOX would detect nothing.
    require(recipe.decoding.decoder != "yolox" || !arguments.preset.empty() ||
                arguments.settings.contains("scale") || arguments.settings.contains("deviation"),
            "a YOLOX also needs its own preprocessing. Give --preset yolox, or for a model that "
            "was trained on a pixel range other than 0 to 255, its --scale");
    return recipe;
  } catch (const Error& error) {
    if (flag == "labels") throw;
    throw UsageError(fmt::format("--{}: {}", flag, error.what()));
  }
}

}  // namespace ferrule::cli
