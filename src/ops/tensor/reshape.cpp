// Operators that read or change a shape and leave the elements alone.
#include <algorithm>
#include <functional>

#include "base/tensors.h"
#include "graph/constant.h"
#include "ops/tensor/arguments.h"

namespace ferrule::ops {
namespace {

class Identity final : public Operator {
 public:
  void infer(Inference& rule) const override { rule.set_fact(0, rule.fact(0)); }
  void run(Call& call) const override { call.set(0, call.value(0)); }
};

class ShapeOf final : public Operator {
 public:
  explicit ShapeOf(const Node& node)
      : start_(node.attributes.integer("start", 0)),
        end_(node.attributes.integer("end", INT64_MAX)) {}

  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(DataType::Int64, Dims(1)));
    const Dims& shape = rule.shape(0);
    const int64_t first = position(start_, std::ssize(shape));
    const int64_t last = std::max(first, position(end_, std::ssize(shape)));
    Dims sizes(shape.begin() + first, shape.begin() + last);
    if (const std::optional<Ints> known = ir::to_shape(sizes)) {
      // Unlike set_elements(), this holds for any rank.
      rule.set_fact(0, Fact::of(ir::make_constant(int64_tensor(*known))));
    } else {
      rule.set_shape(0, {last - first});
      rule.set_elements(0, std::move(sizes));
    }
  }

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    std::copy_n(shape.begin() + position(start_, std::ssize(shape)), call.output(0).size(),
                call.write<int64_t>(0));
  }

 private:
  static int64_t position(int64_t axis, int64_t rank) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  }

  int64_t start_;
  int64_t end_;
};

class SizeOf final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(DataType::Int64, Dims{}));
    rule.set_elements(0, {ir::product(rule.shape(0))});
  }
  void run(Call& call) const override { *call.write<int64_t>(0) = call.input(0).size(); }
};

/// Gives the elements of input 0 another shape.
class Reshaping : public Operator {
 public:
  void infer(Inference& rule) const final {
    rule.set_type(0, rule.type(0));
    std::optional<Dims> shape = new_shape(rule);
    if (!shape) return;
    rule.set_shape(0, std::move(*shape));
    if (auto elements = rule.tracked_elements(0)) rule.set_elements(0, std::move(*elements));
  }

  void run(Call& call) const final { call.set(0, call.input(0).reshaped(call.output(0).shape())); }

 private:
  /// Nothing if not even the rank is known.
  virtual std::optional<Dims> new_shape(Inference& rule) const = 0;
};

/// The products of two lists of sizes, after cancelling the symbolic sizes that both have.
/// Cancelling comes first because polynomials are hard to divide.
std::pair<Dim, Dim> cancelled_products(Dims a, Dims b) {
  for (Dim& size : b) {
    if (size.is_constant()) continue;
    const auto match =
        std::find_if(a.begin(), a.end(), [&](const Dim& x) { return same(x, size); });
    if (match != a.end()) *match = size = 1;
  }
  return {ir::product(a), ir::product(b)};
}

class Reshape final : public Reshaping {
 public:
  explicit Reshape(const Node& node)
      : shape_(node, "shape", 1, 5), allow_zero_(node.attributes.flag("allowzero")) {
    shape_.expect();
  }

 private:
  std::optional<Dims> new_shape(Inference& rule) const override {
    const std::optional<Dims> asked = shape_.elements(rule);
    if (!asked) return std::nullopt;
    const std::optional<Dims>& from = rule.fact(0).shape;
    Dims to(asked->size());
    std::optional<size_t> free_axis;
    for (size_t axis = 0; axis < to.size(); ++axis) {
      if ((*asked)[axis].is(-1)) {
        require(!free_axis, "the shape {} has more than one -1", *asked);
        free_axis = axis;
      } else {
        to[axis] = stated_size((*asked)[axis], axis, from);
      }
    }
    if (!from) return to;

    const auto open = std::find_if(to.begin(), to.end(), std::mem_fn(&Dim::is_unknown));
    if (free_axis) {
      to[*free_axis] = free_size(*from, *asked, to, *free_axis);
    } else if (open != to.end() && !(*asked)[open - to.begin()].is_unknown()) {
      // Solve for the unknown size. This is not done for a data-dependent size, which must be
      // checked at run time.
      *open = 1;
      const Dim rest = ir::product(to);
      *open = rest.is_constant() && !rest.is(0) ? floor_div(ir::product(*from), rest) : Dim();
    }
    require(!differs(ir::product(*from), ir::product(to)),
            "cannot reshape {} to {}: the numbers of elements differ", *from, *asked);
    return to;
  }

  /// The size that an element other than a constant -1 asks for.
  Dim stated_size(const Dim& asked, size_t axis, const std::optional<Dims>& from) const {
    if (asked.is(0) && !allow_zero_) {
      if (!from) return {};
      require(axis < from->size(), "the 0 at position {} copies a size that {} does not have", axis,
              *from);
      return (*from)[axis];
    }
    if (asked.is_constant()) {
      require(asked.value() >= 0, "the shape has the size {}, but only -1 may be negative", asked);
      return asked;
    }
    if (from && axis < from->size() && same(asked, (*from)[axis])) return asked;
    if (!asked.is_nonnegative()) return {};
    if (allow_zero_ || (asked - 1).is_nonnegative()) return asked;
    // A symbolic entry that turns out to be 0 copies the input's size. If the symbol is a factor of
    // the input's element count, that makes a difference only when two axes are empty at once.
    if (!from) return {};
    const auto [count, factor] = cancelled_products(*from, {asked});
    return axis >= from->size() || same(floor_div(count, factor) * factor, count) ? asked : Dim();
  }

  /// The size that -1 stands for. Copied sizes are left out of the division, so that the result is
  /// defined even when they are zero.
  Dim free_size(const Dims& from, const Dims& asked, Dims to, size_t free_axis) const {
    Dims left = from;
    to[free_axis] = 1;
    for (size_t axis = 0; axis < std::min(to.size(), from.size()); ++axis) {
      if (asked[axis].is(0) && !allow_zero_) left[axis] = to[axis] = 1;
    }
    // ONNX forbids a real 0 beside -1, but exporters write it for an empty batch, and mean that the
    // zeros cancel.
    for (Dim& size : to) {
      const auto match =
          std::find_if(left.begin(), left.end(), [](const Dim& x) { return x.is(0); });
      if (size.is(0) && match != left.end()) *match = size = 1;
    }
    const auto [count, rest] = cancelled_products(std::move(left), std::move(to));
    require(!rest.is(0), "cannot reshape {} to {}: beside a size of zero, -1 could be anything",
            from, asked);
    return floor_div(count, rest);
  }

  ListArgument shape_;
  bool allow_zero_;
};

class Flatten final : public Reshaping {
 public:
  explicit Flatten(const Node& node) : axis_(node.attributes.integer("axis", 1)) {}

 private:
  std::optional<Dims> new_shape(Inference& rule) const override {
    rule.set_shape(0, Dims(2));
    const Dims& shape = rule.shape(0);
    const size_t axis = axis_ == std::ssize(shape) ? axis_ : normalize_axis(axis_, shape.size());
    return Dims{ir::product(shape, 0, axis), ir::product(shape, axis)};
  }

  int64_t axis_;
};

class Squeeze final : public Reshaping {
 public:
  explicit Squeeze(const Node& node) : axes_(node, "axes", 1, 13) {}

 private:
  std::optional<Dims> new_shape(Inference& rule) const override {
    Dims shape = rule.shape(0);
    if (axes_.given()) {
      const std::optional<Ints> axes = axes_.integers(rule);
      if (!axes) return std::nullopt;
      Ints dropped = filled(shape.size(), 0);
      for (const int64_t given : *axes) {
        const size_t axis = normalize_axis(given, shape.size());
        require(!differs(shape[axis], 1), "cannot squeeze axis {} of {}: its size is not 1", given,
                shape);
        dropped[axis] = 1;
      }
      Dims kept;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (dropped[axis] == 0) kept.push_back(shape[axis]);
      }
      return kept;
    }
    // Any symbol may turn out to be 1.
    if (!ir::to_shape(shape)) return std::nullopt;
    std::erase_if(shape, [](const Dim& size) { return size.is(1); });
    return shape;
  }

  ListArgument axes_;
};

class Unsqueeze final : public Reshaping {
 public:
  explicit Unsqueeze(const Node& node) : axes_(node, "axes", 1, 13) { axes_.expect(); }

 private:
  std::optional<Dims> new_shape(Inference& rule) const override {
    Dims shape = rule.shape(0);
    const std::optional<Dims> given = axes_.elements(rule);
    if (!given) return std::nullopt;
    const size_t rank = shape.size() + given->size();
    const std::optional<Ints> known = ir::to_shape(*given);
    if (!known) return Dims(rank);
    Ints axes = distinct_axes(*known, rank);
    std::sort(axes.begin(), axes.end());
    for (const int64_t axis : axes) shape.insert(shape.begin() + axis, Dim(1));
    return shape;
  }

  ListArgument axes_;
};

const Registration kReshapeOperators{
    {"Identity", make<Identity>, kView},   {"Shape", make<ShapeOf>, kShapeOnly},
    {"Size", make<SizeOf>, kShapeOnly},    {"Reshape", make<Reshape>, kView},
    {"Flatten", make<Flatten>, kView},     {"Squeeze", make<Squeeze>, kView},
    {"Unsqueeze", make<Unsqueeze>, kView},
};

}  // namespace
}  // namespace ferrule::ops
