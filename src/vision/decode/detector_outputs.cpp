#include "vision/decode/detector_outputs.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/names.h"
#include "vision/decode/labels.h"

namespace ferrule::vision {

ExportFacts::ExportFacts(const Engine& engine, std::string_view decoder)
    : labels(labels_in(engine.metadata())) {
  const Metadata& metadata = engine.metadata();
  const auto property = [&](const char* key) {
    const auto found = metadata.properties.find(key);
    return found == metadata.properties.end() ? std::string() : found->second;
  };
  task = property("task");
  // The metadata values are written as Python literals.
  is_end_to_end =
      property("end2end") == "True" || property("args").find("'nms': True") != std::string::npos;
  if (task.empty() && !is_end_to_end && decoder == "yolov8") head = find_head(engine);
  for (const ValueInfo& output : engine.outputs()) {
    const std::string name = lower_case(output.name);
    const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
    const bool is_count = has("num") || has("count");
    const bool is_classes = has("class") || has("label");
    roles.push_back(is_count == is_classes ? Role::Unknown
                    : is_count             ? Role::Count
                                           : Role::Classes);
  }
}

OutputTable::OutputTable(const Tensor& tensor) : floats(converted(tensor, DataType::Float32)) {
  const Shape& shape = tensor.shape();
  if (shape.size() == 2 || (shape.size() == 3 && shape[0] == 1)) {
    rows = shape[shape.size() - 2];
    columns = shape.back();
  }
}

OutputTable OutputTable::transposed() const {
  Tensor result(DataType::Float32, {columns, rows});
  float* to = result.data<float>();
  for (int64_t i = 0; i < rows; ++i) {
    const float* from = row(i);
    for (int64_t j = 0; j < columns; ++j) to[j * rows + i] = from[j];
  }
  return OutputTable(result);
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

bool DetectorOutputs::has_fractions() const {
  bool has_box = false;
  for (int64_t i = 0; i < first_.rows; ++i) {
    const float* row = first_.row(i);
    const auto [least, most] = std::minmax({row[0], row[1], row[2], row[3]});
    if (least < -0.25F || most > PixelVote::kFractionLimit) return false;
    has_box |= row[2] > 0 && row[3] > 0;
  }
  return has_box;
}

bool DetectorOutputs::lacks_objectness() const {
  if (!facts_.task.empty() || facts_.head.extras > 0) return true;
  if (!vote_on_cells().says_pixels() && !has_fractions()) return false;
  const int64_t end = first_.columns - mask_coefficients();
  if (end <= 5) return end == 5;
  // Most cells are background. In a model with an objectness score, the class scores were never
  // trained to be low there.
  int64_t lead = 0;
  for (int64_t i = 0; i < first_.rows; ++i) {
    const float* row = first_.row(i);
    if (row[2] == 0 && row[3] == 0) continue;
    const auto is_low = [](float score) { return score < kBackgroundScore; };
    lead += std::all_of(row + 4, row + end, is_low) ? 1 : -1;
  }
  return lead > 0;
}

bool DetectorOutputs::has_queries() const {
  if (all_.size() > 1 || first_.columns < 5 || !has_fractions()) return false;
  // Decoded rows may be normalized too, but they have a class ID after their score.
  for (int64_t i = 0; i < first_.rows; ++i) {
    if (first_.columns == 5 || !is_whole(first_.row(i)[5])) return true;
  }
  return false;
}

bool DetectorOutputs::has_classes_first() const {
  if (first_.columns != 6) return false;
  bool has_pixels = false;
  for (int64_t i = 0; i < first_.rows; ++i) {
    const float* row = first_.row(i);
    if (!is_whole(row[0]) || !is_probability(row[1])) return false;
    has_pixels |= row[4] > PixelVote::kFractionLimit;
  }
  return has_pixels;
}

DetectorOutputs::Layout DetectorOutputs::find_layout() const {
  if (facts_.is_end_to_end) return Layout::Decoded;
  const int64_t rows = first_.rows;
  const int64_t columns = first_.columns;
  const bool has_grid_rows = columns > 5 && (is_grid(rows) || is_anchor_grid(rows));
  const bool has_grid_columns = rows > 4 && is_grid(columns);
  // On a tiny input there may be as many cells as classes.
  if (has_grid_rows && has_grid_columns) return Layout::Unknown;
  if (has_grid_columns) return Layout::Columns;
  if (columns > 4 && is_grid(rows) && lacks_objectness()) return Layout::Transposed;
  if (has_grid_rows) return Layout::Rows;
  const bool is_round = rows > 0 && rows % 100 == 0 && rows <= 1000;
  if (is_round && has_queries()) return Layout::Queries;
  // An export with NMS inside pads its boxes to a round number.
  const bool is_padded = (columns == 6 || columns == 7) && (is_round || rows == 0);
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
  // A raw centre is an offset of a few cells, and a raw size is a logarithm.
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
  if (has_classes_first()) {
    return "Those rows start with the class and the score, as PaddleDetection's do. Export the "
           R"(model with x1, y1, x2, y2, score, class in each row, and use the decoder "boxes")";
  }
  Layout likely = layout();
  if (likely == Layout::Queries) {
    return R"(That is RT-DETR's layout: use the preset "yolov8" with the option "fractions" and the fit "stretch")";
  }
  if (likely == Layout::Unknown && first_.rows > 1 && first_.columns > 5) {
    // A model with other strides has another number of cells, but the cells are still the longer
    // axis.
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
  } else if ((likely == Layout::Columns || likely == Layout::Transposed) && decoder != "yolov8") {
    return R"(That is the layout of YOLOv8 and YOLO11: use the preset "yolov8" or "yolo11")";
  } else if (likely == Layout::Decoded && decoder != "boxes") {
    return has_corners_apart()
               ? R"(Those boxes are decoded: use the decoder "boxes", or for UltraFace the preset "ultraface")"
               : R"(Those boxes are decoded: use the decoder "boxes", as the preset "yolov10" does)";
  }
  return {};
}

}  // namespace ferrule::vision
