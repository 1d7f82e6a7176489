// What `ferrule run` does for a picture.
#pragma once

#include "cli/inputs.h"
#include "ferrule/vision.h"

namespace ferrule::cli {

/// Removes each --input that is a JPEG or PNG file, and returns them preprocessed.
Values take_pictures(const Engine& engine, const Recipe& recipe, Arguments& arguments);

struct RankedClass {
  int64_t class_id;
  std::string label;
  double score;
  /// The score itself if all are from 0 to 1, and else its softmax.
  double probability;
};

/// The best of an output that is one row of scores; none for any other.
std::vector<RankedClass> best_classes(const Engine& engine, const Value& output,
                                      const Recipe& recipe, int count);

}  // namespace ferrule::cli
