// Resize and Upsample: their attributes and sizes. The arithmetic is in resample.cpp.
#include <algorithm>
#include <array>
#include <cmath>
#include <new>

#include "base/convert.h"
#include "ops/operator.h"
#include "ops/tensor/arguments.h"
#include "ops/vision/resample.h"

namespace ferrule::ops {
namespace {

/// Sizes beyond this are refused before they are cast to integers.
constexpr double kLargestResized = 0x1p56;

Resampling read_resampling(const ir::Attributes& attributes, bool is_old) {
  Resampling how;
  how.filter = attributes.text("mode", "") == "bilinear"
                   ? Resampling::Filter::Linear
                   : static_cast<Resampling::Filter>(
                         attributes.choice("mode", {"nearest", "linear", "cubic"}));
  if (is_old) return how;
  how.mapping = static_cast<Resampling::Mapping>(attributes.choice(
      "coordinate_transformation_mode",
      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
       "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  how.rounding = static_cast<Resampling::Rounding>(attributes.choice(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  how.antialias = attributes.flag("antialias");
  how.exclude_outside = attributes.flag("exclude_outside");
  how.cubic_coefficient = attributes.real("cubic_coeff_a", how.cubic_coefficient);
  how.extrapolation = attributes.real("extrapolation_value", 0);
  return how;
}

Dim scaled_size(const Dim& size, float scale) {
  require(scale > 0 && scale < kLargestResized, "the scale {} is not a usable positive number",
          scale);
  if (scale == std::floor(scale)) return size * static_cast<int64_t>(scale);
  if (int exponent = 0; std::frexp(scale, &exponent) == 0.5F && exponent > -32) {
    return floor_div(size, Dim(int64_t{2} << -exponent));
  }
  if (!size.is_constant()) return {};
  // In float32, as the scale was rounded: 10 * 0.7F is meant to be 7.
  const float scaled = static_cast<float>(size.value()) * scale;
  require(scaled < kLargestResized, "a size of {} times {} is too large", size, scale);
  return static_cast<int64_t>(scaled);
}

class Resize final : public Operator {
 public:
  Resize(const Node& node, bool is_upsample)
      : scales_input_(is_upsample || node.opset < 11 ? 1 : 2),
        how_(read_resampling(node.attributes, scales_input_ == 1)),
        policy_(static_cast<Policy>(node.attributes.choice(
            "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}))),
        axes_(node.attributes.integers("axes")) {
    if (is_upsample && node.attributes.has("height_scale")) {
      fixed_scales_ = {1, 1, node.attributes.real("height_scale"),
                       node.attributes.real("width_scale")};
    } else if (is_upsample && node.opset < 9) {
      fixed_scales_ = node.attributes.reals("scales");
    }
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    const Dims& input = rule.shape(0);
    const Ints axes = resized_axes(input.size());
    Dims shape = input;
    for (const int64_t axis : axes) shape[axis] = {};
    rule.set_shape(0, shape);

    // An empty tensor stands for an omitted input.
    const auto count_of = [&](size_t i) { return rule.has(i) ? ir::product(rule.shape(i)) : 0; };
    const Dim scales = fixed_scales_.empty() ? count_of(scales_input_) : std::ssize(fixed_scales_);
    const Dim sizes = count_of(kSizes);
    if (!scales.is(0) && !sizes.is(0) && !(scales.is_constant() && sizes.is_constant())) return;
    require(scales.is(0) != sizes.is(0), "it needs either scales or sizes, and not both");
    require(!differs(scales + sizes, std::ssize(axes)), "it has {} {} for {} axes", scales + sizes,
            sizes.is(0) ? "scales" : "sizes", axes.size());
    if (sizes.is(0)) {
      apply_scales(rule, axes, shape);
    } else {
      apply_sizes(rule, axes, shape);
    }
    for (const int64_t axis : axes) {
      require(!input[axis].is(0) || !differs(shape[axis], 0),
              "axis {} is empty, so it cannot be resized to {}", axis, shape[axis]);
    }
    rule.set_shape(0, shape);
    if (crops() && !count_of(kRegion).is(0)) {
      unify(count_of(kRegion), 2 * std::ssize(axes),
            "the size of roi and twice the number of axes");
    }
  }

  void run(Call& call) const override {
    const Shape& input = call.input(0).shape();
    const Ints axes = resized_axes(input.size());
    const auto is_given = [&](size_t i) { return call.has(i) && call.input(i).size() > 0; };
    auto* all = call.scratch<ResizedAxis>(std::ssize(input));
    describe(input, call.output(0).shape(), is_given(kSizes) ? call.read<int64_t>(kSizes) : nullptr,
             is_given(scales_input_) ? call.read<float>(scales_input_) : nullptr, all);
    if (crops() && is_given(kRegion)) {
      const auto* region = call.read<double>(kRegion);
      for (size_t i = 0; i < axes.size(); ++i) {
        all[axes[i]].start = region[i];
        all[axes[i]].end = region[axes.size() + i];
      }
    }
    resample(call, how_, {all, input.size()});
  }

  std::optional<std::vector<ResizePass>> passes(Inference& rule) const {
    std::array<Tensor, 2> given;
    for (const bool is_sizes : {false, true}) {
      const size_t input = is_sizes ? kSizes : scales_input_;
      if (!rule.has(input) || ir::product(rule.shape(input)).is(0)) continue;
      const Tensor* content = rule.constant(input);
      if (content == nullptr) return std::nullopt;
      given.at(is_sizes ? 1 : 0) =
          converted(*content, is_sizes ? DataType::Int64 : DataType::Float32);
    }
    if (crops()) return std::nullopt;
    std::vector<ResizedAxis> all(rule.rank(0));
    describe(rule.fact(0).sizes(), rule.output(0).sizes(),
             static_cast<const int64_t*>(given[1].raw_data()),
             static_cast<const float*>(given[0].raw_data()), all.data());
    return resize_passes(how_, all);
  }

 private:
  enum class Policy : uint8_t { Stretch, NotLarger, NotSmaller };
  static constexpr size_t kRegion = 1;
  static constexpr size_t kSizes = 3;

  bool crops() const { return how_.mapping == Resampling::Mapping::CropAndResize; }

  /// Fills in an entry for every axis. `sizes` and `scales` are null where they are not inputs.
  void describe(const Shape& input, const Shape& output, const int64_t* sizes, const float* scales,
                ResizedAxis* all) const {
    for (size_t i = 0; i < input.size(); ++i) new (all + i) ResizedAxis{input[i], output[i]};
    const Ints axes = resized_axes(input.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      ResizedAxis& axis = all[axes[i]];
      if (sizes == nullptr) {
        axis.numerator = fixed_scales_.empty() ? scales[i] : fixed_scales_[i];
        axis.has_float_scale = true;
        continue;
      }
      const size_t by = policy_ == Policy::Stretch
                            ? i
                            : deciding_entry(input, axes, std::span(sizes, axes.size()));
      axis.numerator = static_cast<double>(sizes[by]);
      axis.denominator = static_cast<double>(input[axes[by]]);
    }
  }

  /// The axes that the entries of scales, sizes and roi stand for.
  Ints resized_axes(size_t rank) const {
    return axes_.empty() ? first_axes(rank) : distinct_axes(axes_, rank);
  }

  /// The entry of `sizes` whose scale all axes take, to keep the aspect ratio.
  size_t deciding_entry(const Shape& input, const Ints& axes, const Ints& sizes) const {
    const auto scale = [&](size_t i) {
      require(input[axes[i]] > 0, "an empty input has no aspect ratio to keep");
      return static_cast<double>(sizes[i]) / static_cast<double>(input[axes[i]]);
    };
    size_t best = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (policy_ == Policy::NotLarger ? scale(i) < scale(best) : scale(i) > scale(best)) best = i;
    }
    return best;
  }

  void apply_scales(Inference& rule, const Ints& axes, Dims& shape) const {
    const Tensor* scales = fixed_scales_.empty() ? rule.constant(scales_input_) : nullptr;
    if (fixed_scales_.empty() && scales == nullptr) return;
    for (size_t i = 0; i < axes.size(); ++i) {
      const float scale = scales == nullptr ? fixed_scales_[i]
                                            : element_as<float>(*scales, static_cast<int64_t>(i));
      shape[axes[i]] = scaled_size(rule.shape(0)[axes[i]], scale);
    }
  }

  void apply_sizes(Inference& rule, const Ints& axes, Dims& shape) const {
    const std::optional<Dims> sizes = rule.elements(kSizes);
    if (!sizes) return;
    if (policy_ == Policy::Stretch) {
      for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = (*sizes)[i];
      return;
    }
    const std::optional<Shape> input = ir::to_shape(rule.shape(0));
    const std::optional<Shape> wanted = ir::to_shape(*sizes);
    if (!input || !wanted) return;
    const size_t by = deciding_entry(*input, axes, *wanted);
    const Dim from = (*input)[axes[by]];
    for (const int64_t axis : axes) {
      shape[axis] = floor_div((*sizes)[by] * (*input)[axis] * 2 + from, from * 2);
    }
  }

  size_t scales_input_;
  Resampling how_;
  Policy policy_;
  std::vector<int64_t> axes_;
  std::vector<float> fixed_scales_;  ///< Upsample's scales were attributes before opset 9.
};

const Registration kResizeOperators{
    {"Resize", make<Resize, false>},
    {"Upsample", make<Resize, true>},
};

}  // namespace

std::optional<std::vector<ResizePass>> resize_passes(const Operator& op, Inference& rule) {
  return dynamic_cast<const Resize&>(op).passes(rule);
}

}  // namespace ferrule::ops
