// The JSON that several commands print.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "base/check.h"
#include "ferrule/inspect.h"

namespace ferrule::cli {

using Json = nlohmann::ordered_json;

Json json_of(const Shape& shape);
Json json_of(const Shapes& shapes);
Json json_of(const std::vector<ValueInfo>& values);
Json json_of(const std::optional<Measurement>& measurement);
Json json_of(const std::vector<WideLayer>& layers);
Json json_of(const Report& report);
Json json_of(const Step& step);
Json json_of(const std::vector<Int8Layer>& layers);

/// Serializes on one line. Invalid UTF-8 is replaced, not refused.
std::string json_text(const Json& json);
void print_json(const Json& json);

}  // namespace ferrule::cli
