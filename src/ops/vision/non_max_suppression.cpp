#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "image/box.h"
#include "ops/nn/checks.h"

namespace ferrule::ops {
namespace {

class NonMaxSuppression final : public Operator {
 public:
  explicit NonMaxSuppression(const Node& node)
      : is_centred_(node.attributes.flag("center_point_box")) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, DataType::Int64);
    rule.set_shape(0, {Dim(), 3});
    const Dims& scores = rule.shape(1, 3);
    expect_shape(rule.shape(0), "the boxes", {scores[0], scores[2], 4});
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(1).shape();
    const int64_t count = shape[2];
    const int64_t most = std::clamp<int64_t>(scalar<int64_t>(call, 2).value_or(0), 0, count);
    const float most_overlap = scalar<float>(call, 3).value_or(0);
    const std::optional<float> least_score = scalar<float>(call, 4);
    require(most_overlap >= 0 && most_overlap <= 1, "iou_threshold must be from 0 to 1, not {}",
            most_overlap);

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
        selected.insert(selected.end(), {list / shape[1], list % shape[1], kept});
      }
    }
    Tensor& y = call.allocate(0, DataType::Int64, {std::ssize(selected) / 3, 3});
    std::copy(selected.begin(), selected.end(), y.data<int64_t>());
  }

 private:
  template <class T>
  static std::optional<T> scalar(const Call& call, size_t input) {
    if (!call.has(input) || call.input(input).size() == 0) return std::nullopt;
    return element_as<T>(call.input(input));
  }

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
};

const Registration kSuppressionOperators{{"NonMaxSuppression", make<NonMaxSuppression>}};

}  // namespace
}  // namespace ferrule::ops
