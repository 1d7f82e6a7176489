// What a build decided about each layer's precision. It holds on any machine, and is saved as
// docs/engine-file.md specifies.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "base/quant_params.h"
#include "ferrule/engine.h"
#include "quantization/precision.h"

namespace ferrule::quantization {

// The reasons for which a layer is kept in fp32, as WideLayer reports them.
constexpr const char* kFp32ForError = "error";
constexpr const char* kFp32ForSpeed = "speed";
constexpr const char* kFp32ForRange = "range";
constexpr const char* kFp32Unseen = "unseen";
constexpr const char* kFp32InModel = "model";

struct LayerDecision {
  std::string name;
  /// Empty if the layer runs in reduced precision.
  std::string fp32_reason;

  // For int8.

  /// The input's static uint8 parameters. Without them the input is quantized dynamically for each
  /// row, which only a MatMul layer supports.
  std::optional<QuantParams> input_params;
  /// SmoothQuant's smoothing scales, or empty. For each input channel it holds an e: the input is
  /// divided by 2^(e/4), and the weights are multiplied by the same.
  std::vector<int> smoothing;
  /// Empty, or for each output channel what is added to the bias to make up for the weights'
  /// rounding. The unit is the channel's weight of the largest magnitude over 127, so that it does
  /// not matter which factors have been folded into the weights.
  std::vector<double> bias_correction;

  bool is_fp32() const { return !fp32_reason.empty(); }
};

struct Decisions {
  std::vector<LayerDecision> layers;
  /// Whether layers that are not listed stay in fp32. Another device or release may find more
  /// layers.
  bool others_are_fp32 = false;
  std::optional<Measurement> measurement;
  /// Whether the precision is the model's own, so that the model's float32 nodes stay in fp32.
  bool follows_model = false;

  bool is_empty() const { return layers.empty() && !others_are_fp32 && !measurement; }
  std::vector<WideLayer> fp32_layers() const {
    std::vector<WideLayer> kept;
    for (const LayerDecision& layer : layers) {
      if (layer.is_fp32()) kept.push_back({layer.name, layer.fp32_reason});
    }
    return kept;
  }
};

}  // namespace ferrule::quantization
