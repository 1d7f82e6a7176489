// Concat and Split.
#include "ops/tensor/arguments.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

class Concat final : public Operator {
 public:
  explicit Concat(const Node& node)
      : axis_(node.opset < 4 ? node.attributes.integer("axis", 1)
                             : node.attributes.integer("axis")) {
    require(!node.inputs().empty(), "it needs at least one input");
  }

  void infer(Inference& rule) const override {
    rule.set_type(0, rule.common_type());
    std::optional<Dims> joined;
    size_t axis = 0;
    Dim length = 0;
    for (size_t input = 0; input < rule.input_count(); ++input) {
      if (!rule.is_ranked(input)) {
        length = {};
        continue;
      }
      Dims shape = rule.shape(input);
      if (!joined) joined = Dims(shape.size());
      require(shape.size() == joined->size(), "input {} has rank {}, but those before it have {}",
              input, shape.size(), joined->size());
      axis = normalize_axis(axis_, shape.size());
      length = length + std::exchange(shape[axis], {});
      require(!differs(shape, *joined), "input {} is {}, but must be {} like those before it",
              input, rule.shape(input), *joined);
      for (size_t i = 0; i < shape.size(); ++i) (*joined)[i] = unify((*joined)[i], shape[i], "");
    }
    if (!joined) return;
    (*joined)[axis] = length;
    rule.set_shape(0, std::move(*joined));
    if (rule.wants(0)) track(rule, axis);
  }

  void run(Call& call) const override {
    Tensor& y = call.output(0);
    const size_t axis = normalize_axis(axis_, y.rank());
    int64_t start = 0;
    for (size_t input = 0; input < call.input_count(); ++input) {
      const Tensor& x = call.input(input);
      copy_along(axis, x, 0, y, start, x.shape()[axis]);
      start += x.shape()[axis];
    }
  }

 private:
  static void track(Inference& rule, size_t axis) {
    const std::optional<Shape> shape = trackable_shape(rule.output(0));
    if (!shape || element_count(*shape) == 0) return;
    const int64_t outer = product(*shape, 0, axis);
    const int64_t inner = product(*shape, axis + 1, shape->size());
    Dims elements(element_count(*shape));
    bool any_known = false;
    int64_t start = 0;
    for (size_t input = 0; input < rule.input_count(); ++input) {
      if (!rule.shape(input)[axis].is_constant()) return;
      const int64_t run = rule.shape(input)[axis].value() * inner;
      if (const std::optional<Dims> part = rule.tracked_elements(input)) {
        any_known = true;
        for (int64_t i = 0; i < outer * run; ++i) {
          elements[i / run * (*shape)[axis] * inner + start + i % run] = (*part)[i];
        }
      }
      start += run;
    }
    if (any_known) rule.set_elements(0, std::move(elements));
  }

  int64_t axis_;
};

class Split final : public Operator {
 public:
  explicit Split(const Node& node)
      : lengths_(node, "split", 1, 13),
        axis_(node.attributes.integer("axis", 0)),
        count_(std::ssize(node.outputs())),
        allows_short_last_(node.opset >= 18) {
    require(count_ > 0, "it needs at least one output");
    require(node.attributes.integer("num_outputs", count_) == count_,
            "num_outputs must be its number of outputs, which is {}", count_);
  }

  void infer(Inference& rule) const override {
    for (int64_t i = 0; i < count_; ++i) rule.set_type(i, rule.type(0));
    Dims shape = rule.shape(0);
    const size_t axis = normalize_axis(axis_, shape.size());
    const Dim size = shape[axis];
    Dims lengths = lengths_.elements(rule).value_or(Dims(count_));
    if (lengths.empty()) {
      for (int64_t i = 0; i < count_; ++i) lengths.push_back(even_length(size, i));
    }
    require(std::ssize(lengths) == count_, "it has {} outputs, but is given {} lengths", count_,
            lengths.size());
    Dim total = 0;
    for (const Dim& length : lengths) {
      require(!length.is_constant() || length.value() >= 0, "cannot split a size of {} into {}",
              size, lengths);
      total = total + length;
    }
    require(!differs(total, size) && !(total.is_unknown() && ir::to_shape(lengths)),
            "the lengths {} do not add up to {}, the size of axis {}", lengths, size, axis);

    const std::optional<Shape> small = trackable_shape(rule.fact(0));
    const bool tracks = small && total.is_constant() && ir::to_shape(lengths);
    int64_t start = 0;
    for (int64_t i = 0; i < count_; ++i) {
      shape[axis] = lengths[i];
      rule.set_shape(i, shape);
      if (!tracks) continue;
      const Ints strides = strides_of(*small);
      track_strided(rule, i, start * strides[axis], strides);
      start += lengths[i].value();
    }
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const size_t axis = normalize_axis(axis_, x.rank());
    const std::span<const int64_t> lengths = lengths_.read(call);
    int64_t start = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t length = lengths.empty() ? even_length(x.shape()[axis], i).value() : lengths[i];
      if (call.wants(i)) copy_along(axis, x, start, call.output(i), 0, length);
      start += length;
    }
  }

 private:
  Dim even_length(const Dim& size, int64_t part) const {
    if (!allows_short_last_) return floor_div(size, Dim(count_));
    const Dim length = ceil_div(size, Dim(count_));
    return part + 1 < count_ ? length : size - length * (count_ - 1);
  }

  ListArgument lengths_;
  int64_t axis_;
  int64_t count_;
  bool allows_short_last_;
};

const Registration kConcatOperators{
    {"Concat", make<Concat>},
    {"Split", make<Split>},
};

}  // namespace
}  // namespace ferrule::ops
