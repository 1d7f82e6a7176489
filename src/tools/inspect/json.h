#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "ferrule/profile.h"

namespace ferrule::tools {

using Json = nlohmann::ordered_json;

/// A step as traces and the HTML page hold it.
Json json_of(const Step& step);
/// Serializes on one line. Invalid UTF-8 is replaced, not refused.
std::string json_text(const Json& json);

}  // namespace ferrule::tools
