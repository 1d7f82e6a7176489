#pragma once

#include "ferrule/inspect.h"
#include "quantization/policy/decisions.h"

namespace ferrule::tools {

std::vector<Int8Layer> int8_layers_of(const quantization::Decisions& decisions);

}  // namespace ferrule::tools
