#include "ferrule/value.h"

#include "base/check.h"

namespace ferrule {
namespace {

const char* describe(Value::Kind kind) {
  switch (kind) {
    case Value::Kind::Tensor:
      return "a tensor";
    case Value::Kind::Sequence:
      return "a sequence";
    case Value::Kind::Map:
      return "a map";
    default:
      return "empty";
  }
}

}  // namespace

Value Value::sequence(std::vector<Value> items) {
  for (const Value& item : items) {
    require(!item.is_tensor() || !item.tensor().is_on_device(),
            "the items of a sequence or a map must be in the host's memory, not a GPU's");
  }
  Value value;
  value.kind_ = Kind::Sequence;
  value.items_ = std::make_shared<const std::vector<Value>>(std::move(items));
  return value;
}

Value Value::map(Tensor keys, Tensor values) {
  require(keys.rank() == 1 && keys.shape() == values.shape(),
          "a map needs keys and values of rank 1 and equal size, but they are {} and {}",
          keys.shape(), values.shape());
  Value value = sequence({std::move(keys), std::move(values)});
  value.kind_ = Kind::Map;
  return value;
}

const std::vector<Value>& Value::items() const {
  if (kind_ != Kind::Sequence) wrong_kind(Kind::Sequence);
  return *items_;
}

const Tensor& Value::keys() const {
  if (kind_ != Kind::Map) wrong_kind(Kind::Map);
  return (*items_)[0].tensor();
}

const Tensor& Value::values() const {
  if (kind_ != Kind::Map) wrong_kind(Kind::Map);
  return (*items_)[1].tensor();
}

void Value::wrong_kind(Kind asked) const {
  fail("a value is {} where {} is needed", describe(kind_), describe(asked));
}

}  // namespace ferrule
