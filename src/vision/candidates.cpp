#include "vision/candidates.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/convert.h"
#include "base/data_type.h"
#include "base/names.h"

namespace ferrule::vision {
namespace {

using image::Box;

/// One picture's output as floats, less the batch axis.
struct Table {
  explicit Table(const Tensor& tensor) : floats(converted(tensor, DataType::Float32)) {
    const Shape& shape = tensor.shape();
    if (shape.size() == 2 || (shape.size() == 3 && shape[0] == 1)) {
      rows = shape[shape.size() - 2];
      columns = shape.back();
    }
  }
  const float* row(int64_t index) const { return floats.data<float>() + index * columns; }

  Tensor floats;
  /// Both 0 if it is not a matrix.
  int64_t rows = 0;
  int64_t columns = 0;
};

class Finder {
 public:
  Finder(std::span<const Tensor> outputs, const Placement& placement, const Decoding& options,
         int64_t most_classes)
      : outputs_(outputs), at_(placement), options_(options), most_classes_(most_classes) {}

  Candidates find() && {
    expect(!outputs_.empty(), "an output");
    if (options_.decoder == "boxes") {
      find_decoded();
    } else if (options_.decoder == "yolov8") {
      find_in_columns(Table(outputs_[0]));
    } else {
      find_in_rows(Table(outputs_[0]), options_.decoder == "yolox");
    }
    return std::move(found_);
  }

 private:
  static constexpr int kFinestStride = 8;

  void expect(bool condition, std::string_view layout) const {
    if (condition) return;
    std::string shapes;
    for (const Tensor& output : outputs_) {
      shapes += fmt::format("{}{}", shapes.empty() ? "" : " and ", output.shape());
    }
    fail(
        "the decoder \"{}\" needs {}, but the model gives {} for an input of {}x{}. Choose another "
        "preset or decoder",
        options_.decoder, layout, shapes.empty() ? "none" : shapes, at_.input_width,
        at_.input_height);
  }

  void add(const Box& box, float score, int64_t class_id) {
    if (!std::isfinite(box.area())) return;
    found_.boxes.push_back(box);
    found_.scores.push_back(score);
    found_.classes.push_back(static_cast<int>(class_id));
  }

  void count_classes(int64_t scores) {
    found_.class_count = most_classes_ > 0 ? std::min(most_classes_, scores) : scores;
  }

  int64_t cells_across(int stride) const { return (at_.input_width + stride - 1) / stride; }
  int64_t cells(int stride) const {
    return cells_across(stride) * ((at_.input_height + stride - 1) / stride);
  }
  /// Whether this is the number of cells in the grids of stride 8, 16, 32 and perhaps 64.
  bool is_grid(int64_t count) const {
    const int64_t usual = cells(8) + cells(16) + cells(32);
    return count == usual || count == usual + cells(64);
  }

  /// An export with suppression inside gives a round number of finished boxes.
  void expect_undecoded(const Table& table) const {
    expect(table.columns != 6 || table.rows % 100 != 0 || table.rows > 1000 ||
               is_grid(table.rows) || is_grid(table.rows / 3),
           "boxes that are not yet decoded (for those that are, the decoder is \"boxes\")");
  }

  /// With room for what quantising adds.
  void add_likely(const Box& box, float score, int64_t class_id) {
    expect(score <= 1.05F, "scores from 0 to 1, which these are not");
    add(box, score, class_id);
  }

  /// YOLOX gives its centres within their cells, and its sizes as logarithms.
  Box box_in_grid(const float* row, int64_t cell) const {
    int stride = kFinestStride;
    for (; cell >= cells(stride); stride *= 2) cell -= cells(stride);
    const int64_t cell_y = cell / cells_across(stride);
    const auto size = static_cast<float>(stride);
    return Box::around((row[0] + cell % cells_across(stride)) * size, (row[1] + cell_y) * size,
                       std::exp(row[2]) * size, std::exp(row[3]) * size);
  }

  void find_in_rows(const Table& table, bool is_raw) {
    expect_undecoded(table);
    expect(table.columns > 5 && (is_raw ? is_grid(table.rows)
                                        : table.columns < table.rows || !is_grid(table.columns)),
           is_raw ? "a row of 5 + classes for each cell of the grids of stride 8, 16 and 32"
                  : "rows of 5 + classes");
    count_classes(table.columns - 5);
    for (int64_t i = 0; i < table.rows; ++i) {
      const float* row = table.row(i);
      if (!(row[4] > options_.score)) continue;
      const float* best = std::max_element(row + 5, row + 5 + found_.class_count);
      if (!(row[4] * *best > options_.score)) continue;
      add_likely(is_raw ? box_in_grid(row, i) : Box::around(row[0], row[1], row[2], row[3]),
                 row[4] * *best, best - row - 5);
    }
  }

  void find_in_columns(const Table& table) {
    expect_undecoded(table);
    const bool has_a_row_for_each_box =
        is_grid(table.rows) || (table.rows % 3 == 0 && is_grid(table.rows / 3));
    expect(table.rows > 4 && (is_grid(table.columns) || !has_a_row_for_each_box),
           "columns of 4 + classes");
    count_classes(table.rows - 4);
    std::vector<float> best(table.columns, options_.score);
    std::vector<int> classes(table.columns, -1);
    for (int c = 0; c < found_.class_count; ++c) {
      const float* scores = table.row(4 + c);
      for (int64_t i = 0; i < table.columns; ++i) {
        if (scores[i] > best[i]) [[unlikely]] {
          best[i] = scores[i];
          classes[i] = c;
        }
      }
    }
    for (int64_t i = 0; i < table.columns; ++i) {
      if (classes[i] < 0) continue;
      add_likely(Box::around(table.row(0)[i], table.row(1)[i], table.row(2)[i], table.row(3)[i]),
                 best[i], classes[i]);
    }
  }

  void add_corners(const float* corners, float score, float class_id) {
    if (!(score > options_.score && class_id >= 0 && class_id < 1e9F)) return;
    const float x = options_.fractions ? static_cast<float>(at_.input_width) : 1;
    const float y = options_.fractions ? static_cast<float>(at_.input_height) : 1;
    add(Box::between(corners[0] * x, corners[1] * y, corners[2] * x, corners[3] * y), score,
        static_cast<int64_t>(class_id));
  }

  void find_decoded() {
    constexpr std::string_view kLayouts =
        "rows of x1, y1, x2, y2, score, class; or rows of corners, with scores and classes apart";
    // The boxes have a batch axis if any output has.
    const size_t rank =
        std::ranges::any_of(outputs_, [](const Tensor& output) { return output.rank() == 3; }) ? 3
                                                                                               : 2;
    const auto is_boxes = [&](const Tensor& output) {
      return is_floating(output.type()) && output.rank() == rank && output.shape().back() == 4;
    };
    auto boxes = std::ranges::find_if(outputs_, is_boxes);
    expect(std::ranges::count_if(outputs_, is_boxes) <= 1, "only one output of 4 columns");
    if (boxes == outputs_.end()) boxes = outputs_.begin();
    const Table corners(*boxes);
    expect(corners.columns >= 4, kLayouts);

    // Whatever else has an entry for each box, such as masks, is passed over.
    Tensor scores;
    Tensor classes;
    for (const Tensor& output : outputs_) {
      if (&output == &*boxes) continue;
      if (is_integer(output.type()) && output.size() == corners.rows) {
        classes = converted(output, DataType::Float32);
      } else if (is_floating(output.type()) && scores.type() == DataType::Undefined &&
                 (output.size() == corners.rows || Table(output).rows == corners.rows)) {
        scores = converted(output, DataType::Float32);
      }
    }
    if (corners.rows == 0) return;
    const bool has_scores = scores.type() != DataType::Undefined;
    const bool has_classes = classes.type() != DataType::Undefined;
    expect(corners.columns == (has_scores ? 4 : has_classes ? 5 : 6), kLayouts);

    const int64_t count = has_scores ? scores.size() / corners.rows : 0;
    const int64_t first = options_.background && count > 1 ? 1 : 0;
    if (!has_classes) found_.class_count = count;
    for (int64_t i = 0; i < corners.rows; ++i) {
      const float* row = corners.row(i);
      const float* all = has_scores ? scores.data<float>() + i * count : row + 4;
      const float* best = has_scores ? std::max_element(all + first, all + count) : all;
      add_corners(row, *best,
                  has_classes  ? classes.data<float>()[i]
                  : has_scores ? static_cast<float>(best - all)
                               : row[5]);
    }
  }

  std::span<const Tensor> outputs_;
  const Placement& at_;
  const Decoding& options_;
  int64_t most_classes_;
  Candidates found_;
};

}  // namespace

void check(const Decoding& options) {
  constexpr std::string_view kDecoders[] = {"yolox", "yolov5", "yolov8", "boxes"};
  if (!options.decoder.empty()) choose_name("decoder", options.decoder, kDecoders);
  require(options.score >= 0 && options.score <= 1, "the score is {}, but must be from 0 to 1",
          options.score);
  require(options.iou >= 0 && options.iou <= 1, "the IoU is {}, but must be from 0 to 1",
          options.iou);
  require(options.max_detections > 0, "the most detections must be at least 1, not {}",
          options.max_detections);
}

Candidates find_candidates(std::span<const Tensor> outputs, const Placement& placement,
                           const Decoding& options, int64_t most_classes) {
  return Finder(outputs, placement, options, most_classes).find();
}

}  // namespace ferrule::vision
