#include "graph/fact.h"

#include <algorithm>

#include "graph/constant.h"

namespace ferrule::ir {

Fact Fact::tensor(DataType type, std::optional<Dims> shape) {
  return {.kind = Kind::Tensor, .type = type, .shape = std::move(shape)};
}

Fact Fact::sequence(Fact item) {
  return {.kind = Kind::Sequence, .item = std::make_shared<const Fact>(std::move(item))};
}

Fact Fact::of(ConstantPtr constant) {
  Fact fact = tensor(constant->type(), to_dims(constant->shape()));
  fact.constant = std::move(constant);
  return fact;
}

Fact Fact::of(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::Tensor:
      return tensor(value.tensor().type(), to_dims(value.tensor().shape()));
    case Value::Kind::Sequence:
      return sequence(value.items().empty() ? Fact() : of(value.items()[0]).without_shapes());
    case Value::Kind::Map:
      return {.kind = Kind::Map,
              .type = value.keys().type(),
              .item = std::make_shared<const Fact>(tensor(value.values().type(), Dims{}))};
    default:
      return {.optional = true};
  }
}

bool Fact::is_concrete() const {
  return kind == Kind::Tensor && !optional && type != DataType::Undefined && shape &&
         std::all_of(shape->begin(), shape->end(), [](const Dim& d) { return d.is_constant(); });
}

Shape Fact::sizes() const {
  std::optional<Shape> sizes = shape ? to_shape(*shape) : std::nullopt;
  if (!sizes) fail("the shape of a {} is not known", *this);
  return std::move(*sizes);
}

Fact Fact::without_content() const {
  return {.kind = kind, .optional = optional, .type = type, .shape = shape, .item = item};
}

Fact Fact::without_shapes() const {
  return {.kind = kind,
          .optional = optional,
          .type = type,
          .item = item ? std::make_shared<const Fact>(item->without_shapes()) : nullptr};
}

Fact either(const Fact& a, const Fact& b) {
  Fact fact{.optional = a.optional || b.optional};
  if (a.kind != b.kind) return fact;
  fact.kind = a.kind;
  if (a.type == b.type) fact.type = a.type;
  if (a.item && b.item) fact.item = std::make_shared<const Fact>(either(*a.item, *b.item));
  if (a.shape && b.shape && a.shape->size() == b.shape->size()) {
    Dims shape = *a.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!same(shape[axis], (*b.shape)[axis])) shape[axis] = {};
    }
    fact.shape = std::move(shape);
  }
  return fact;
}

std::string to_string(const Fact& fact) {
  std::string text = fact.optional ? "optional " : "";
  const Fact item = fact.item ? *fact.item : Fact();
  switch (fact.kind) {
    case Fact::Kind::Tensor:
      text += fact.type == DataType::Undefined ? "tensor" : to_string(fact.type);
      return fact.shape ? text + "[" + to_string(*fact.shape) + "]" : text;
    case Fact::Kind::Sequence:
      return text + "sequence of " + to_string(item);
    case Fact::Kind::Map:
      return text + "map from " + to_string(fact.type) + " to " + to_string(item);
    default:
      return text + "value";
  }
}

}  // namespace ferrule::ir
