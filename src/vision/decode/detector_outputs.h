// What a detector's outputs and its metadata show about their layout.
#pragma once

#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/vision.h"
#include "vision/decode/detector_head.h"

namespace ferrule::vision {

/// Facts about a detector, from Ultralytics' metadata and from the model's graph and names.
struct ExportFacts {
  ExportFacts() = default;
  ExportFacts(const Engine& engine, std::string_view decoder);

  std::vector<std::string> labels;
  /// Such as "detect", "segment", "pose" or "obb"; empty if the metadata has none.
  std::string task;
  /// Whether the model picks its boxes itself, by NMS or with an end-to-end head.
  bool is_end_to_end = false;
  /// Looked for only where the decoder is "yolov8" and the task is unknown.
  DetectorHead head;

  enum class Role : uint8_t { Unknown, Classes, Count };
  Role role_of(size_t output) const {
    return output < roles.size() ? roles[output] : Role::Unknown;
  }
  std::vector<Role> roles;
};

/// One picture's output as floats, without the batch axis.
struct OutputTable {
  explicit OutputTable(const Tensor& tensor);
  OutputTable transposed() const;
  const float* row(int64_t index) const { return floats.data<float>() + index * columns; }

  Tensor floats;
  /// Both 0 if it is not a matrix.
  int64_t rows = 0;
  int64_t columns = 0;
};

/// Allows a margin for quantization error. NaN passes here, and later fails the score threshold.
inline bool is_probability(float score) { return !(score < -0.05F || score > 1.05F); }

inline bool is_whole(float number) { return !(number - std::floor(number) > 0); }

/// A background cell's class scores are below this, unless the model has an objectness score.
constexpr float kBackgroundScore = 0.005F;

/// Decides by majority vote whether boxes are in pixels or normalized, since one box proves little.
class PixelVote {
 public:
  /// Normalized coordinates stay below this, even for a box that reaches beyond the input's edge.
  static constexpr float kFractionLimit = 2;

  /// A box with a number beyond `limit` is in pixels.
  explicit PixelVote(float limit = kFractionLimit) : limit_(limit) {}

  /// Its four numbers are `step` apart. A box of zeros is padding, and has no vote.
  void add(const float* box, int64_t step = 1);
  bool says_pixels() const { return lead_ > 0; }
  bool says_smaller_units() const { return lead_ < 0; }

 private:
  float limit_;
  int64_t lead_ = 0;
};

/// One picture's outputs.
class DetectorOutputs {
 public:
  enum class Layout : uint8_t {
    Unknown,
    Rows,        ///< A row for each cell or anchor of the grids, as YOLOX and YOLOv5 give.
    Columns,     ///< A column for each cell, as YOLOv8 gives.
    Transposed,  ///< YOLOv8's columns as rows, which have no objectness.
    Queries,     ///< A round number of such rows, normalized, as RT-DETR gives.
    Decoded,     ///< Boxes with their scores and classes.
  };

  /// `all` must not be empty.
  DetectorOutputs(std::span<const Tensor> all, const Placement& placement, const ExportFacts& facts)
      : all_(all), first_(all[0]), at_(placement), facts_(facts), layout_(find_layout()) {}

  std::span<const Tensor> all() const { return all_; }
  const OutputTable& first() const { return first_; }

  int64_t cells_across(int stride) const { return (at_.input_width + stride - 1) / stride; }
  int64_t cells(int stride) const;
  /// Whether this is the number of cells in the grids of stride 8, 16, 32 and perhaps 64.
  bool is_grid(int64_t count) const;
  /// The same with three anchors in each cell.
  bool is_anchor_grid(int64_t count) const { return count % 3 == 0 && is_grid(count / 3); }

  Layout layout() const { return layout_; }
  /// Whether some rows have a score, and every row has an integer in the column after the score.
  bool has_scores_and_classes() const;
  /// Whether each row with a score starts as x1, y1, x2, y2 does.
  bool has_corners() const;
  /// A vote on the first output's rows. YOLOX gives boxes in grid cells, unless it was exported to
  /// decode them.
  PixelVote vote_on_cells() const;
  /// Whether most rows have an objectness between 0 and 1. YOLOv6 fills that place with ones.
  bool has_objectness() const;
  /// How many mask coefficients each box has, if the second output is a segmenter's prototypes.
  int64_t mask_coefficients() const;

  /// A sentence that names the preset or decoder for these outputs, if that is not `decoder`.
  std::string_view advice(std::string_view decoder) const;

 private:
  Layout find_layout() const;
  bool has_corners_apart() const;
  /// Whether each row is a centre and a size in fractions of the input, or is padding.
  bool has_fractions() const;
  /// For outputs with a row per cell: whether the class scores directly follow the box.
  bool lacks_objectness() const;
  bool has_queries() const;
  /// Whether the rows are class, score, x1, y1, x2, y2.
  bool has_classes_first() const;

  std::span<const Tensor> all_;
  OutputTable first_;
  const Placement& at_;
  const ExportFacts& facts_;
  Layout layout_;
};

}  // namespace ferrule::vision
