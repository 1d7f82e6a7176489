#pragma once

#include "engine/file/source.h"
#include "engine/precision/decisions.h"

namespace ferrule::tools {

struct Quantized {
  ir::Model model;
  /// If there were samples, the error that they record is that of `model`.
  engine::Decisions decisions;
};

/// What a build in int8 with these options decides, as a model in standard QDQ form.
/// Without samples, those of an int8 engine are its own.
Quantized quantized(const engine::Source& source, const BuildOptions& options);

}  // namespace ferrule::tools
