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

/// An immutable tensor whose elements may still lie, untouched, in a mapped file. Safe to share
/// between graphs and threads.
class Constant {
 public:
  /// Elements in the layout of ONNX's raw_data, at any alignment.
  struct Stored {
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
    /// If set, is called before each use of the bytes, and throws if they are damaged.
    std::function<void()> verify;
    /// The ONNX message that they came from, if that is wanted and did not use raw_data.
    Bytes spelling;
  };

  explicit Constant(const Tensor& tensor);
  /// Throws if the number of bytes does not fit the type and shape.
  Constant(DataType type, Shape shape, Stored stored);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  int64_t size() const { return size_; }
  const Bytes& spelling() const { return stored_.spelling; }

  /// The elements: in place where they are aligned whole bytes, else a copy made on first use.
  const Tensor& tensor() const;

  /// The elements in memory layout (so unpacked, if narrower than a byte) but at any alignment.
  /// It spares the copy for those who read each weight once, such as packers and writers.
  std::span<const std::byte> bytes() const;

 private:
  DataType type_;
  Shape shape_;
  int64_t size_;
  Stored stored_;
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
