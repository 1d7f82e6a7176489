#include "base/tensors.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/memory.h"

namespace ferrule {
namespace {

template <size_t kBytes>
struct Element {
  std::array<std::byte, kBytes> bytes;
};

template <class T>
void copy_row(const void* from, int64_t from_step, void* to, int64_t to_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(to)[i * to_step] = static_cast<const T*>(from)[i * from_step];
  }
}

using RowCopier = void (*)(const void*, int64_t, void*, int64_t, int64_t);

RowCopier row_copier(DataType type) {
  if (type == DataType::String) return copy_row<std::string>;
  switch (element_size(type)) {
    case 1:
      return copy_row<Element<1>>;
    case 2:
      return copy_row<Element<2>>;
    case 4:
      return copy_row<Element<4>>;
    case 8:
      return copy_row<Element<8>>;
    default:
      return copy_row<Element<16>>;
  }
}

void require_same_type(const Tensor& a, const Tensor& b) {
  require(a.type() == b.type(), "tensors of types {} and {} cannot be combined", a.type(),
          b.type());
}

}  // namespace

Tensor uninitialized(DataType type, Shape shape) {
  const int64_t count = element_count(shape);
  const std::shared_ptr<void> memory = allocate(count * element_size(type));
  if (type != DataType::String) return Tensor::view(type, std::move(shape), memory.get(), memory);
  auto* strings = static_cast<std::string*>(memory.get());
  std::uninitialized_default_construct_n(strings, count);
  std::shared_ptr<const void> owner(
      strings, [memory, count](std::string* first) { std::destroy_n(first, count); });
  return Tensor::view(type, std::move(shape), strings, std::move(owner));
}

Tensor int64_tensor(std::span<const int64_t> elements) {
  Tensor tensor = uninitialized(DataType::Int64, {std::ssize(elements)});
  std::copy(elements.begin(), elements.end(), tensor.data<int64_t>());
  return tensor;
}

Value retained(const Value& value) {
  const auto borrows = [](const auto& self, const Value& part) -> bool {
    switch (part.kind()) {
      case Value::Kind::Tensor:
        return TensorAccess::owner(part.tensor()) == nullptr;
      case Value::Kind::Sequence:
        return std::any_of(part.items().begin(), part.items().end(),
                           [&](const Value& item) { return self(self, item); });
      case Value::Kind::Map:
        return !TensorAccess::owner(part.keys()) || !TensorAccess::owner(part.values());
      default:
        return false;
    }
  };
  return borrows(borrows, value) ? deep_copy(value) : value;
}

Value deep_copy(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::Tensor:
      return value.tensor().clone();
    case Value::Kind::Sequence: {
      std::vector<Value> items;
      items.reserve(value.items().size());
      for (const Value& item : value.items()) items.push_back(deep_copy(item));
      return Value::sequence(std::move(items));
    }
    case Value::Kind::Map:
      if (TensorAccess::owner(value.keys()) && TensorAccess::owner(value.values())) return value;
      return Value::map(value.keys().clone(), value.values().clone());
    default:
      return {};
  }
}

void copy_elements(const Tensor& from, int64_t from_offset, Tensor& to, int64_t to_offset,
                   int64_t count) {
  require_same_type(from, to);
  if (count == 0) return;
  if (from.type() == DataType::String) {
    std::copy_n(from.data<std::string>() + from_offset, count, to.data<std::string>() + to_offset);
    return;
  }
  const size_t size = element_size(from.type());
  std::memmove(static_cast<std::byte*>(to.raw_data()) + to_offset * size,
               static_cast<const std::byte*>(from.raw_data()) + from_offset * size, count * size);
}

void copy_strided(const Tensor& from, int64_t from_offset, const Ints& from_strides, Tensor& to,
                  int64_t to_offset, const Ints& to_strides, const Shape& shape) {
  require_same_type(from, to);
  if (element_count(shape) == 0) return;

  // Merge the trailing axes that have a constant step on both sides into one row.
  size_t outer = shape.size();
  int64_t length = 1;
  int64_t from_step = 1;
  int64_t to_step = 1;
  for (; outer > 0; --outer) {
    const size_t axis = outer - 1;
    if (shape[axis] == 1) continue;
    if (length == 1) {
      from_step = from_strides[axis];
      to_step = to_strides[axis];
    } else if (from_strides[axis] != from_step * length || to_strides[axis] != to_step * length) {
      break;
    }
    length *= shape[axis];
  }

  const auto size = static_cast<int64_t>(element_size(from.type()));
  const bool dense = from_step == 1 && to_step == 1 && from.type() != DataType::String;
  const RowCopier copy = row_copier(from.type());
  const std::span<const int64_t> rows(shape.data(), outer);
  Ints index = filled(outer, 0);
  do {
    const std::byte* source = static_cast<const std::byte*>(from.raw_data()) +
                              (from_offset + offset_of(index, from_strides)) * size;
    std::byte* target =
        static_cast<std::byte*>(to.raw_data()) + (to_offset + offset_of(index, to_strides)) * size;
    if (dense) {
      std::memmove(target, source, length * size);
    } else {
      copy(source, from_step, target, to_step, length);
    }
  } while (next_index(index, rows));
}

bool identical(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type() || a.shape() != b.shape()) return false;
  if (a.type() == DataType::String) {
    return std::equal(a.data<std::string>(), a.data<std::string>() + a.size(),
                      b.data<std::string>());
  }
  return a.size() == 0 || std::memcmp(a.raw_data(), b.raw_data(), a.byte_size()) == 0;
}

}  // namespace ferrule
