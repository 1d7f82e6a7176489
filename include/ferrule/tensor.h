#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "ferrule/error.h"
#include "ferrule/shape.h"

namespace ferrule {

/// Element types, numbered as in ONNX. In memory an element narrower than a byte takes the low
/// bits of a whole byte, Bool is a byte that is 0 or 1, and String is a std::string.
enum class DataType : int32_t {
  Undefined = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  String = 8,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  Complex64 = 14,
  Complex128 = 15,
  BFloat16 = 16,
  Float8E4M3FN = 17,
  Float8E4M3FNUZ = 18,
  Float8E5M2 = 19,
  Float8E5M2FNUZ = 20,
  UInt4 = 21,
  Int4 = 22,
  Float4E2M1 = 23,
  Float8E8M0 = 24,
  UInt2 = 25,
  Int2 = 26,
  Float6E2M3 = 27,
  Float6E3M2 = 28,
};

/// The type's name as NumPy and ml_dtypes spell it, such as "float32".
FERRULE_API std::string to_string(DataType type);

/// The bytes that one element takes in memory.
FERRULE_API size_t element_size(DataType type);

/// The DataType of a C++ type.
template <class T>
constexpr DataType data_type_of() {
  using U = std::remove_const_t<T>;
  if constexpr (std::is_same_v<U, float>) {
    return DataType::Float32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DataType::Float64;
  } else if constexpr (std::is_same_v<U, bool>) {
    return DataType::Bool;
  } else if constexpr (std::is_same_v<U, std::string>) {
    return DataType::String;
  } else {
    static_assert(std::is_integral_v<U>, "no element type matches this C++ type");
    constexpr bool kSigned = std::is_signed_v<U>;
    switch (sizeof(U)) {
      case 1:
        return kSigned ? DataType::Int8 : DataType::UInt8;
      case 2:
        return kSigned ? DataType::Int16 : DataType::UInt16;
      case 4:
        return kSigned ? DataType::Int32 : DataType::UInt32;
      default:
        return kSigned ? DataType::Int64 : DataType::UInt64;
    }
  }
}

/// A dense array in row-major order. Copies share their elements, like a shared pointer; clone()
/// makes new ones.
class FERRULE_API Tensor {
 public:
  /// No tensor: its type is Undefined.
  Tensor() = default;

  /// Allocates a tensor of zeros.
  Tensor(DataType type, Shape shape);

  /// Uses the caller's memory without copying it. The memory must be aligned for the element type,
  /// and outlive the tensor and its copies unless `owner` keeps it alive.
  static Tensor view(DataType type, Shape shape, void* data,
                     std::shared_ptr<const void> owner = {});

  template <class T>
  static Tensor view(Shape shape, T* data) {
    return view(data_type_of<T>(), std::move(shape), const_cast<std::remove_const_t<T>*>(data));
  }

  /// The same for numbers in a GPU's memory, which only an engine for that GPU can take. The host
  /// cannot read such a tensor's elements, or clone it.
  static Tensor device_view(DataType type, Shape shape, void* data,
                            std::shared_ptr<const void> owner = {});

  /// Copies `elements`, whose count must match the shape.
  template <class T>
  static Tensor from(Shape shape, const std::vector<T>& elements) {
    Tensor tensor(data_type_of<T>(), std::move(shape));
    tensor.expect_size(elements.size());
    T* to = tensor.data<T>();
    for (size_t i = 0; i < elements.size(); ++i) to[i] = elements[i];
    return tensor;
  }

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  /// The number of elements.
  int64_t size() const { return size_; }
  size_t byte_size() const { return size_ == 0 ? 0 : size_ * element_size(type_); }
  bool is_on_device() const { return is_on_device_; }

  void* raw_data() { return data_; }
  const void* raw_data() const { return data_; }

  /// The elements. Throws if they are not of type T.
  template <class T>
  T* data() {
    if (type_ != data_type_of<T>()) wrong_type(data_type_of<T>());
    return static_cast<T*>(data_);
  }
  template <class T>
  const T* data() const {
    if (type_ != data_type_of<T>()) wrong_type(data_type_of<T>());
    return static_cast<const T*>(data_);
  }

  /// A tensor with its own copy of the elements.
  Tensor clone() const;

  /// The same elements, shared, under another shape of the same size.
  Tensor reshaped(Shape shape) const;

 private:
  friend struct TensorAccess;
  [[noreturn]] void wrong_type(DataType asked) const;
  void expect_size(size_t count) const;

  DataType type_ = DataType::Undefined;
  bool is_on_device_ = false;
  int64_t size_ = 0;
  int64_t capacity_ = 0;  // Set only in a KV cache that never leaves the library.
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  Shape shape_;
};

}  // namespace ferrule
