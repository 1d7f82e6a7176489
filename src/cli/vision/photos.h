// What `ferrule run` does for a picture.
#pragma once

#include "cli/inputs.h"
#include "ferrule/vision.h"

namespace ferrule::cli {

/// By its content or its name.
bool is_picture(const std::string& path);

/// Refuses options for preprocessing without pictures, and gives a notice for pictures without
/// them. `first_file` is for the message, and may be empty.
void check_preprocessing(const Arguments& arguments, bool has_pictures,
                         const std::string& first_file);

/// Removes each --input that is a picture, and returns them preprocessed.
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
