// com.microsoft's CropAndResize, which tf2onnx writes for TensorFlow's operator of that name.
#include <algorithm>
#include <cmath>

#include "ops/math/types.h"
#include "ops/nn/checks.h"
#include "ops/tensor/arguments.h"

namespace ferrule::ops {
namespace {

/// Where one row or column of a crop lies in the image.
struct Place {
  bool is_inside;
  int64_t low;
  int64_t high;  ///< The same as `low` on a pixel's centre, so that no neighbour is read.
  float fraction;
};

float blend(float low, float high, const Place& place) {
  return place.low == place.high ? low : low + (high - low) * place.fraction;
}

/// Boxes are (y1, x1, y2, x2), where 0 and 1 are the centres of the first and last pixels.
class CropAndResize final : public Operator {
 public:
  explicit CropAndResize(const Node& node)
      : is_nearest_(node.attributes.choice("mode", {"bilinear", "nearest"}) == 1),
        outside_(node.attributes.real("extrapolation_value", 0)) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, require_family(rule.common_type(0, 2), kFloats));
    require_integer_type(rule, 2, "batch_indices");
    require_integer_type(rule, 3, "crop_size");
    require_element_count(rule, 3, 2, "crop_size");
    expect_shape(rule.shape(1), "rois", {{}, 4});
    const Dim boxes =
        unify(rule.shape(1)[0], rule.shape(2, 1)[0], "the numbers of rois and batch_indices");
    const Dims size = rule.elements(3).value_or(Dims(2));
    for (const Dim& side : size) {
      require(!side.is_constant() || side.value() > 0, "crop_size must be positive, but is {}",
              size);
    }
    rule.set_shape(0, {boxes, rule.shape(0, 4)[1], size[0], size[1]});
  }

  void run(Call& call) const override {
    const Shape& in = call.input(0).shape();
    const Shape& out = call.output(0).shape();
    const auto* x = call.read<float>(0);
    const auto* boxes = call.read<float>(1);
    const auto* images = call.read<int64_t>(2);
    auto* y = call.write<float>(0);
    const std::span rows(call.scratch<Place>(out[2]), static_cast<size_t>(out[2]));
    const std::span columns(call.scratch<Place>(out[3]), static_cast<size_t>(out[3]));
    for (int64_t box = 0; box < out[0]; ++box, boxes += 4) {
      require(images[box] >= 0 && images[box] < in[0],
              "the batch index {} is out of range for {} images", images[box], in[0]);
      place(boxes[0], boxes[2], in[2], rows);
      place(boxes[1], boxes[3], in[3], columns);
      for (int64_t channel = 0; channel < in[1]; ++channel) {
        const float* plane = x + (images[box] * in[1] + channel) * in[2] * in[3];
        for (const Place& row : rows) {
          const float* top = plane + row.low * in[3];
          const float* bottom = plane + row.high * in[3];
          for (const Place& column : columns) {
            *y++ = row.is_inside && column.is_inside
                       ? blend(blend(top[column.low], top[column.high], column),
                               blend(bottom[column.low], bottom[column.high], column), row)
                       : outside_;
          }
        }
      }
    }
  }

 private:
  void place(float start, float end, int64_t size, std::span<Place> places) const {
    const auto last = static_cast<float>(size - 1);
    const auto gaps = static_cast<float>(places.size() - 1);
    for (size_t i = 0; i < places.size(); ++i) {
      float at = start * last;
      if (places.size() == 1) {
        at = (start + end) / 2 * last;
      } else if (i + 1 == places.size()) {
        at = end * last;  // Exactly, or rounding could push the image's own edge outside.
      } else if (i > 0) {
        at += static_cast<float>(i) * ((end - start) * last / gaps);
      }
      places[i] = {};
      if (std::isnan(at) || at < 0 || at > last) continue;
      if (is_nearest_) at = std::round(at);
      const auto pixel = [&](float whole) {
        return std::min(static_cast<int64_t>(whole), size - 1);
      };
      places[i] = {true, pixel(std::floor(at)), pixel(std::ceil(at)), at - std::floor(at)};
    }
  }

  bool is_nearest_;
  float outside_;
};

const Registration kCropAndResizeOperators{
    {"CropAndResize", make<CropAndResize>, kNoTraits, kMicrosoftDomain},
};

}  // namespace
}  // namespace ferrule::ops
