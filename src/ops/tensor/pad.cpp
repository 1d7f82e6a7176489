// Pad and CenterCropPad.
#include "ops/tensor/pad.h"

#include <algorithm>

#include "base/convert.h"
#include "graph/constant.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

/// A run of positions on an axis that is copied into the padding.
struct BorderRun {
  int64_t start = 0;
  int64_t step = 0;
  int64_t length = INT64_MAX;
};

/// The longest run for the border from `position` on, which lies outside [0, size).
BorderRun border_run(PadMode mode, int64_t position, int64_t size) {
  if (mode == PadMode::Constant) return {};
  if (mode == PadMode::Edge || size == 1) return {.start = position < 0 ? 0 : size - 1};
  const int64_t period = mode == PadMode::Wrap ? size : 2 * size - 2;
  const int64_t phase = (position % period + period) % period;
  if (phase < size) return {phase, 1, size - phase};
  return {period - phase, -1, period - phase};
}

/// Copies `x` into `y`, moved by `before`, and fills the rest. `y` must not be empty.
void pad_into(const Tensor& x, const Ints& before, PadMode mode, const Tensor& value, Tensor& y) {
  const size_t rank = x.rank();
  Shape box = filled(rank, 0);
  Ints first = filled(rank, 0);
  const Ints from_strides = strides_of(x.shape());
  int64_t from_offset = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    first[axis] = std::max<int64_t>(before[axis], 0);
    const int64_t last = std::min(x.shape()[axis] + before[axis], y.shape()[axis]);
    if (last <= first[axis]) {
      require(mode == PadMode::Constant,
              "nothing is left of axis {} of {}, so only the constant mode can pad it", axis,
              x.shape());
      fill_with(value, 0, y);
      return;
    }
    box[axis] = last - first[axis];
    from_offset += (first[axis] - before[axis]) * from_strides[axis];
  }
  const Ints strides = strides_of(y.shape());
  copy_strided(x, from_offset, from_strides, y, offset_of(first, strides), strides, box);

  // Extend the filled region to the full size one axis at a time, innermost first.
  const Ints repeat = filled(rank, 0);
  for (size_t axis = rank; axis-- > 0;) {
    const int64_t size = box[axis];
    const int64_t corner = offset_of(first, strides);
    const auto fill_border = [&](int64_t position, int64_t end) {
      for (; position < end; position += box[axis]) {
        const BorderRun run = border_run(mode, position, size);
        box[axis] = std::min(run.length, end - position);
        const int64_t target = corner + position * strides[axis];
        if (mode == PadMode::Constant) {
          copy_strided(value, 0, repeat, y, target, strides, box);
        } else {
          Ints steps = strides;
          steps[axis] *= run.step;
          copy_strided(y, corner + run.start * strides[axis], steps, y, target, strides, box);
        }
      }
    };
    fill_border(-first[axis], 0);
    fill_border(size, y.shape()[axis] - first[axis]);
    first[axis] = 0;
    box[axis] = y.shape()[axis];
  }
}

class Pad final : public Operator {
 public:
  explicit Pad(const Node& node)
      : amounts_(node, node.opset < 2 ? "paddings" : "pads", 1, 11),
        axes_(node, "axes", 3, 18),
        mode_(static_cast<PadMode>(
            node.attributes.choice("mode", {"constant", "reflect", "edge", "wrap"}))),
        old_value_(node.opset < 11 ? node.attributes.real("value", 0) : 0),
        has_old_value_(node.opset < 11 && node.attributes.has("value")) {
    amounts_.expect();
  }

  /// Resolves everything except the fill value.
  ResolvedPad resolve(Inference& rule) const {
    const size_t rank = rule.rank(0);
    const std::optional<Ints> given = axes_.given() ? axes_.integers(rule) : first_axes(rank);
    if (!given) return {mode_, Dims(rank), Dims(rank)};
    const Ints axes = distinct_axes(*given, rank);
    const Dims amounts = amounts_.elements(rule).value_or(Dims(2 * axes.size()));
    require(amounts.size() == 2 * axes.size(), "it needs {} pads, two for each axis, but has {}",
            2 * axes.size(), amounts.size());
    ResolvedPad pad{mode_, Dims(rank, 0), Dims(rank, 0)};
    for (size_t i = 0; i < axes.size(); ++i) {
      pad.before[axes[i]] = amounts[i];
      pad.after[axes[i]] = amounts[axes.size() + i];
    }
    return pad;
  }

  std::optional<Tensor> known_value(const Inference& rule) const {
    const DataType type = rule.type(0);
    if (type == DataType::Undefined) return std::nullopt;
    if (has_old_value_) return converted(scalar_tensor(old_value_), type);
    if (!rule.has(2)) return zero_scalar(type);
    const ir::ConstantPtr& value = rule.fact(2).constant;
    if (!value) return std::nullopt;
    return value->size() == 0 ? zero_scalar(type) : value->tensor();
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    if (mode_ == PadMode::Constant && rule.has(2)) {
      const DataType type = rule.type(2);
      require(type == rule.type(0) || type == DataType::Undefined ||
                  rule.type(0) == DataType::Undefined,
              "constant_value is {}, but the data is {}", type, rule.type(0));
      // Some exporters write an empty tensor for a value that they omit.
      if (rule.is_ranked(2) && !ir::product(rule.shape(2)).is(0)) {
        require_element_count(rule, 2, 1, "constant_value");
      }
    }
    Dims shape = rule.shape(0);
    const ResolvedPad pad = resolve(rule);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = shape[axis] + pad.before[axis] + pad.after[axis];
    }
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const std::span<const int64_t> amounts = amounts_.read(call);
    const std::span<const int64_t> axes = axes_.read(call);
    Ints before = filled(x.rank(), 0);
    for (size_t i = 0; i < amounts.size() / 2; ++i) {
      before[axes.empty() ? i : normalize_axis(axes[i], x.rank())] = amounts[i];
    }
    Tensor value = call.has(2) && call.input(2).size() > 0 ? call.input(2) : zero_scalar(x.type());
    if (has_old_value_) {
      value = Tensor::view(x.type(), {}, call.scratch<double>(2));
      convert(&old_value_, DataType::Float32, value.raw_data(), x.type(), 1);
    }
    pad_into(x, before, mode_, value, call.output(0));
  }

 private:
  ListArgument amounts_;
  ListArgument axes_;
  PadMode mode_;
  float old_value_;  ///< Before opset 11 the value is an attribute.
  bool has_old_value_;
};

class CenterCropPad final : public Operator {
 public:
  explicit CenterCropPad(const Node& node) : axes_(node.attributes.integers("axes")) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    Dims shape = rule.shape(0);
    const Ints axes = axes_.empty() ? first_axes(shape.size()) : distinct_axes(axes_, shape.size());
    const Dims sizes = rule.elements(1).value_or(Dims(axes.size()));
    require(sizes.size() == axes.size(), "it is given {} sizes for {} axes", sizes.size(),
            axes.size());
    for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    Tensor& y = call.output(0);
    Ints before;
    // Rounding toward zero puts the odd cell at the end, whether it is cropped or added.
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      before.push_back((y.shape()[axis] - x.shape()[axis]) / 2);
    }
    pad_into(x, before, PadMode::Constant, zero_scalar(x.type()), y);
  }

 private:
  std::vector<int64_t> axes_;
};

const Registration kPadOperators{
    {"Pad", make<Pad>},
    {"CenterCropPad", make<CenterCropPad>},
};

}  // namespace

ResolvedPad resolve_pad(Inference& rule) {
  const Pad pad(rule.node());
  ResolvedPad resolved = pad.resolve(rule);
  resolved.value = pad.known_value(rule);
  return resolved;
}

}  // namespace ferrule::ops
