#pragma once

#include <memory>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule {

/// An input or output of a model: nearly always a tensor, else a sequence of values, a map, or
/// nothing (an empty optional; a full one is its content). Copies share their elements.
class FERRULE_API Value {
 public:
  enum class Kind { None, Tensor, Sequence, Map };

  Value() = default;
  Value(Tensor tensor)  // NOLINT(google-explicit-constructor)
      : kind_(tensor.type() == DataType::Undefined ? Kind::None : Kind::Tensor),
        tensor_(std::move(tensor)) {}

  static Value sequence(std::vector<Value> items);
  /// A map, from two tensors of rank 1 and equal size.
  static Value map(Tensor keys, Tensor values);

  Kind kind() const { return kind_; }
  bool is_tensor() const { return kind_ == Kind::Tensor; }

  // Each of these throws if the value is of another kind.
  const Tensor& tensor() const {
    if (kind_ != Kind::Tensor) wrong_kind(Kind::Tensor);
    return tensor_;
  }
  Tensor& tensor() {
    if (kind_ != Kind::Tensor) wrong_kind(Kind::Tensor);
    return tensor_;
  }
  const std::vector<Value>& items() const;
  const Tensor& keys() const;
  const Tensor& values() const;

 private:
  [[noreturn]] void wrong_kind(Kind asked) const;

  Kind kind_ = Kind::None;
  Tensor tensor_;
  std::shared_ptr<const std::vector<Value>> items_;
};

}  // namespace ferrule
