#include "ops/sequence/parts.h"

#include "ops/tensor/movement.h"

namespace ferrule::ops {

Tensor part_of(const Tensor& x, size_t axis, int64_t start, int64_t count) {
  Shape shape = x.shape();
  shape[axis] = count;
  Tensor part = uninitialized(x.type(), std::move(shape));
  copy_along(axis, x, start, part, 0, count);
  return part;
}

Tensor layer_of(const Tensor& x, size_t axis, int64_t position) {
  Shape shape;
  for (size_t i = 0; i < x.rank(); ++i) {
    if (i != axis) shape.push_back(x.shape()[i]);
  }
  return part_of(x, axis, position, 1).reshaped(std::move(shape));
}

Tensor concatenate_parts(std::span<const Value> parts, int64_t axis) {
  require(!parts.empty(), "there are no tensors to join");
  const Tensor& first = parts[0].tensor();
  const size_t along = normalize_axis(axis, first.rank());
  Shape shape = first.shape();
  int64_t total = 0;
  for (const Value& value : parts) {
    const Tensor& part = value.tensor();
    if (part.rank() == first.rank()) shape[along] = part.shape()[along];
    require(part.shape() == shape && !__builtin_add_overflow(total, shape[along], &total),
            "cannot join tensors of shapes {} and {} along axis {}", first.shape(), part.shape(),
            axis);
  }
  shape[along] = total;
  Tensor joined = uninitialized(first.type(), std::move(shape));
  int64_t start = 0;
  for (const Value& value : parts) {
    const int64_t count = value.tensor().shape()[along];
    copy_along(along, value.tensor(), 0, joined, start, count);
    start += count;
  }
  return joined;
}

Tensor stack_layers(std::span<const Value> layers, int64_t axis) {
  require(!layers.empty(), "there are no tensors to stack");
  const Tensor& first = layers[0].tensor();
  const size_t along = normalize_axis(axis, first.rank() + 1);
  const Shape one = with_axis(first.shape(), along, 1);
  Tensor stack = uninitialized(first.type(), with_axis(first.shape(), along, std::ssize(layers)));
  for (int64_t i = 0; i < std::ssize(layers); ++i) {
    const Tensor& layer = layers[i].tensor();
    require(layer.shape() == first.shape(),
            "the tensors to stack must have one shape, but the first is {} and number {} is {}",
            first.shape(), i, layer.shape());
    copy_along(along, layer.reshaped(one), 0, stack, i, 1);
  }
  return stack;
}

Shape with_axis(const Shape& shape, size_t axis, int64_t size) {
  Shape result;
  for (size_t i = 0; i <= shape.size(); ++i) {
    result.push_back(i == axis ? size : shape[i < axis ? i : i - 1]);
  }
  return result;
}

Fact layer_fact(const Fact& whole, int64_t axis) {
  Fact layer = Fact::tensor(whole.type, whole.shape);
  if (layer.shape) {
    Dims& shape = *layer.shape;
    shape.erase(shape.begin() + static_cast<int64_t>(normalize_axis(axis, shape.size())));
  }
  return layer;
}

Fact stacked_fact(const Fact& layer, int64_t axis, const Dim& count) {
  Fact whole = Fact::tensor(layer.type, layer.shape);
  if (whole.shape) {
    Dims& shape = *whole.shape;
    shape.insert(shape.begin() + static_cast<int64_t>(normalize_axis(axis, shape.size() + 1)),
                 count);
  }
  return whole;
}

Fact item_fact(const Inference& rule, size_t input) {
  const Fact& fact = rule.fact(input);
  require(fact.kind == Fact::Kind::Sequence || fact.kind == Fact::Kind::Unknown,
          "input {} is a {}, but must be a sequence", input, fact);
  return fact.item ? *fact.item : Fact();
}

}  // namespace ferrule::ops
