#include "vision/labels.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/limits.h"
#include "formats/csv/text_stream.h"

namespace ferrule {
namespace {

std::vector<std::string> split_labels(std::string_view text, std::string_view marks) {
  std::vector<std::string> labels;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(marks), text.size());
    std::string_view label = text.substr(0, end);
    label.remove_prefix(std::min(label.find_first_not_of(" \t"), label.size()));
    labels.emplace_back(label.substr(0, label.find_last_not_of(" \t") + 1));
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
  }
  // An empty line keeps the numbers of those after it, so only those at the end go.
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

std::vector<std::string> labels_in_json(const nlohmann::json& whole) {
  // As in a model's config.json on Hugging Face.
  const nlohmann::json& json = whole.contains("id2label") ? whole["id2label"] : whole;
  std::vector<std::string> labels(json.size());
  for (const auto& [key, value] : json.items()) {
    size_t number = labels.size();
    const char* end = std::from_chars(key.data(), key.data() + key.size(), number).ptr;
    const nlohmann::json& name = value.is_array() && !value.empty() ? value.back() : value;
    require(end == key.data() + key.size() && number < labels.size() && name.is_string(),
            "its entry \"{}\" is not a class's number and name, counting from 0", key);
    labels[number] = name;
  }
  return labels;
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) {
  try {
    std::string text;
    for (csv::TextStream stream(path); stream.read(text);) {
      limits::check_size(text.size(), limits::kTextBytes, "labels");
    }
    const auto json = nlohmann::json::parse(text, nullptr, false);
    require(json.is_structured() || !path.ends_with(".json"), "it is not valid JSON");
    if (json.is_structured()) limits::check_json(text);
    std::vector<std::string> labels =
        json.is_structured() ? labels_in_json(json) : split_labels(text, "\r\n");
    require(!labels.empty(), "it has no labels. Write one on each line");
    return labels;
  } catch (const Error& error) {
    rethrow_with_context(error, path);
  }
}

namespace vision {

std::vector<std::string> labels_in(const Metadata& metadata) {
  const auto entry = metadata.properties.find("names");
  if (entry == metadata.properties.end()) return {};
  // Python's text for a list, or for a dict whose keys count from 0: every quoted part is a name.
  const std::string& text = entry->second;
  std::vector<std::string> labels;
  for (size_t at = text.find_first_of("'\""); at < text.size();
       at = text.find_first_of("'\"", at)) {
    const char quote = text[at++];
    std::string label;
    for (; at < text.size() && text[at] != quote; ++at) {
      if (text[at] == '\\' && at + 1 < text.size()) ++at;
      label += text[at];
    }
    ++at;
    const bool is_key = at < text.size() && text[at] == ':';
    if (!is_key) labels.push_back(std::move(label));
  }
  return labels;
}

const std::vector<std::string>& coco_labels() {
  static const std::vector<std::string> labels = split_labels(
      "person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire "
      "hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, "
      "bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, "
      "sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, "
      "bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, "
      "broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining "
      "table, toilet, tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, "
      "sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush",
      ",");
  return labels;
}

void check_label_count(const std::vector<std::string>& labels, int64_t class_count) {
  require(labels.empty() || std::ssize(labels) == class_count,
          "the model has {} classes, but there are {} labels. Give one for each class, in order",
          class_count, labels.size());
}

std::string label_of(const std::vector<std::string>& labels, int64_t class_id) {
  const bool is_named = class_id < std::ssize(labels) && !labels[class_id].empty();
  return is_named ? labels[class_id] : std::to_string(class_id);
}

}  // namespace vision
}  // namespace ferrule
