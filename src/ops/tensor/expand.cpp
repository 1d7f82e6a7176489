// Expand and Tile.
#include "base/convert.h"
#include "ops/geometry.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

class Expand final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    const Dims& from = rule.shape(0);
    const std::optional<Dims> asked = rule.elements(1);
    if (!asked || !rule.wants(0)) return;
    rule.set_shape(0, broadcast(from, *asked));
    const std::optional<Shape> small = trackable_shape(rule.fact(0));
    const std::optional<Shape> to = trackable_shape(rule.output(0));
    if (small && to) track_strided(rule, 0, 0, broadcast_strides(*small, *to));
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    Tensor& y = call.output(0);
    copy_strided(x, 0, broadcast_strides(x.shape(), y.shape()), y, 0, strides_of(y.shape()),
                 y.shape());
  }
};

class Tile final : public Operator {
 public:
  explicit Tile(const Node& node) : along_one_axis_(node.opset < 6) {}

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.type(0));
    Dims shape = rule.shape(0);
    const Dims counts = repeats(rule, shape.size());
    require(counts.size() == shape.size(), "it is given {} repeats for {} axes", counts.size(),
            shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      require(!counts[axis].is_constant() || counts[axis].value() >= 0,
              "a repeat must not be negative, but is {}", counts[axis]);
      shape[axis] = shape[axis] * counts[axis];
    }
    rule.set_shape(0, std::move(shape));
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    Tensor& y = call.output(0);
    const TiledView view(x.shape(), y.shape());
    copy_strided(x, 0, view.strides, y, 0, strides_of(view.shape), view.shape);
  }

 private:
  Dims repeats(Inference& rule, size_t rank) const {
    if (!along_one_axis_) return rule.elements(1).value_or(Dims(rank));
    const Tensor* count = rule.constant(1);
    const Tensor* axis = rule.constant(2);
    if (count == nullptr || axis == nullptr) return Dims(rank);
    Dims counts(rank, 1);
    counts[normalize_axis(element_as<int64_t>(*axis), rank)] = element_as<int64_t>(*count);
    return counts;
  }

  bool along_one_axis_;  ///< Before opset 6, the inputs are one count and its axis.
};

const Registration kExpandOperators{
    {"Expand", make<Expand>},
    {"Tile", make<Tile>},
};

}  // namespace
}  // namespace ferrule::ops
