#include "core/descriptions.h"

namespace ferrule::web {
namespace {

Json describe_values(const std::vector<ValueInfo>& values) {
  constexpr const char* kKinds[] = {"unknown", "tensor", "sequence", "map"};
  Json list = Json::array();
  for (const auto& [name, type] : values) {
    Json& entry = list.emplace_back();
    entry["name"] = name;
    entry["kind"] = kKinds[static_cast<int>(type.kind)];
    entry["optional"] = type.optional;
    entry["text"] = to_string(type);
    Json& element_type = entry["type"];
    if (type.element_type != DataType::Undefined) element_type = to_string(type.element_type);
    Json& shape = entry["shape"];
    if (!type.shape) continue;
    shape = Json::array();
    for (const Axis& axis : *type.shape) {
      shape.push_back(axis.size ? Json(*axis.size) : Json(axis.name));
    }
  }
  return list;
}

}  // namespace

Json describe_engine(const Engine& engine) {
  Json json;
  json["inputs"] = describe_values(engine.inputs());
  json["inputsWithDefaults"] = describe_values(engine.inputs_with_defaults());
  json["outputs"] = describe_values(engine.outputs());
  json["metadata"] = engine.metadata().properties;
  json["threads"] = engine.threads();
  return json;
}

Json describe_step(const Step& step) {
  Json json;
  json["name"] = step.name.empty() ? step.tensor : step.name;
  json["operator"] = step.op_type;
  json["kernel"] = step.kernel;
  json["device"] = step.device;
  json["flops"] = step.flops;
  json["milliseconds"] = step.milliseconds;
  json["depth"] = step.depth;
  return json;
}

}  // namespace ferrule::web
