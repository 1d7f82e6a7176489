#include "cli/json.h"

#include <nlohmann/json.hpp>

#include "cli/text.h"

namespace ferrule::cli {

Json json_of(const Shape& shape) { return std::vector<int64_t>(shape.begin(), shape.end()); }

Json json_of(const Shapes& shapes) {
  Json json = Json::object();
  for (const auto& [name, shape] : shapes) json[name] = json_of(shape);
  return json;
}

Json json_of(const std::vector<ValueInfo>& values) {
  Json list = Json::array();
  for (const ValueInfo& value : values) {
    Json& entry = list.emplace_back();
    ValueType shapeless = value.type;
    shapeless.shape.reset();
    entry["name"] = value.name;
    entry["type"] = to_string(shapeless);
    Json& axes = entry["shape"];
    if (!value.type.shape) continue;
    axes = Json::array();
    for (const Axis& axis : *value.type.shape) {
      Json& size = axes.emplace_back();
      if (axis.size) {
        size = *axis.size;
        continue;
      }
      size["name"] = axis.name;
      if (axis.min) size["min"] = *axis.min;
      if (axis.max) size["max"] = *axis.max;
    }
  }
  return list;
}

Json json_of(const std::optional<Measurement>& measurement) {
  if (!measurement) return {};
  Json json;
  json["error"] = measurement->error;
  json["max_error"] = measurement->max_error ? Json(*measurement->max_error) : Json();
  json["samples"] = measurement->samples;
  json["held_out_samples"] = measurement->held_out_samples;
  json["seconds"] = measurement->seconds;
  json["float32_seconds"] = measurement->float32_seconds;
  json["narrow_share"] = measurement->narrow_share;
  json["target"] = measurement->target;
  return json;
}

Json json_of(const std::vector<WideLayer>& layers) {
  Json json = Json::object();
  for (const WideLayer& layer : layers) json[layer.name] = layer.reason;
  return json;
}

Json json_of(const Report& report) {
  Json json;
  json["inputs"] = json_of(report.inputs);
  json["outputs"] = json_of(report.outputs);
  json["target"] = report.target;
  json["precision"] = report.precision;
  json["layers_before"] = report.layers_before;
  json["layers_after"] = report.layers_after;
  json["weight_bytes"] = report.weight_bytes;
  json["workspace_bytes"] = report.workspace_bytes ? Json(*report.workspace_bytes) : Json();
  json["workspace_shapes"] = json_of(report.workspace_shapes);
  json["workspace_grows"] = report.workspace_grows;
  json["build_seconds"] = report.build_seconds;
  json["measurement"] = json_of(report.measurement);
  json["wide_layers"] = json_of(report.wide_layers);
  return json;
}

Json json_of(const Step& step) {
  return {{"name", step.name},     {"operator", step.op_type},
          {"kernel", step.kernel}, {"device", step.device.empty() ? Json() : Json(step.device)},
          {"inputs", step.inputs}, {"outputs", step.outputs},
          {"flops", step.flops}};
}

Json json_of(const std::vector<Int8Layer>& layers) {
  Json list = Json::array();
  for (const Int8Layer& layer : layers) {
    Json& entry = list.emplace_back();
    entry["name"] = layer.name;
    entry["scale"] = layer.scale ? Json(*layer.scale) : Json();
    entry["zero_point"] = layer.scale ? Json(layer.zero_point) : Json();
    entry["rescaled"] = layer.is_smoothed;
  }
  return list;
}

std::string json_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void print_json(const Json& json) { print_to_stdout("{}\n", json_text(json)); }

}  // namespace ferrule::cli
