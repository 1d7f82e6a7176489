#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "ferrule/error.h"

namespace ferrule {

/// The sizes of a tensor's axes. Up to eight are held without a heap allocation.
class FERRULE_API Shape {
 public:
  using value_type = int64_t;
  using iterator = int64_t*;
  using const_iterator = const int64_t*;

  /// The shape of a scalar.
  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes);
  Shape(std::span<const int64_t> sizes);     // NOLINT(google-explicit-constructor)
  Shape(const std::vector<int64_t>& sizes);  // NOLINT(google-explicit-constructor)
  Shape(const Shape& other) = default;
  Shape& operator=(const Shape& other) = default;
  Shape(Shape&& other) noexcept;
  Shape& operator=(Shape&& other) noexcept;
  ~Shape() = default;

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* data() { return size_ <= kInline ? inline_.data() : spilled_.data(); }
  const int64_t* data() const { return size_ <= kInline ? inline_.data() : spilled_.data(); }
  int64_t* begin() { return data(); }
  int64_t* end() { return data() + size_; }
  const int64_t* begin() const { return data(); }
  const int64_t* end() const { return data() + size_; }
  int64_t& operator[](size_t axis) { return data()[axis]; }
  int64_t operator[](size_t axis) const { return data()[axis]; }
  int64_t& back() { return data()[size_ - 1]; }
  int64_t back() const { return data()[size_ - 1]; }

  void push_back(int64_t size);
  void resize(size_t rank, int64_t size = 0);

  bool operator==(const Shape& other) const;

 private:
  static constexpr size_t kInline = 8;
  size_t size_ = 0;
  std::array<int64_t, kInline> inline_{};
  std::vector<int64_t> spilled_;
};

/// Such as "1x3x224x224", or "scalar".
FERRULE_API std::string to_string(const Shape& shape);

}  // namespace ferrule
