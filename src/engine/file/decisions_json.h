// The decisions about each layer's precision, in the JSON that docs/engine-file.md specifies.
#pragma once

#include <string>
#include <string_view>

#include "quantization/policy/decisions.h"

namespace ferrule::engine {

using quantization::Decisions;

/// `precision` is the one that the decisions are for.
std::string decisions_to_json(const Decisions& decisions, Precision precision);
/// Throws an InvalidModel error for text that it cannot use, and an Unsupported one for a decision
/// that only a later release knows.
Decisions decisions_from_json(std::string_view text);

}  // namespace ferrule::engine
