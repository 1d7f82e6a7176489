// The layouts in which detectors give their boxes.
#pragma once

#include <span>
#include <vector>

#include "ferrule/vision.h"
#include "ops/vision/box.h"
#include "vision/decode/detector_outputs.h"
#include "vision/decode/rotated_box.h"

namespace ferrule::vision {

/// The boxes that pass the score threshold, in input pixels.
struct Candidates {
  std::vector<image::Box> boxes;
  /// Empty unless the model finds rotated boxes. `boxes` then holds their axis-aligned bounds.
  std::vector<RotatedBox> rotated;
  std::vector<float> scores;
  std::vector<int> classes;
  /// How many classes the model tells apart; 0 if its outputs do not show that.
  int64_t class_count = 0;
  /// Whether the outputs are those of a YOLOX, with its boxes decoded or not.
  bool is_yolox = false;
};

/// Throws unless each option has a value that can be used.
void check(const Decoding& options);

/// Throws, naming the decoder that would fit, if the outputs do not have the chosen decoder's
/// layout.
Candidates find_candidates(std::span<const Tensor> outputs, const Placement& placement,
                           const Decoding& options, const ExportFacts& facts);

}  // namespace ferrule::vision
