// Searches whose results have a size that is known before they run, for devices.
//
// ferrule::NonMaxSuppression and ferrule::NonZero take what ONNX's do. Their first output lists
// what ONNX's would, but as flat positions in the scores or the input, and is filled up with zeros
// to the most that there could be. Their second is how many there are.
//
// The operators of the same names in kUnravelDomain take those two and the shape that was searched,
// and give ONNX's result. They keep the names so that errors and profiles show the model's
// operator.
#pragma once

#include <optional>
#include <span>

#include "ops/operator.h"

namespace ferrule::ops {

constexpr std::string_view kUnravelDomain = "ferrule.unravel";

/// The optional inputs of NonMaxSuppression.
struct SuppressionLimits {
  int64_t most_boxes;
  float most_overlap;
  std::optional<float> least_score;
};

/// Nothing if one of them is not known yet.
std::optional<SuppressionLimits> suppression_limits(Inference& rule);

/// States the outputs of a search that finds at most `most` positions.
void infer_positions(Inference& rule, const Dim& most);
void write_positions(Call& call, std::span<const int64_t> positions);

}  // namespace ferrule::ops
