#pragma once

#include <cstdint>
#include <optional>

#include "ops/inference.h"

namespace ferrule::ops {

enum class PadMode : uint8_t { Constant, Reflect, Edge, Wrap };

/// What a Pad node does to each axis of its input. A negative amount crops, before any padding.
struct ResolvedPad {
  PadMode mode = PadMode::Constant;
  Dims before;
  Dims after;
  /// The constant mode's one element, of the input's type; nothing if it is not known at build.
  std::optional<Tensor> value;
};

/// Resolves a Pad node of any opset, whose input's rank must be known. Amounts may be symbolic or
/// unknown. Throws if its arguments are invalid.
ResolvedPad resolve_pad(Inference& rule);

}  // namespace ferrule::ops
