// Which outputs of a detector that decodes its boxes hold what.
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
  /// How many of the boxes count. The others are padding.
  int64_t count = boxes.rows;
  /// What the outputs would need for their parts to be told apart; empty if they have it.
  std::string_view need;
};

DecodedParts find_decoded_parts(std::span<const Tensor> outputs, const ExportFacts& facts);

}  // namespace ferrule::vision
