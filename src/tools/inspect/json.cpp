#include "tools/inspect/json.h"

#include <nlohmann/json.hpp>

namespace ferrule::tools {

Json json_of(const Step& step) {
  return {{"name", step.name},     {"operator", step.op_type},
          {"kernel", step.kernel}, {"device", step.device.empty() ? Json() : Json(step.device)},
          {"inputs", step.inputs}, {"outputs", step.outputs},
          {"flops", step.flops}};
}

std::string json_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ferrule::tools
