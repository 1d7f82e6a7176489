#include "vision/decode/candidates.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/names.h"
#include "vision/decode/decoded_parts.h"

namespace ferrule::vision {
namespace {

using image::Box;
using Layout = DetectorOutputs::Layout;

constexpr std::string_view kNoOtherDecoder =
    "No other decoder is known to fit: check the model and the input's size";
constexpr std::string_view kExportWithMetadata =
    "If a box has key points, masks or an angle, export the model with Ultralytics' metadata";

class Finder {
 public:
  Finder(std::span<const Tensor> outputs, const Placement& placement, const Decoding& options,
         const ExportFacts& facts)
      : outputs_(outputs, placement, facts),
        at_(placement),
        options_(options),
        facts_(facts),
        is_rotated_(facts.task == "obb" || facts.head.has_angle),
        unit_x_(options.fractions ? static_cast<float>(at_.input_width) : 1),
        unit_y_(options.fractions ? static_cast<float>(at_.input_height) : 1) {}

  Candidates find() && {
    require(facts_.task != "classify" && facts_.task != "semantic" && facts_.task != "depth",
            "the model's task is \"{}\", so it gives no boxes. Use `ferrule run`, or a detector",
            facts_.task);
    // The same presets serve Ultralytics' exports with NMS and without.
    if (options_.decoder == "boxes" || (options_.decoder == "yolov8" && facts_.is_end_to_end)) {
      find_decoded();
    } else if (options_.decoder == "yolov8") {
      find_in_columns(has_classes_in_rows() ? outputs_.first().transposed() : outputs_.first());
    } else {
      find_in_rows(outputs_.first(), options_.decoder == "yolox");
    }
    return std::move(found_);
  }

 private:
  static constexpr int kFinestStride = 8;

  bool has_classes_in_rows() const {
    return outputs_.layout() == Layout::Transposed || outputs_.layout() == Layout::Queries;
  }

  /// `remedy` is for outputs that fit no other decoder.
  void expect(bool condition, std::string_view need,
              std::string_view remedy = kNoOtherDecoder) const {
    if (!condition) [[unlikely]]
      refuse(need, remedy);
  }

  [[noreturn]] void refuse(std::string_view need, std::string_view remedy) const {
    std::string shapes;
    for (const Tensor& output : outputs_.all()) {
      shapes += fmt::format("{}{}", shapes.empty() ? "" : " and ", output.shape());
    }
    const std::string_view advice = outputs_.advice(options_.decoder);
    fail("the decoder \"{}\" needs {}, but the model gives {} for an input of {}x{}. {}",
         options_.decoder, need, shapes, at_.input_width, at_.input_height,
         advice.empty() ? remedy : advice);
  }

  void expect_probability(float score) const {
    expect(is_probability(score), "scores from 0 to 1, which these are not",
           "If they are logits, export the model with its sigmoid. If key points, masks or an "
           "angle follow them, export it with Ultralytics' metadata");
  }

  void expect_units(const PixelVote& vote) const {
    // On an input of only a few pixels, pixel coordinates cannot be told from normalized ones.
    if (std::min(at_.input_width, at_.input_height) <= 4 * PixelVote::kFractionLimit) return;
    if (options_.fractions) {
      expect(!vote.says_pixels(), "boxes in fractions of the input, not in pixels",
             R"(Leave out the option "fractions", or use the preset "yolov10")");
    } else {
      expect(!vote.says_smaller_units(), "boxes in pixels, not in fractions of the input",
             R"(Give the option "fractions", or for UltraFace the preset "ultraface")");
    }
  }

  /// Adds the box unless it is not finite, and returns whether it was added.
  bool add(const Box& box, float score, int64_t class_id) {
    if (!std::isfinite(box.area())) return false;
    found_.boxes.push_back(box);
    found_.scores.push_back(score);
    found_.classes.push_back(static_cast<int>(class_id));
    return true;
  }

  /// The box's centre x, centre y, width and height are `step` apart. `angle` is used only for
  /// models of rotated boxes.
  void add_centred(const float* box, int64_t step, float angle, float score, int64_t class_id) {
    const RotatedBox turned{box[0] * unit_x_, box[step] * unit_y_, box[2 * step] * unit_x_,
                            box[3 * step] * unit_y_, angle};
    if (!is_rotated_) {
      add(Box::around(turned.x, turned.y, turned.width, turned.height), score, class_id);
    } else if (add(turned.bounds(), score, class_id)) {
      found_.rotated.push_back(turned);
    }
  }

  /// `numbers` values follow each box. The last of them may be mask coefficients, keypoints or an
  /// angle, not class scores.
  void count_classes(int64_t numbers) {
    const int64_t extras =
        is_rotated_ ? 1 : std::max(facts_.head.extras, outputs_.mask_coefficients());
    found_.class_count = extras < numbers ? numbers - extras : numbers;
    if (!facts_.labels.empty() && facts_.task != "detect") {
      found_.class_count = std::min<int64_t>(found_.class_count, std::ssize(facts_.labels));
    }
  }

  /// YOLOX gives its centres within their cells, and its sizes as logarithms.
  Box box_in_grid(const float* row, int64_t cell) const {
    int stride = kFinestStride;
    for (; cell >= outputs_.cells(stride); stride *= 2) cell -= outputs_.cells(stride);
    const int64_t across = outputs_.cells_across(stride);
    const int64_t cell_y = cell / across;
    const auto size = static_cast<float>(stride);
    return Box::around((row[0] + cell % across) * size, (row[1] + cell_y) * size,
                       std::exp(row[2]) * size, std::exp(row[3]) * size);
  }

  void find_in_rows(const OutputTable& table, bool is_raw) {
    const std::string_view need =
        is_raw ? "a row of 5 + classes for each cell of the grids of stride 8, 16 and 32"
               : "rows of centre, size, objectness and class scores";
    const Layout layout = outputs_.layout();
    const bool has_cells = outputs_.is_grid(table.rows);
    const bool is_classifier = table.rows == 1 && table.floats.rank() == 2;
    expect(table.columns > 5 && (layout == Layout::Rows || layout == Layout::Unknown) &&
               (has_cells || !is_raw) && !is_classifier && !is_rotated_,
           need);
    if (is_raw) {
      expect(!outputs_.vote_on_cells().says_pixels(), "boxes in cells of the grids, not in pixels");
    } else if (has_cells && !options_.fractions) {
      expect(!outputs_.vote_on_cells().says_smaller_units(),
             "boxes in pixels, not in cells of the grids");
      // The decoder fits such a model, but the model finds nothing with this preset's pixel range
      // of 0 to 1.
      require(
          options_.preset != "yolov5" || !outputs_.has_objectness(),
          "the preset \"yolov5\" is for a model with three rows for each cell, but this gives one, "
          "as a YOLOX that decodes its boxes does. Use the preset \"yolox\" with the decoder "
          "\"yolov5\", or that decoder with the model's own preprocessing");
    }
    found_.is_yolox = is_raw || (has_cells && outputs_.has_objectness());
    count_classes(table.columns - 5);
    PixelVote vote;
    for (int64_t i = 0; i < table.rows; ++i) {
      const float* row = table.row(i);
      expect_probability(row[4]);
      if (!is_raw) vote.add(row);
      if (!(row[4] > options_.score)) continue;
      const float* best = std::max_element(row + 5, row + 5 + found_.class_count);
      expect_probability(*best);
      expect_probability(*std::min_element(row + 5, row + 5 + found_.class_count));
      const float score = row[4] * *best;
      if (!(score > options_.score)) continue;
      if (is_raw) {
        add(box_in_grid(row, i), score, best - row - 5);
      } else {
        add_centred(row, 1, 0, score, best - row - 5);
      }
    }
    if (is_raw) return;
    expect_units(vote);
    // Already decoded boxes whose classes are all 0 or 1 would have passed the checks so far.
    const bool has_six_columns = table.columns - outputs_.mask_coefficients() == 6;
    expect(layout == Layout::Rows || !has_six_columns || !outputs_.has_scores_and_classes() ||
               !outputs_.has_corners(),
           need);
  }

  void find_in_columns(const OutputTable& table) {
    const Layout layout = outputs_.layout();
    const bool is_undecoded =
        layout == Layout::Columns || has_classes_in_rows() ||
        (layout == Layout::Unknown && !outputs_.has_scores_and_classes() &&
         !(table.columns > table.rows && outputs_.is_anchor_grid(table.columns)));
    expect(table.rows > (is_rotated_ ? 5 : 4) && is_undecoded,
           "columns of centre, size and class scores");
    // Keypoints and masks need more than two extra values. One or two may encode the box's
    // rotation.
    expect(is_rotated_ || facts_.head.extras == 0 || facts_.head.extras > 2,
           "class scores, and after them nothing of unknown meaning", kExportWithMetadata);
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
    // If the values are logits, or undeclared extras follow the scores, the last score will show
    // it.
    const float* last_scores = table.row(3 + found_.class_count);
    const float* angles = table.row(table.rows - 1);
    PixelVote vote;
    int64_t angle_like = 0;
    for (int64_t i = 0; i < table.columns; ++i) {
      expect_probability(last_scores[i]);
      angle_like += last_scores[i] > 0.1F && table.row(4)[i] < kBackgroundScore ? 1 : 0;
      vote.add(table.row(0) + i, table.columns);
      if (classes[i] < 0) continue;
      expect_probability(best[i]);
      add_centred(table.row(0) + i, table.columns, angles[i], best[i], classes[i]);
    }
    // A real class score is low in most cells. That test needs enough cells to be reliable.
    constexpr int64_t kManyCells = 100;
    expect(!facts_.task.empty() || facts_.head.extras > 0 || layout == Layout::Queries ||
               table.columns < kManyCells || 2 * angle_like <= table.columns,
           "class scores, of which the last is not high in most cells as an angle is",
           kExportWithMetadata);
    // If every value is between 0 and 1, only the longer axis shows which axis indexes the boxes.
    expect(layout != Layout::Unknown || table.columns > table.rows ||
               outputs_.is_grid(table.columns) || !vote.says_smaller_units(),
           "columns of centre, size and class scores");
    expect_units(vote);
  }

  /// Rows that hold their own scores and classes may go on with masks, key points or an angle.
  void expect_decoded_rows(const OutputTable& table, std::string_view need) const {
    if (is_rotated_) {
      expect(table.columns == 7, "rows of centre, size, score, class and angle");
    } else if (table.columns > 6 && !facts_.is_end_to_end) {
      const Layout layout = outputs_.layout();
      expect(layout == Layout::Decoded || layout == Layout::Unknown, need);
      // A row of seven values is ambiguous: it may be a rotated box, or start with a batch index.
      expect(table.columns > 7, need,
             "If a box has an angle, export the model with Ultralytics' metadata. If a row starts "
             "with its picture's number, as YOLOv7's with NMS do, export it without NMS and use "
             "the preset \"yolov5\"");
    }
    expect(table.columns >= 6, need);
    for (int64_t i = 0; i < table.rows; ++i) expect(is_whole(table.row(i)[5]), need);
  }

  void find_decoded() {
    constexpr std::string_view kLayouts =
        "rows of x1, y1, x2, y2, score, class; or rows of corners, with scores and classes apart";
    const auto [table, scores, classes, box_count, need] =
        find_decoded_parts(outputs_.all(), facts_);
    expect(need.empty(), need,
           "Rename the outputs, or leave out the others with `ferrule extract`");
    expect(table.columns >= 4, kLayouts);
    if (table.rows == 0) return;
    if (scores || classes) {
      expect(table.columns == (scores ? 4 : 5) && !is_rotated_, kLayouts);
    } else {
      expect_decoded_rows(table, kLayouts);
    }
    const int64_t count = scores ? scores->size() / table.rows : 1;
    expect(count > 0, kLayouts);
    const int64_t first = options_.background && count > 1 ? 1 : 0;
    if (scores && !classes) found_.class_count = count;
    if (!scores && !facts_.task.empty()) found_.class_count = std::ssize(facts_.labels);

    PixelVote vote;
    int64_t lead_of_corners = 0;
    for (int64_t i = 0; i < box_count; ++i) {
      const float* row = table.row(i);
      const float* all = scores ? scores->data<float>() + i * count : row + 4;
      const float* best = std::max_element(all + first, all + count);
      // A padding row has a single negative score, or -1 for every class.
      const bool is_padding = count == 1 ? *best < 0 : *best == -1;
      expect(is_padding || std::all_of(all, all + count, is_probability),
             "scores from 0 to 1, which these are not",
             "If they are logits, as DETR's are, export the model with its post-processing, so "
             "that it gives corners, scores and classes");
      if (!(*best > 0)) continue;
      vote.add(row);
      lead_of_corners += row[2] < row[0] || row[3] < row[1] ? -1 : 1;
      const float class_id = classes  ? classes->data<float>()[i]
                             : scores ? static_cast<float>(best - all)
                                      : row[5];
      if (!(*best > options_.score && class_id >= 0 && class_id < 1e9F)) continue;
      if (is_rotated_) {
        add_centred(row, 1, row[6], *best, static_cast<int64_t>(class_id));
      } else {
        add(Box::between(row[0] * unit_x_, row[1] * unit_y_, row[2] * unit_x_, row[3] * unit_y_),
            *best, static_cast<int64_t>(class_id));
      }
    }
    expect(is_rotated_ || lead_of_corners >= 0, "corners, not centres and sizes",
           "Export the model with x1, y1, x2, y2 for each box");
    expect_units(vote);
  }

  DetectorOutputs outputs_;
  const Placement& at_;
  const Decoding& options_;
  const ExportFacts& facts_;
  bool is_rotated_;
  /// Pixels per unit of the box coordinates.
  float unit_x_;
  float unit_y_;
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
                           const Decoding& options, const ExportFacts& facts) {
  require(!outputs.empty(), "the decoder \"{}\" needs an output, but is given none",
          options.decoder);
  return Finder(outputs, placement, options, facts).find();
}

}  // namespace ferrule::vision
