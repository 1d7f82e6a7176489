#include "graph/constant.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "graph/quantized_tensor.h"

namespace ferrule::ir {
namespace {

/// Spreads a little-endian stream of `bits`-wide elements over one byte each.
void unpack(std::span<const std::byte> packed, int bits, Tensor& tensor) {
  auto* to = static_cast<uint8_t*>(tensor.raw_data());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const size_t byte = i * bits / 8;
    auto window = static_cast<unsigned>(packed[byte]);
    if (byte + 1 < packed.size()) window |= static_cast<unsigned>(packed[byte + 1]) << 8;
    to[i] = (window >> (i * bits % 8)) & ((1U << bits) - 1);
  }
}

}  // namespace

Constant::Constant(const Tensor& tensor)
    : type_(tensor.type()),
      shape_(tensor.shape()),
      size_(tensor.size()),
      loaded_(true),
      tensor_(retained(tensor).tensor()) {}

Constant::Constant(DataType type, Shape shape, Stored stored)
    : type_(type),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      stored_(std::move(stored)) {
  const uint64_t needed = raw_size(type, size_);
  if (bit_width(type) == 0 || stored_.bytes.size() != needed) {
    fail(ErrorKind::InvalidModel, "a {} tensor of shape {} takes {} bytes, but has {}", type,
         shape_, needed, stored_.bytes.size());
  }
}

Constant::Constant(QuantizedTensor quantized)
    : type_(DataType::Float32),
      shape_(quantized.values.shape()),
      size_(quantized.values.size()),
      quantized_(std::make_shared<const QuantizedTensor>(std::move(quantized))) {}

Tensor Constant::load() const {
  if (stored_.verify) stored_.verify();
  if (quantized_) return quantized_->dequantized();
  const std::byte* data = stored_.bytes.data();
  const bool aligned = reinterpret_cast<uintptr_t>(data) % element_size(type_) == 0;
  if (bit_width(type_) >= 8 && type_ != DataType::Bool && aligned && stored_.owner && size_ > 0) {
    return Tensor::view(type_, shape_, const_cast<std::byte*>(data), stored_.owner);
  }
  Tensor copy = uninitialized(type_, shape_);
  if (bit_width(type_) < 8) {
    unpack(stored_.bytes, bit_width(type_), copy);
  } else if (type_ == DataType::Bool) {
    std::transform(data, data + size_, copy.data<bool>(),
                   [](std::byte byte) { return byte != std::byte{0}; });
  } else if (size_ > 0) {
    std::memcpy(copy.raw_data(), data, stored_.bytes.size());
  }
  return copy;
}

Tensor Constant::transient_tensor() const {
  return loaded_.load(std::memory_order_acquire) ? tensor_ : load();
}

const Tensor& Constant::tensor() const {
  if (loaded_.load(std::memory_order_acquire)) return tensor_;
  const std::lock_guard lock(mutex_);
  if (loaded_) return tensor_;
  tensor_ = load();
  loaded_.store(true, std::memory_order_release);
  return tensor_;
}

std::span<const std::byte> Constant::bytes() const {
  require(type_ != DataType::String, "strings have no fixed layout in bytes");
  if (!loaded_.load(std::memory_order_acquire) && bit_width(type_) >= 8 &&
      type_ != DataType::Bool && !quantized_) {
    if (stored_.verify) stored_.verify();
    return stored_.bytes;
  }
  return {static_cast<const std::byte*>(tensor().raw_data()), tensor().byte_size()};
}

uint64_t raw_size(DataType type, int64_t count) {
  const int bits = bit_width(type);
  return bits < 8 ? ceil_div(count * bits, 8) : count * (bits / 8);
}

ConstantPtr make_constant(const Tensor& tensor) { return std::make_shared<const Constant>(tensor); }

}  // namespace ferrule::ir
