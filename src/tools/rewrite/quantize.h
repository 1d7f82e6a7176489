#pragma once

#include "engine/file/source.h"
#include "quantization/policy/decisions.h"

namespace ferrule::tools {

struct Quantized {
  ir::Model model;
  /// If there were samples, the error that they record is that of `model`.
  quantization::Decisions decisions;
};

/// The model in standard QDQ form, quantized as an int8 build with these options decides. An int8
/// engine without samples keeps its own decisions.
Quantized quantized(const engine::Source& source, const BuildOptions& options);

}  // namespace ferrule::tools
