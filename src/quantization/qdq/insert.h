// Expresses int8 decisions in QDQ form: QuantizeLinear and DequantizeLinear around float layers.
#pragma once

#include <span>

#include "quantization/policy/decisions.h"
#include "quantization/policy/layers.h"

namespace ferrule::quantization {

/// Appended to a layer's name to name the nodes that quantize its operands.
constexpr std::string_view kQuantizerSuffix = "/quantize";

struct DecidedLayer {
  Layer layer;
  /// Null if it stays in float32.
  const LayerDecision* decision;
};

/// Quantizes the layers, which are all those of `graph` that int8 reaches. Each decision must fit
/// its layer's channels. Besides operators of opset 13, it adds what ops/fused/rounding.h has.
void quantize_layers(ir::Graph& graph, std::span<const DecidedLayer> layers);

}  // namespace ferrule::quantization
