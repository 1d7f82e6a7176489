#include "ops/tensor/slice.h"

#include <algorithm>

#include "ops/tensor/arguments.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

/// No axis is this long (see element_count), so a bound beyond it means "to the end".
constexpr int64_t kBeyondAnyAxis = int64_t{1} << 57;

/// A bound counted from the start of the axis. It may still lie outside it.
Dim slice_position(const Dim& bound, const Dim& size) {
  if (bound.is_constant() && bound.value() >= kBeyondAnyAxis) return size;
  if (bound.is_constant() && bound.value() <= -kBeyondAnyAxis) return -1;
  if (bound.is_nonnegative()) return bound;
  return (Dim(-1) - bound).is_nonnegative() ? bound + size : Dim();
}

/// Allocates nothing for constants, so it serves the kernel too.
AxisSlice slice_axis(const Dim& size, const Dim& start, const Dim& end, const Dim& step) {
  require(!step.is(0), "a step must not be zero");
  if (!step.is_constant()) return {.step = step};
  const Dim stride = std::clamp(step.value(), -kBeyondAnyAxis, kBeyondAnyAxis);
  AxisSlice slice{max(slice_position(start, size), Dim(0)), stride};
  const Dim stop = slice_position(end, size);
  Dim distance;
  if (stride.is_nonnegative()) {
    distance = min(stop, size) - slice.start;
  } else {
    slice.start = start.is(-1) ? size - 1 : min(slice.start, size - 1);
    distance = slice.start - max(stop, Dim(-1));
  }
  // A size such as n-1 is not negative, though its formula does not show it.
  if (!same(distance, size)) distance = max(distance, Dim(0));
  slice.count = ceil_div(distance, Dim(std::abs(stride.value())));
  if (slice.count.is(0) || slice.count.is(1)) slice.step = 1;
  return slice;
}

class Slice final : public Operator {
 public:
  explicit Slice(const Node& node)
      : starts_(node, "starts", 1, 10),
        ends_(node, "ends", 2, 10),
        axes_(node, "axes", 3, 10),
        steps_(node, "steps", 4, 10) {
    starts_.expect();
    ends_.expect();
  }

  std::optional<std::vector<AxisSlice>> resolve(Inference& rule) const {
    const Dims& shape = rule.shape(0);
    std::optional<Ints> axes = axes_.integers(rule);
    const std::optional<Dims> starts = starts_.elements(rule);
    if (!axes_.given()) axes = starts ? std::optional(first_axes(starts->size())) : std::nullopt;
    if (!axes) return std::nullopt;
    axes = distinct_axes(*axes, shape.size());
    const size_t count = axes->size();
    const Dims first = starts.value_or(Dims(count));
    const Dims last = ends_.elements(rule).value_or(Dims(count));
    const Dims steps =
        steps_.given() ? steps_.elements(rule).value_or(Dims(count)) : Dims(count, 1);
    require(
        first.size() == count && last.size() == count && steps.size() == count,
        "starts, ends, axes and steps must be equally long, but have {}, {}, {} and {} elements",
        first.size(), last.size(), count, steps.size());
    std::vector<AxisSlice> slices;
    slices.reserve(shape.size());
    for (const Dim& size : shape) slices.push_back({0, 1, size});
    for (size_t i = 0; i < count; ++i) {
      slices[(*axes)[i]] = slice_axis(shape[(*axes)[i]], first[i], last[i], steps[i]);
    }
    return slices;
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    Dims shape(rule.rank(0));
    const std::optional<std::vector<AxisSlice>> slices = resolve(rule);
    for (size_t axis = 0; slices && axis < shape.size(); ++axis)
      shape[axis] = (*slices)[axis].count;
    rule.set_shape(0, std::move(shape));

    const std::optional<Shape> small = trackable_shape(rule.fact(0));
    if (!slices || !small) return;
    Ints strides = strides_of(*small);
    int64_t offset = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      const AxisSlice& slice = (*slices)[axis];
      if (!slice.count.is_constant() || !slice.start.is_constant()) return;
      if (!slice.count.is(0)) offset += slice.start.value() * strides[axis];
      strides[axis] *= slice.step.value();
    }
    track_strided(rule, 0, offset, strides);
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    Tensor& y = call.output(0);
    const std::span<const int64_t> starts = starts_.read(call);
    const std::span<const int64_t> ends = ends_.read(call);
    const std::span<const int64_t> axes = axes_.read(call);
    const std::span<const int64_t> steps = steps_.read(call);
    Ints strides = strides_of(x.shape());
    int64_t offset = 0;
    for (size_t i = 0; i < starts.size(); ++i) {
      const size_t axis = axes.empty() ? i : normalize_axis(axes[i], x.rank());
      const AxisSlice slice =
          slice_axis(x.shape()[axis], starts[i], ends[i], steps.empty() ? 1 : steps[i]);
      offset += slice.start.value() * strides[axis];
      strides[axis] *= slice.step.value();
    }
    copy_strided(x, offset, strides, y, 0, strides_of(y.shape()), y.shape());
  }

 private:
  ListArgument starts_;
  ListArgument ends_;
  ListArgument axes_;
  ListArgument steps_;
};

const Registration kSliceOperators{{"Slice", make<Slice>}};

}  // namespace

std::optional<std::vector<AxisSlice>> resolve_slice(Inference& rule) {
  return Slice(rule.node()).resolve(rule);
}

}  // namespace ferrule::ops
