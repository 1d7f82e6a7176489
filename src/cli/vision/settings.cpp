#include "cli/vision/settings.h"

#include <charconv>
#include <cmath>

#include "base/check.h"
#include "vision/decode/candidates.h"
#include "vision/preprocess/sampler.h"

namespace ferrule::cli {
namespace {

using Text = const std::string&;

std::array<float, 3> parse_channels(std::string_view text) {
  std::vector<float> numbers;
  for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
    end = text.find(',', start);
    numbers.push_back(static_cast<float>(parse_number(text.substr(start, end - start))));
  }
  require(numbers.size() == 1 || numbers.size() == 3,
          "\"{}\" is neither one number nor one for each of three channels", text);
  numbers.resize(3, numbers[0]);
  return {numbers[0], numbers[1], numbers[2]};
}

void parse_size(Text text, Recipe& recipe) {
  const size_t mark = text.find_first_of("x,");
  recipe.preprocessing.width = parse_count(text.substr(0, mark), 1);
  recipe.preprocessing.height = parse_count(text.substr(mark + 1), 1);
}

bool parse_switch(Text text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  require(word == "false" || word == "no" || word == "off", "\"{}\" is neither true nor false",
          text);
  return false;
}

constexpr Setting kSettings[] = {
    {"fit", "HOW", "stretch, letterbox, letterbox-top-left or crop", false,
     [](Text text, Recipe& recipe) { recipe.preprocessing.fit = text; }},
    {"size", "WIDTHxHEIGHT", "The input's size, where the model leaves it free", false, parse_size},
    {"order", "ORDER", "rgb or bgr", false,
     [](Text text, Recipe& recipe) { recipe.preprocessing.order = lower_case(text); }},
    {"scale", "X", "What to multiply levels of 0 to 255 by, such as 1/255", false,
     [](Text text, Recipe& recipe) { recipe.preprocessing.scale = parse_number(text); }},
    {"mean", "A,B,C", "What to subtract then", false,
     [](Text text, Recipe& recipe) { recipe.preprocessing.mean = parse_channels(text); }},
    {"deviation", "A,B,C", "What to divide by then", false,
     [](Text text, Recipe& recipe) { recipe.preprocessing.deviation = parse_channels(text); }},
    {"pad", "LEVEL", "The grey of a letterbox's bars", false,
     [](Text text, Recipe& recipe) { recipe.preprocessing.pad = parse_number(text); }},
    {"crop-fraction", "X", "The share of the picture that a crop keeps", false,
     [](Text text, Recipe& recipe) { recipe.preprocessing.crop_fraction = parse_number(text); }},
    {"labels", "FILE", "The names of the classes, one on each line", false, nullptr},
    {"decoder", "NAME", "yolox, yolov5, yolov8 or boxes", true,
     [](Text text, Recipe& recipe) { recipe.decoding.decoder = text; }},
    {"score", "X", "The score that a box must pass", true,
     [](Text text, Recipe& recipe) { recipe.decoding.score = parse_number(text); }},
    {"iou", "X", "The overlap above which the worse of two boxes goes", true,
     [](Text text, Recipe& recipe) { recipe.decoding.iou = parse_number(text); }},
    {"across-classes", "", "Let boxes of different classes suppress each other", true,
     [](Text text, Recipe& recipe) { recipe.decoding.across_classes = parse_switch(text); }},
    {"max-detections", "N", "The most boxes in a frame", true,
     [](Text text, Recipe& recipe) { recipe.decoding.max_detections = parse_count(text, 1); }},
    {"fractions", "", "Boxes are in fractions of the input", true,
     [](Text text, Recipe& recipe) { recipe.decoding.fractions = parse_switch(text); }},
    {"background", "", "The first score of a decoded box is the background's", true,
     [](Text text, Recipe& recipe) { recipe.decoding.background = parse_switch(text); }},
};

}  // namespace

double parse_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, text.find_last_not_of(' ') + 1);
  const char* end = text.data() + text.size();
  double number = NAN;
  const char* at = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  if (at != end && *at == '/') {
    double divisor = NAN;
    at = std::from_chars(at + 1, end, divisor).ptr;
    number /= divisor;
  }
  require(at == end && std::isfinite(number), "\"{}\" is not a number", text);
  return number;
}

int parse_count(std::string_view text, int least, int most) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(
      error == std::errc() && end == text.data() + text.size() && count >= least && count <= most,
      "\"{}\" is not a whole number {}", text,
      most == INT32_MAX ? fmt::format("of at least {}", least)
                        : fmt::format("from {} to {}", least, most));
  return count;
}

std::span<const Setting> recipe_settings() { return kSettings; }

void apply_setting(const Setting& setting, const std::string& text, const std::string& encoding,
                   Recipe& recipe) {
  if (setting.parse == nullptr) {
    recipe.decoding.labels = read_labels(text, encoding);
    return;
  }
  setting.parse(text, recipe);
  vision::check(recipe.preprocessing);
  vision::check(recipe.decoding);
}

Recipe recipe_of(const Arguments& arguments) {
  std::string_view flag = "preset";
  try {
    Recipe recipe = arguments.preset.empty() ? Recipe() : preset(arguments.preset);
    for (const Setting& setting : kSettings) {
      flag = setting.name;
      const auto given = arguments.settings.find(setting.name);
      if (given == arguments.settings.end()) continue;
      apply_setting(setting, given->second, arguments.encoding, recipe);
    }
    flag = "decoder";
    // The default of 0 to 1 would leave a YOLOX blind.
    require(recipe.decoding.decoder != "yolox" || !arguments.preset.empty() ||
                arguments.settings.contains("scale") || arguments.settings.contains("deviation"),
            "a YOLOX also needs its own preprocessing. Give --preset yolox, or for a model that "
            "was trained on other levels than 0 to 255, its --scale");
    return recipe;
  } catch (const Error& error) {
    if (flag == "labels") throw;
    throw UsageError(fmt::format("--{}: {}", flag, error.what()));
  }
}

}  // namespace ferrule::cli
