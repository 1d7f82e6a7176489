#include "engine/file/records.h"

#include "base/check.h"
#include "base/data_type.h"
#include "engine/file/json_tree.h"

namespace ferrule::engine {
namespace {

constexpr std::pair<const char*, Shapes BuildOptions::*> kShapeOptions[] = {
    {"shapes", &BuildOptions::shapes},
    {"min_shapes", &BuildOptions::min_shapes},
    {"opt_shapes", &BuildOptions::opt_shapes},
    {"max_shapes", &BuildOptions::max_shapes},
};

constexpr std::pair<const char*, std::vector<ValueInfo> Signature::*> kSignatureLists[] = {
    {"inputs", &Signature::inputs},
    {"inputs_with_defaults", &Signature::inputs_with_defaults},
    {"outputs", &Signature::outputs},
};

constexpr std::pair<const char*, std::optional<int64_t> Axis::*> kAxisSizes[] = {
    {"size", &Axis::size}, {"min", &Axis::min}, {"max", &Axis::max}};

/// Refuses fractions and negative numbers, which an ordinary conversion would silently force into
/// range.
int64_t count_from(const Json& number) {
  if (!number.is_number_unsigned() || number.get<uint64_t>() > INT64_MAX) {
    fail(ErrorKind::InvalidModel, "a size is not a whole number of zero or more");
  }
  return number.get<int64_t>();
}

Json type_to_json(const ValueType& type) {
  Json json = Json::object();
  json["kind"] = static_cast<int>(type.kind);
  json["optional"] = type.optional;
  json["type"] = static_cast<int>(type.element_type);
  if (type.item) json["item"] = type_to_json(*type.item);
  if (!type.shape) return json;
  Json& axes = json["shape"] = Json::array();
  for (const Axis& axis : *type.shape) {
    Json& entry = axes.emplace_back(Json::object());
    entry["name"] = axis.name;
    for (const auto& [key, size] : kAxisSizes) {
      if (axis.*size) entry[key] = *(axis.*size);
    }
  }
  return json;
}

ValueType type_from_json(const Json& json) {
  const int64_t kind = count_from(json.at("kind"));
  if (kind > static_cast<int>(Value::Kind::Map)) {
    fail(ErrorKind::InvalidModel, "a type is not valid");
  }
  ValueType type{.kind = static_cast<Value::Kind>(kind),
                 .optional = json.at("optional").get<bool>()};
  if (const int64_t number = count_from(json.at("type"))) {
    type.element_type = data_type_from_number(number);
  }
  if (json.contains("item")) {
    type.item = std::make_shared<const ValueType>(type_from_json(json.at("item")));
  }
  if (!json.contains("shape")) return type;
  type.shape.emplace();
  for (const Json& entry : json.at("shape")) {
    Axis& axis = type.shape->emplace_back();
    axis.name = entry.at("name").get<std::string>();
    for (const auto& [key, size] : kAxisSizes) {
      if (entry.contains(key)) axis.*size = count_from(entry.at(key));
    }
  }
  return type;
}

}  // namespace

std::string options_to_json(const BuildOptions& options) {
  JsonTree tree;
  Json& json = tree.root;
  json["precision"] = options.precision;
  json["device"] = options.device;
  for (const auto& [key, shapes] : kShapeOptions) {
    if (!(options.*shapes).empty()) json[key] = Json::object();
    for (const auto& [name, shape] : options.*shapes) {
      json[key][name] = std::vector<int64_t>(shape.begin(), shape.end());
    }
  }
  if (options.max_batch) json["max_batch"] = *options.max_batch;
  if (options.workspace) json["workspace"] = std::min<uint64_t>(*options.workspace, INT64_MAX);
  try {
    return json.dump();
  } catch (const Json::exception&) {
    fail("the build options name an input in text that is not UTF-8. Rename the input.");
  }
}

BuildOptions options_from_json(std::string_view text) try {
  const JsonTree tree(text);
  const Json& json = tree.root;
  BuildOptions options;
  options.precision = json.at("precision").get<std::string>();
  options.device = json.at("device").get<std::string>();
  for (const auto& [key, shapes] : kShapeOptions) {
    if (!json.contains(key)) continue;
    for (const auto& [name, sizes] : json.at(key).get_ref<const Json::object_t&>()) {
      Shape& shape = (options.*shapes)[name];
      for (const Json& size : sizes) shape.push_back(count_from(size));
    }
  }
  if (json.contains("max_batch")) options.max_batch = count_from(json.at("max_batch"));
  if (json.contains("workspace")) options.workspace = count_from(json.at("workspace"));
  return options;
} catch (const Json::exception& error) {
  fail(ErrorKind::InvalidModel, "{}", error.what());
}

std::string summary_to_json(const Summary& summary) {
  JsonTree tree;
  Json& json = tree.root;
  for (const auto& [key, list] : kSignatureLists) {
    Json& entries = json[key] = Json::array();
    for (const ValueInfo& value : summary.signature.*list) {
      entries.emplace_back(type_to_json(value.type))["name"] = value.name;
    }
  }
  json["graph_name"] = summary.metadata.graph_name;
  json["producer_name"] = summary.metadata.producer_name;
  json["producer_version"] = summary.metadata.producer_version;
  json["opsets"] = summary.metadata.opsets;
  json["properties"] = summary.metadata.properties;
  json["domain"] = summary.metadata.domain;
  json["version"] = summary.metadata.version;
  json["description"] = summary.metadata.description;
  json["graph_description"] = summary.metadata.graph_description;
  json["layers_before"] = summary.layers_before;
  json["build_seconds"] = summary.build_seconds;
  json["has_custom_operators"] = summary.has_custom_operators;
  // ONNX's text is UTF-8, but a stray byte in a label is no reason to refuse a save.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Summary summary_from_json(std::string_view text) try {
  const JsonTree tree(text);
  const Json& json = tree.root;
  Summary summary;
  for (const auto& [key, list] : kSignatureLists) {
    for (const Json& entry : json.at(key)) {
      (summary.signature.*list)
          .push_back({entry.at("name").get<std::string>(), type_from_json(entry)});
    }
  }
  json.at("graph_name").get_to(summary.metadata.graph_name);
  json.at("producer_name").get_to(summary.metadata.producer_name);
  json.at("producer_version").get_to(summary.metadata.producer_version);
  json.at("opsets").get_to(summary.metadata.opsets);
  json.at("properties").get_to(summary.metadata.properties);
  json.at("domain").get_to(summary.metadata.domain);
  json.at("version").get_to(summary.metadata.version);
  json.at("description").get_to(summary.metadata.description);
  json.at("graph_description").get_to(summary.metadata.graph_description);
  summary.layers_before = count_from(json.at("layers_before"));
  json.at("build_seconds").get_to(summary.build_seconds);
  json.at("has_custom_operators").get_to(summary.has_custom_operators);
  return summary;
} catch (const Json::exception& error) {
  fail(ErrorKind::InvalidModel, "{}", error.what());
}

}  // namespace ferrule::engine
