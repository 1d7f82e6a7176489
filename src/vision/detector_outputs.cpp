#include "vision/detector_outputs.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/data_type.h"
#include "vision/labels.h"

namespace ferrule::vision {

ExportFacts::ExportFacts(const Metadata& metadata) : labels(labels_in(metadata)) {
  const auto property = [&](const char* key) {
    const auto found = metadata.properties.find(key);
    return found == metadata.properties.end() ? std::string() : found->second;
  };
  task = property("task");
  // The values are Python's text for them.
  is_end_to_end =
      property("end2end") == "True" || property("args").find("'nms': True") != std::string::npos;
}

OutputTable::OutputTable(const Tensor& tensor) : floats(converted(tensor, DataType::Float32)) {
  const Shape& shape = tensor.shape();
  if (shape.size() == 2 || (shape.size() == 3 && shape[0] == 1)) {
    rows = shape[shape.size() - 2];
    columns = shape.back();
  }
}

void PixelVote::add(const float* box, int64_t step) {
  float largest = 0;
  for (int i = 0; i < 4; ++i) largest = std::max(largest, std::abs(box[i * step]));
  if (largest > 0) lead_ += largest > limit_ ? 1 : -1;
}

int64_t DetectorOutputs::cells(int stride) const {
  return cells_across(stride) * ((at_.input_height + stride - 1) / stride);
}

bool DetectorOutputs::is_grid(int64_t count) const {
  const int64_t usual = cells(8) + cells(16) + cells(32);
  return count == usual || count == usual + cells(64);
}

bool DetectorOutputs::has_corners_apart() const {
  return all_.size() > 1 && std::ranges::any_of(all_, [&](const Tensor& output) {
           return is_floating(output.type()) && output.rank() > 1 && output.rank() < 4 &&
                  output.shape().back() == 4;
         });
}

DetectorOutputs::Layout DetectorOutputs::layout() const {
  if (facts_.is_end_to_end) return Layout::Decoded;
  const int64_t rows = first_.rows;
  const int64_t columns = first_.columns;
  const bool has_grid_rows = columns > 5 && (is_grid(rows) || is_anchor_grid(rows));
  const bool has_grid_columns = rows > 4 && is_grid(columns);
  // On a tiny input there may be as many cells as classes.
  if (has_grid_rows && has_grid_columns) return Layout::Unknown;
  if (has_grid_columns) return Layout::Columns;
  if (has_grid_rows) return Layout::Rows;
  // An export with NMS inside pads its boxes to a round number.
  const bool is_padded = (columns == 6 || columns == 7) && rows % 100 == 0 && rows <= 1000;
  return is_padded || has_corners_apart() ? Layout::Decoded : Layout::Unknown;
}

bool DetectorOutputs::has_scores_and_classes() const {
  if (first_.columns < 6) return false;
  bool has_score = false;
  for (int64_t i = 0; i < first_.rows; ++i) {
    const float* row = first_.row(i);
    if (!is_probability(row[4]) || row[5] != std::trunc(row[5])) return false;
    has_score |= row[4] > 0;
  }
  return has_score;
}

bool DetectorOutputs::has_corners() const {
  for (int64_t i = 0; i < first_.rows; ++i) {
    const float* row = first_.row(i);
    if (row[4] > 0 && !(row[0] < row[2] && row[1] < row[3])) return false;
  }
  return true;
}

PixelVote DetectorOutputs::vote_on_cells() const {
  // A raw centre lies a few cells from its own, and a raw size is a logarithm.
  const auto side = static_cast<float>(std::min(at_.input_width, at_.input_height));
  PixelVote vote(std::clamp(side / 8, 2.0F, 8.0F));
  for (int64_t i = 0; i < first_.rows; ++i) vote.add(first_.row(i));
  return vote;
}

bool DetectorOutputs::has_objectness() const {
  int64_t count = 0;
  for (int64_t i = 0; i < first_.rows; ++i) {
    count += first_.row(i)[4] > 0 && first_.row(i)[4] < 1 ? 1 : 0;
  }
  return 2 * count > first_.rows;
}

int64_t DetectorOutputs::mask_coefficients() const {
  if (all_.size() != 2 || all_[1].rank() != 4) return 0;
  const Shape& shape = all_[1].shape();
  return shape[2] * 4 == at_.input_height && shape[3] * 4 == at_.input_width ? shape[1] : 0;
}

std::string_view DetectorOutputs::advice(std::string_view decoder) const {
  Layout likely = layout();
  if (likely == Layout::Unknown && first_.rows > 1 && first_.columns > 5) {
    // Other strides give other grids, which are still the longer axis.
    constexpr int64_t kManyBoxes = 1000;
    likely = has_scores_and_classes()                             ? Layout::Decoded
             : std::max(first_.rows, first_.columns) < kManyBoxes ? Layout::Unknown
             : first_.rows > first_.columns                       ? Layout::Rows
                                                                  : Layout::Columns;
  }
  if (likely == Layout::Rows && is_grid(first_.rows) && !vote_on_cells().says_pixels()) {
    if (decoder != "yolox") return R"(That is YOLOX's layout: use the preset "yolox")";
  } else if (likely == Layout::Rows && decoder != "yolov5") {
    return is_grid(first_.rows)
               ? R"(Those boxes are in pixels: use the decoder "yolov5", with the preset "yolox" for a YOLOX)"
               : R"(That is YOLOv5's layout: use the preset "yolov5")";
  } else if (likely == Layout::Columns && decoder != "yolov8") {
    return R"(That is the layout of YOLOv8 and YOLO11: use the preset "yolov8" or "yolo11")";
  } else if (likely == Layout::Decoded && decoder != "boxes") {
    return has_corners_apart()
               ? R"(Those boxes are decoded: use the decoder "boxes", or for UltraFace the preset "ultraface")"
               : R"(Those boxes are decoded: use the decoder "boxes", as the preset "yolov10" does)";
  }
  return {};
}

}  // namespace ferrule::vision
