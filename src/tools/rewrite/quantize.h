#pragma once

#include "engine/file/source.h"
#include "quantization/policy/decisions.h"

namespace ferrule::tools {

struct Quantized {
  ir::Model model;
  /// If there were samples, the recorded error was measured on `model`.
  quantization::Decisions decisions;
};

/// Quantizes the model as an int8 build with these options would, and returns it in QDQ format.
/// Given an int8 engine and no samples, it uses that engine's decisions.
Quantized quantized(const engine::Source& source, const BuildOptions& options);

}  // namespace ferrule::tools
