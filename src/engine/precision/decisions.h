// What a build decided about each layer's precision. It holds on any machine, and is saved in the
// form that docs/engine-file.md specifies.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/engine.h"
#include "quantization/precision.h"

namespace ferrule::engine {

// The reasons of WideLayer.
constexpr const char* kWideForError = "error";
constexpr const char* kWideForSpeed = "speed";
constexpr const char* kWideForRange = "range";
constexpr const char* kWideUnseen = "unseen";
constexpr const char* kWideInModel = "model";

/// A uint8 level stands for (level - zero_point) * scale.
struct Grid {
  float scale = 1;
  int zero_point = 0;

  auto operator<=>(const Grid&) const = default;
};

struct LayerDecision {
  std::string name;
  /// Empty if the layer is narrow.
  std::string wide_reason;

  // For int8.

  /// That of the input. Without one, each run finds one for each row, which only a matrix layer
  /// has.
  std::optional<Grid> grid;
  /// Empty, or for each input channel an e: the input is divided by 2^(e/4), and the weights are
  /// multiplied by that.
  std::vector<int> exponents;
  /// Empty, or for each output channel what is added to make up for the weights' rounding. The unit
  /// is the channel's weight of the largest magnitude over 127, so that it does not matter which
  /// factors have been folded into the weights.
  std::vector<double> shifts;

  bool is_wide() const { return !wide_reason.empty(); }
};

struct Decisions {
  std::vector<LayerDecision> layers;
  /// For the layers that are not listed, which another device or release may reach.
  bool others_are_wide = false;
  std::optional<Measurement> measurement;
  /// Whether the precision is the model's own, so that its float32 steps stay in that.
  bool follows_model = false;

  bool is_empty() const { return layers.empty() && !others_are_wide && !measurement; }
  std::vector<WideLayer> wide_layers() const;
};

/// `precision` is the one that the decisions are for.
std::string decisions_to_json(const Decisions& decisions, Precision precision);
/// Throws an InvalidModel error for text that it cannot use, and an Unsupported one for a decision
/// that only a later release knows.
Decisions decisions_from_json(std::string_view text);

}  // namespace ferrule::engine
