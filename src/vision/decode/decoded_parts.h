// Identifying the outputs (boxes, scores, classes, count) of a detector that decodes its own boxes.
#pragma once

#include <optional>
#include <string_view>

#include "vision/decode/detector_outputs.h"

namespace ferrule::vision {

/// Decoded boxes, and what other outputs hold for each of them, as floats.
struct DecodedParts {
  OutputTable boxes;
  std::optional<Tensor> scores;
  std::optional<Tensor> classes;
  /// The number of valid boxes. The rest are padding.
  int64_t count = boxes.rows;
  /// What the outputs lack for their roles to be identified, for an error message. Empty on
  /// success.
  std::string_view need;
};

DecodedParts find_decoded_parts(std::span<const Tensor> outputs, const ExportFacts& facts);

}  // namespace ferrule::vision
