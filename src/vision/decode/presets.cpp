#include "base/names.h"
#include "ferrule/vision.h"

namespace ferrule {
namespace {

Recipe recipe_called(std::string_view name) {
  const Preprocessing ultralytics{.fit = "letterbox"};
  if (name == "yolox") {
    return {{.fit = "letterbox-top-left", .order = "bgr", .scale = 1},
            {.decoder = "yolox", .score = 0.3F}};
  }
  if (name == "yolov5") return {ultralytics, {.decoder = "yolov5"}};
  if (name == "yolov10") return {ultralytics, {.decoder = "boxes", .iou = 1}};
  if (name == "ultraface") {
    return {{.scale = 1, .mean = {127, 127, 127}, .deviation = {128, 128, 128}},
            {.decoder = "boxes",
             .score = 0.7F,
             .iou = 0.3F,
             .fractions = true,
             .background = true,
             .labels = {"background", "face"}}};
  }
  if (name == "imagenet") {
    return {{.fit = "crop",
             .mean = {0.485F, 0.456F, 0.406F},
             .deviation = {0.229F, 0.224F, 0.225F},
             .crop_fraction = 0.875F}};
  }
  return {ultralytics, {.decoder = "yolov8", .iou = 0.7F}};
}

}  // namespace

Recipe preset(std::string_view name) {
  constexpr std::string_view kNames[] = {"yolox",   "yolov5",    "yolov8",  "yolo11",
                                         "yolov10", "ultraface", "imagenet"};
  choose_name("preset", name, kNames);
  Recipe recipe = recipe_called(name);
  recipe.decoding.preset = name;
  return recipe;
}

}  // namespace ferrule
