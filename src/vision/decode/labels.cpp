#include "vision/decode/labels.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/check.h"
#include "base/limits.h"
#include "base/utf8.h"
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
  // An empty line still takes a class number, so only trailing empty lines are dropped.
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

/// Reads the hexadecimal escape at `at` and advances past it. Returns -1 if there is none.
int32_t take_escape(std::string_view text, size_t& at) {
  const std::string_view start = text.substr(at, 2);
  const size_t digits = start == "\\x" ? 2 : start == "\\u" ? 4 : start == "\\U" ? 8 : 0;
  if (digits == 0 || at + 2 + digits > text.size()) return -1;
  const char* first = text.data() + at + 2;
  int32_t code = -1;
  if (std::from_chars(first, first + digits, code, 16).ptr != first + digits || code < 0) return -1;
  at += 2 + digits;
  return code;
}

/// Reads the Python or JSON string literal at `at` and advances past it.
std::string take_quoted(std::string_view text, size_t& at) {
  const char quote = text[at++];
  std::string content;
  while (at < text.size() && text[at] != quote) {
    int32_t code = take_escape(text, at);
    if (code < 0) {
      if (text[at] == '\\' && at + 1 < text.size()) ++at;
      content += text[at++];
      continue;
    }
    // JSON encodes a character beyond 16 bits as a surrogate pair.
    if (code >> 10 == 0x36) code = 0x10000 + (code % 1024) * 1024 + (take_escape(text, at) & 1023);
    append_utf8(is_code_point(code) ? code : 0xFFFD, content);
  }
  at = std::min(at + 1, text.size());
  return content;
}

}  // namespace

std::vector<std::string> read_labels(const std::string& path) { return read_labels(path, ""); }

std::vector<std::string> read_labels(const std::string& path, const std::string& encoding) {
  try {
    const std::string text = csv::read_text(path, encoding, limits::kTextBytes, "labels");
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
  const std::string& text = entry->second;
  // The text is JSON, or a Python list or dict. Every quoted string that is not a key is a class
  // name.
  std::vector<std::pair<int64_t, std::string>> named;
  int64_t number = 0;
  for (size_t at = 0; at < text.size();) {
    if (text[at] >= '0' && text[at] <= '9') {
      at = std::from_chars(text.data() + at, text.data() + text.size(), number).ptr - text.data();
    } else if (text[at] != '\'' && text[at] != '"') {
      ++at;
    } else if (std::string part = take_quoted(text, at); text.compare(at, 1, ":") == 0) {
      std::from_chars(part.data(), part.data() + part.size(), number);
    } else {
      named.emplace_back(number, std::move(part));
    }
  }
  // Sort by class number, because a dict keeps the order in which the data set's file listed the
  // classes.
  std::ranges::stable_sort(named, {}, &std::pair<int64_t, std::string>::first);
  std::vector<std::string> labels;
  for (auto& [key, label] : named) labels.push_back(std::move(label));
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
