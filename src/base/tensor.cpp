#include "ferrule/tensor.h"

#include <cstring>

#include "base/check.h"
#include "base/tensors.h"

namespace ferrule {

Tensor::Tensor(DataType type, Shape shape) : Tensor(uninitialized(type, std::move(shape))) {
  if (type != DataType::String) std::memset(data_, 0, byte_size());
}

Tensor Tensor::view(DataType type, Shape shape, void* data, std::shared_ptr<const void> owner) {
  require(element_size(type) != 0, "a tensor needs an element type");
  Tensor tensor;
  tensor.type_ = type;
  tensor.size_ = element_count(shape);
  tensor.data_ = data;
  tensor.owner_ = std::move(owner);
  tensor.shape_ = std::move(shape);
  return tensor;
}

Tensor Tensor::device_view(DataType type, Shape shape, void* data,
                           std::shared_ptr<const void> owner) {
  require(type != DataType::String, "strings cannot be in a GPU's memory");
  Tensor tensor = view(type, std::move(shape), data, std::move(owner));
  tensor.is_on_device_ = true;
  return tensor;
}

Tensor Tensor::clone() const {
  require(!is_on_device_, "a tensor in a GPU's memory cannot be cloned. Use cudaMemcpy");
  if (type_ == DataType::Undefined) return {};
  Tensor copy = uninitialized(type_, shape_);
  copy_elements(*this, 0, copy, 0, size_);
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  require(element_count(shape) == size_, "cannot reshape {} to {}", shape_, shape);
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

void Tensor::wrong_type(DataType asked) const {
  fail("a tensor is of type {} where {} is needed", type_, asked);
}

void Tensor::expect_size(size_t count) const {
  require(count == static_cast<size_t>(size_), "the shape {} needs {} elements, but {} were given",
          shape_, size_, count);
}

}  // namespace ferrule
