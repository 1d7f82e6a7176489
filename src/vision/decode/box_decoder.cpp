#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/check.h"
#include "base/notices.h"
#include "vision/decode/candidates.h"
#include "vision/decode/labels.h"

namespace ferrule {

struct BoxDecoder::State {
  State(Decoding given, vision::ExportFacts models_facts)
      : options(std::move(given)), facts(std::move(models_facts)) {
    vision::check(options);
    require(!options.decoder.empty(),
            "say how to read the model's boxes: give a preset such as yolox, or a decoder");
    if (options.labels.empty()) options.labels = facts.labels;
  }

  Decoding options;
  vision::ExportFacts facts;
  mutable std::atomic<bool> has_told_of_coco = false;
  mutable std::atomic<bool> has_run = false;
};

namespace {

/// Greedy non-maximum suppression (NMS). Returns the surviving candidates, best first.
std::vector<int64_t> survivors(const vision::Candidates& found, const Decoding& options) {
  std::vector<int64_t> order(found.boxes.size());
  std::iota(order.begin(), order.end(), 0);
  const auto group_of = [&](int64_t i) { return options.across_classes ? 0 : found.classes[i]; };
  std::ranges::stable_sort(order, {}, group_of);
  std::vector<int64_t> kept;
  for (auto first = order.begin(); first != order.end();) {
    const auto last = std::ranges::upper_bound(first, order.end(), group_of(*first), {}, group_of);
    const auto suppress = [&](const auto& boxes) {
      return image::suppress_overlaps(boxes.data(), found.scores.data(), {first, last}, options.iou,
                                      options.max_detections);
    };
    // Suppress by the rotated boxes: the axis-aligned bounds of two neighbours may overlap although
    // the boxes do not.
    std::ranges::copy(found.rotated.empty() ? suppress(found.boxes) : suppress(found.rotated),
                      std::back_inserter(kept));
    first = last;
  }
  std::ranges::stable_sort(kept, std::greater(), [&](int64_t i) { return found.scores[i]; });
  kept.resize(std::min<size_t>(kept.size(), options.max_detections));
  return kept;
}

}  // namespace

BoxDecoder::BoxDecoder(const Engine& engine, Decoding options) {
  vision::ExportFacts facts(engine, options.decoder);
  state_ = std::make_shared<State>(std::move(options), std::move(facts));
}

BoxDecoder::BoxDecoder(Decoding options)
    : state_(std::make_shared<State>(std::move(options), vision::ExportFacts())) {}

std::vector<Detection> BoxDecoder::run(std::span<const Tensor> outputs,
                                       const Placement& placement) const {
  return run(outputs, placement, {});
}

std::vector<Detection> BoxDecoder::run(
    std::span<const Tensor> outputs, const Placement& placement,
    const std::function<void(const std::string&)>& notice) const {
  const Decoding& options = state_->options;
  const vision::Candidates found =
      vision::find_candidates(outputs, placement, options, state_->facts);
  // Given pixel values in the wrong range, a YOLOX gives well-formed outputs with no detections.
  if (found.is_yolox && options.preset != "yolox" && !state_->has_run.exchange(true) &&
      found.boxes.empty()) {
    notify({.notice = notice},
           "nothing is found in the first picture. The outputs are a YOLOX's, which "
           "usually takes BGR from 0 to 255: unless the preprocessing is set to the "
           "model's own, give the preset \"yolox\" too");
  }
  const bool is_coco = options.preset.starts_with("yolo") && options.labels.empty() &&
                       found.class_count == std::ssize(vision::coco_labels());
  if (is_coco && !state_->has_told_of_coco.exchange(true)) {
    notify({.notice = notice},
           "the model has 80 classes and no names for them, so COCO's are assumed. If it "
           "was trained on others, give its labels");
  }
  const std::vector<std::string>& labels = is_coco ? vision::coco_labels() : options.labels;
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
    // Drop a box that lies entirely in the letterbox padding.
    if (inside.right <= inside.left || inside.bottom <= inside.top) continue;
    detections.push_back({found.classes[i],
                          vision::label_of(labels, found.classes[i]),
                          found.scores[i],
                          {inside.left, inside.top, inside.right, inside.bottom}});
  }
  return detections;
}

}  // namespace ferrule
