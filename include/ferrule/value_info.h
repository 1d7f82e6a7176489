// Descriptions of a model's inputs and outputs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/value.h"

namespace ferrule {

struct Axis {
  /// Empty if the size is free.
  std::optional<int64_t> size;
  /// What the model calls a free size, such as "batch"; may be empty. Names are only labels: axes
  /// of one name are not required to be equal.
  std::string name;
  /// The limits that the build put on a free size of an input.
  std::optional<int64_t> min;
  std::optional<int64_t> max;
};

struct ValueType {
  /// None if it is not known.
  Value::Kind kind = Value::Kind::None;
  /// Whether the value may be absent. Such an input may be left out of a run.
  bool optional = false;
  /// A tensor's element type or a map's key type; Undefined if it is not known.
  DataType element_type = DataType::Undefined;
  /// A tensor's axes, if their number is known.
  std::optional<std::vector<Axis>> shape;
  /// The type of a sequence's items or of a map's values; null if it is not known.
  std::shared_ptr<const ValueType> item;
};

struct ValueInfo {
  std::string name;
  ValueType type;
};

/// Such as "1x3x224x224" or "batch (1..8) x 10".
FERRULE_API std::string to_string(const std::vector<Axis>& shape);

/// Such as "float32[batch x 10]" or "optional sequence of int64".
FERRULE_API std::string to_string(const ValueType& type);

}  // namespace ferrule
