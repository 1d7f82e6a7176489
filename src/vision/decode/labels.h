// The names of a model's classes.
#pragma once

#include <string>
#include <vector>

#include "ferrule/vision.h"

namespace ferrule::vision {

/// The class names that Ultralytics' exporters put in a model's metadata. Empty if there are none.
std::vector<std::string> labels_in(const Metadata& metadata);

/// The 80 classes of the COCO data set, in the order that detectors number them.
const std::vector<std::string>& coco_labels();

/// Throws if there are labels, but not one for each class.
void check_label_count(const std::vector<std::string>& labels, int64_t class_count);

/// The class's name, or else its number.
std::string label_of(const std::vector<std::string>& labels, int64_t class_id);

}  // namespace ferrule::vision
