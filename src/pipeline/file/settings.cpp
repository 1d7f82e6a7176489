#include "pipeline/file/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/check.h"
#include "base/names.h"
#include "ferrule/stream.h"
#include "formats/csv/text_stream.h"
#include "vision/decode/candidates.h"
#include "vision/preprocess/sampler.h"

namespace ferrule::stream {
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

struct RecipeOption {
  std::string_view name;
  /// Null for the labels, whose file needs an encoding.
  void (*parse)(Text text, Recipe& recipe);
};

constexpr RecipeOption kRecipeOptions[] = {
    {"fit", [](Text text, Recipe& recipe) { recipe.preprocessing.fit = text; }},
    {"size", parse_size},
    {"order", [](Text text, Recipe& recipe) { recipe.preprocessing.order = lower_case(text); }},
    {"scale", [](Text text, Recipe& recipe) { recipe.preprocessing.scale = parse_number(text); }},
    {"mean", [](Text text, Recipe& recipe) { recipe.preprocessing.mean = parse_channels(text); }},
    {"deviation",
     [](Text text, Recipe& recipe) { recipe.preprocessing.deviation = parse_channels(text); }},
    {"pad", [](Text text, Recipe& recipe) { recipe.preprocessing.pad = parse_number(text); }},
    {"crop-fraction",
     [](Text text, Recipe& recipe) { recipe.preprocessing.crop_fraction = parse_number(text); }},
    {"labels", nullptr},
    {"decoder", [](Text text, Recipe& recipe) { recipe.decoding.decoder = text; }},
    {"score", [](Text text, Recipe& recipe) { recipe.decoding.score = parse_number(text); }},
    {"iou", [](Text text, Recipe& recipe) { recipe.decoding.iou = parse_number(text); }},
    {"across-classes",
     [](Text text, Recipe& recipe) { recipe.decoding.across_classes = parse_switch(text); }},
    {"max-detections",
     [](Text text, Recipe& recipe) { recipe.decoding.max_detections = parse_count(text, 1); }},
    {"fractions",
     [](Text text, Recipe& recipe) { recipe.decoding.fractions = parse_switch(text); }},
    {"background",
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

std::vector<std::string_view> option_names() {
  std::vector<std::string_view> names;
  for (const RecipeOption& option : kRecipeOptions) names.push_back(option.name);
  return names;
}

void set_option(Recipe& recipe, std::string_view name, const std::string& value,
                const std::string& encoding) {
  const RecipeOption& option = kRecipeOptions[choose_name("option", name, option_names())];
  if (option.parse == nullptr) {
    recipe.decoding.labels = read_labels(value, encoding);
    return;
  }
  option.parse(value, recipe);
  vision::check(recipe.preprocessing);
  vision::check(recipe.decoding);
}

void check_encoding(const std::string& encoding) { csv::check_encoding(encoding); }

}  // namespace ferrule::stream
