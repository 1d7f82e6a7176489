#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "base/files.h"
#include "ferrule/tensor.h"

namespace ferrule::ir {

struct QuantizedTensor;

/// An immutable tensor whose elements may still lie, untouched, in a mapped file. Safe to share
/// between graphs and threads.
class Constant {
 public:
  /// Elements in the layout of ONNX's raw_data, at any alignment.
  struct Stored {
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
    /// If set, is called before each use of the bytes. It throws if they are damaged.
    std::function<void()> verify;
    /// The TensorProto that the bytes came from. Set only with ReadOptions::keep_encoding, and only
    /// if the message did not use raw_data.
    Bytes original_message;
  };

  explicit Constant(const Tensor& tensor);
  /// Throws if the number of bytes does not fit the type and shape.
  Constant(DataType type, Shape shape, Stored stored);
  /// A float32 constant that stays quantized until tensor() or bytes() is called.
  explicit Constant(QuantizedTensor quantized);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  const Bytes& original_message() const { return stored_.original_message; }
  /// Null unless the constant was made from quantized values.
  const QuantizedTensor* quantized() const { return quantized_.get(); }

  /// The elements: in place where they are aligned whole bytes, else a copy made on first use.
  const Tensor& tensor() const;
  /// The same, but the constant does not keep a copy that this makes.
  Tensor transient_tensor() const;

  /// The elements in memory layout (sub-byte types are unpacked), but at any alignment. This avoids
  /// tensor()'s copy for code that reads each weight once, such as packers and writers.
  std::span<const std::byte> bytes() const;

 private:
  Tensor load() const;

  DataType type_;
  Shape shape_;
  int64_t size_;
  Stored stored_;
  std::shared_ptr<const QuantizedTensor> quantized_;
  mutable std::atomic<bool> loaded_{false};
  mutable std::mutex mutex_;
  mutable Tensor tensor_;
};

using ConstantPtr = std::shared_ptr<const Constant>;

/// The bytes that `count` elements take in the layout of raw_data.
uint64_t raw_size(DataType type, int64_t count);

/// The tensor must not be changed afterwards. Memory that it only borrows is copied.
ConstantPtr make_constant(const Tensor& tensor);

}  // namespace ferrule::ir
