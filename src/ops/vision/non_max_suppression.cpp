#include <algorithm>
#include <array>
#include <cmath>

#include "base/convert.h"
#include "ops/fused/positions.h"
#include "ops/nn/checks.h"
#include "ops/vision/box.h"

namespace ferrule::ops {
namespace {

constexpr size_t kFirstLimit = 2;

/// `inputs` are null where they are left out.
SuppressionLimits limits_from(const std::array<const Tensor*, 3>& inputs) {
  const auto is_given = [&](size_t i) { return inputs[i] != nullptr && inputs[i]->size() > 0; };
  return {is_given(0) ? std::max<int64_t>(element_as<int64_t>(*inputs[0]), 0) : 0,
          is_given(1) ? element_as<float>(*inputs[1]) : 0,
          is_given(2) ? std::optional(element_as<float>(*inputs[2])) : std::nullopt};
}

void check_overlap(float most) {
  require(most >= 0 && most <= 1, "iou_threshold must be from 0 to 1, not {}", most);
}

class NonMaxSuppression final : public Operator {
 public:
  explicit NonMaxSuppression(const Node& node)
      : is_centred_(node.attributes.flag("center_point_box")),
        gives_positions_(node.domain == kFusedDomain) {}

  void infer(Inference& rule) const override {
    if (gives_positions_) {
      infer_positions(rule, Dim());
    } else {
      rule.set_fact(0, Fact::tensor(DataType::Int64, Dims{Dim(), 3}));
    }
    const Dims& scores = rule.shape(1, 3);
    expect_shape(rule.shape(0), "the boxes", {scores[0], scores[2], 4});
    if (const auto limits = gives_positions_ ? suppression_limits(rule) : std::nullopt) {
      if (scores[2].is_constant()) {
        infer_positions(rule,
                        scores[0] * scores[1] * std::min(limits->most_boxes, scores[2].value()));
      }
    }
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(1).shape();
    const int64_t count = shape[2];
    const auto given = [&](size_t i) {
      return call.has(kFirstLimit + i) ? &call.input(kFirstLimit + i) : nullptr;
    };
    const auto [most_boxes, most_overlap, least_score] =
        limits_from({given(0), given(1), given(2)});
    const int64_t most = std::min(most_boxes, count);
    check_overlap(most_overlap);

    const image::Box* all_boxes = read_boxes(call);
    const auto* all_scores = call.read<float>(1);
    const int64_t lists = most == 0 ? 0 : shape[0] * shape[1];
    auto* candidates = call.scratch<int64_t>(lists == 0 ? 0 : count);
    std::vector<int64_t> selected;
    for (int64_t list = 0; list < lists; ++list) {
      const float* scores = all_scores + list * count;
      size_t size = 0;
      for (int64_t i = 0; i < count; ++i) {
        if (least_score ? scores[i] > *least_score : !std::isnan(scores[i])) candidates[size++] = i;
      }
      for (const int64_t kept :
           image::suppress_overlaps(all_boxes + list / shape[1] * count, scores, {candidates, size},
                                    most_overlap, most)) {
        selected.push_back(list * count + kept);
      }
    }
    if (gives_positions_) return write_positions(call, selected);
    auto* y = call.allocate(0, DataType::Int64, {std::ssize(selected), 3}).data<int64_t>();
    for (const int64_t position : selected) {
      *y++ = position / count / shape[1];
      *y++ = position / count % shape[1];
      *y++ = position % count;
    }
  }

 private:
  const image::Box* read_boxes(Call& call) const {
    const int64_t count = call.input(0).size() / 4;
    const auto* at = call.read<float>(0);
    auto* boxes = call.scratch<image::Box>(count);
    for (int64_t i = 0; i < count; ++i, at += 4) {
      boxes[i] = is_centred_ ? image::Box::around(at[0], at[1], at[2], at[3])
                             : image::Box::between(at[1], at[0], at[3], at[2]);
    }
    return boxes;
  }

  bool is_centred_;
  bool gives_positions_;
};

const Registration kSuppressionOperators{
    {"NonMaxSuppression", make<NonMaxSuppression>},
    {"NonMaxSuppression", make<NonMaxSuppression>, kNoTraits, kFusedDomain},
};

}  // namespace

std::optional<SuppressionLimits> suppression_limits(Inference& rule) {
  std::array<const Tensor*, 3> inputs{};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!rule.has(kFirstLimit + i)) continue;
    inputs[i] = rule.constant(kFirstLimit + i);
    if (inputs[i] == nullptr) return std::nullopt;
  }
  const SuppressionLimits limits = limits_from(inputs);
  check_overlap(limits.most_overlap);
  return limits;
}

}  // namespace ferrule::ops
