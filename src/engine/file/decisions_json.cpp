#include "engine/file/decisions_json.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "engine/file/json_tree.h"

namespace ferrule::engine {
namespace {

using quantization::LayerDecision;

Json layer_to_json(const LayerDecision& layer, bool is_int8) {
  Json json = Json::object();
  json["name"] = layer.name;
  json["form"] = layer.is_fp32()      ? "wide"
                 : !is_int8           ? "narrow"
                 : layer.input_params ? "static"
                                      : "dynamic";
  if (layer.is_fp32()) {
    json["reason"] = layer.fp32_reason;
    return json;
  }
  if (layer.input_params) {
    json["scale"] = layer.input_params->scale;
    json["zero_point"] = layer.input_params->zero_point;
  }
  if (!layer.smoothing.empty()) json["exponents"] = layer.smoothing;
  if (!layer.bias_correction.empty()) json["shifts"] = layer.bias_correction;
  return json;
}

LayerDecision layer_from_json(const Json& json) {
  constexpr int kMostSmoothing = 400;
  LayerDecision layer{.name = json.at("name").get<std::string>()};
  const auto form = json.at("form").get<std::string>();
  if (form == "wide") {
    json.at("reason").get_to(layer.fp32_reason);
  } else if (form == "static") {
    layer.input_params =
        QuantParams{json.at("scale").get<float>(), json.at("zero_point").get<int>()};
  } else if (form != "narrow" && form != "dynamic") {
    fail(ErrorKind::Unsupported,
         R"(its layer "{}" has the form "{}", which needs a later release of Ferrule)", layer.name,
         form);
  }
  if (json.contains("exponents")) json.at("exponents").get_to(layer.smoothing);
  if (json.contains("shifts")) json.at("shifts").get_to(layer.bias_correction);
  const QuantParams input_params = layer.input_params.value_or(QuantParams{1, 0});
  const auto is_sound = [](int e) { return e >= -kMostSmoothing && e <= kMostSmoothing; };
  if (layer.is_fp32() != (form == "wide") || input_params.scale <= 0 ||
      !std::isfinite(input_params.scale) || input_params.zero_point < 0 ||
      input_params.zero_point > UINT8_MAX || !std::ranges::all_of(layer.smoothing, is_sound)) {
    fail(ErrorKind::InvalidModel, "what it says of layer \"{}\" is out of range", layer.name);
  }
  return layer;
}

Json measurement_to_json(const Measurement& measurement) {
  Json json = Json::object();
  json["error"] = measurement.error;  // JSON writes infinity as null.
  if (measurement.max_error) json["max_error"] = *measurement.max_error;
  json["samples"] = measurement.samples;
  json["held_out_samples"] = measurement.held_out_samples;
  json["seconds"] = measurement.seconds;
  json["float32_seconds"] = measurement.float32_seconds;
  json["narrow_share"] = measurement.narrow_share;
  json["target"] = measurement.target;
  return json;
}

Measurement measurement_from_json(const Json& json) {
  Measurement measurement;
  measurement.error = json.at("error").is_null() ? HUGE_VAL : json.at("error").get<double>();
  if (json.contains("max_error")) measurement.max_error = json.at("max_error").get<double>();
  json.at("samples").get_to(measurement.samples);
  json.at("held_out_samples").get_to(measurement.held_out_samples);
  json.at("seconds").get_to(measurement.seconds);
  json.at("float32_seconds").get_to(measurement.float32_seconds);
  json.at("narrow_share").get_to(measurement.narrow_share);
  json.at("target").get_to(measurement.target);
  return measurement;
}

}  // namespace

std::string decisions_to_json(const Decisions& decisions, Precision precision) {
  JsonTree tree;
  Json& json = tree.root;
  Json& layers = json["layers"] = Json::array();
  for (const LayerDecision& layer : decisions.layers) {
    layers.push_back(layer_to_json(layer, precision == Precision::Int8));
  }
  json["others_are_wide"] = decisions.others_are_fp32;
  if (decisions.follows_model) json["follows_model"] = true;
  if (decisions.measurement) json["measurement"] = measurement_to_json(*decisions.measurement);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Decisions decisions_from_json(std::string_view text) try {
  const JsonTree tree(text);
  const Json& json = tree.root;
  Decisions decisions;
  for (const Json& layer : json.at("layers")) decisions.layers.push_back(layer_from_json(layer));
  json.at("others_are_wide").get_to(decisions.others_are_fp32);
  decisions.follows_model = json.value("follows_model", false);
  if (json.contains("measurement")) {
    decisions.measurement = measurement_from_json(json.at("measurement"));
  }
  return decisions;
} catch (const Json::exception& error) {
  fail(ErrorKind::InvalidModel, "{}", error.what());
}

}  // namespace ferrule::engine
