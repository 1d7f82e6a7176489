#include <algorithm>
#include <numeric>

#include "base/check.h"
#include "vision/candidates.h"
#include "vision/labels.h"

namespace ferrule {

struct BoxDecoder::State {
  State(Decoding given, std::vector<std::string> models_labels)
      : options(std::move(given)), most_classes(std::ssize(models_labels)) {
    vision::check(options);
    require(!options.decoder.empty(),
            "say how to read the model's boxes: give a preset such as yolox, or a decoder");
    if (options.labels.empty()) options.labels = std::move(models_labels);
  }

  Decoding options;
  int64_t most_classes;
};

namespace {

/// The candidates that survive suppression, best first.
std::vector<int64_t> survivors(const vision::Candidates& found, const Decoding& options) {
  std::vector<int64_t> order(found.boxes.size());
  std::iota(order.begin(), order.end(), 0);
  const auto group_of = [&](int64_t i) { return options.across_classes ? 0 : found.classes[i]; };
  std::ranges::stable_sort(order, {}, group_of);
  std::vector<int64_t> kept;
  for (auto first = order.begin(); first != order.end();) {
    const auto last = std::ranges::upper_bound(first, order.end(), group_of(*first), {}, group_of);
    std::ranges::copy(image::suppress_overlaps(found.boxes.data(), found.scores.data(),
                                               {first, last}, options.iou, options.max_detections),
                      std::back_inserter(kept));
    first = last;
  }
  std::ranges::stable_sort(kept, std::greater(), [&](int64_t i) { return found.scores[i]; });
  kept.resize(std::min<size_t>(kept.size(), options.max_detections));
  return kept;
}

}  // namespace

BoxDecoder::BoxDecoder(const Engine& engine, Decoding options)
    : state_(std::make_shared<State>(std::move(options), vision::labels_in(engine.metadata()))) {}

BoxDecoder::BoxDecoder(Decoding options)
    : state_(std::make_shared<State>(std::move(options), std::vector<std::string>())) {}

std::vector<Detection> BoxDecoder::run(std::span<const Tensor> outputs,
                                       const Placement& placement) const {
  const Decoding& options = state_->options;
  const vision::Candidates found =
      vision::find_candidates(outputs, placement, options, state_->most_classes);
  const std::vector<std::string>& labels =
      options.labels.empty() && found.class_count == std::ssize(vision::coco_labels())
          ? vision::coco_labels()
          : options.labels;
  if (found.class_count > 0) vision::check_label_count(labels, found.class_count);

  const auto x = [&](float in_input) {
    return static_cast<float>(std::clamp<double>((in_input - placement.left) / placement.scale_x, 0,
                                                 placement.picture_width));
  };
  const auto y = [&](float in_input) {
    return static_cast<float>(std::clamp<double>((in_input - placement.top) / placement.scale_y, 0,
                                                 placement.picture_height));
  };
  std::vector<Detection> detections;
  for (const int64_t i : survivors(found, options)) {
    const image::Box& box = found.boxes[i];
    const image::Box inside{x(box.left), y(box.top), x(box.right), y(box.bottom)};
    // One that lies wholly in a letterbox's bars shows nothing.
    if (inside.right <= inside.left || inside.bottom <= inside.top) continue;
    detections.push_back({found.classes[i],
                          vision::label_of(labels, found.classes[i]),
                          found.scores[i],
                          {inside.left, inside.top, inside.right, inside.bottom}});
  }
  return detections;
}

}  // namespace ferrule
