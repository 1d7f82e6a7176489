// The layouts in which detectors give their boxes.
#pragma once

#include <span>
#include <vector>

#include "ferrule/vision.h"
#include "image/box.h"

namespace ferrule::vision {

/// The boxes that score enough, in pixels of the input.
struct Candidates {
  std::vector<image::Box> boxes;
  std::vector<float> scores;
  std::vector<int> classes;
  /// How many classes the model tells apart; 0 if its outputs do not show that.
  int64_t class_count = 0;
};

/// Throws unless each option has a value that can be used.
void check(const Decoding& options);

/// `most_classes` keeps out the masks or key points that follow a YOLO's scores; 0 takes all.
/// Throws if the outputs are not of the decoder's layout.
Candidates find_candidates(std::span<const Tensor> outputs, const Placement& placement,
                           const Decoding& options, int64_t most_classes);

}  // namespace ferrule::vision
