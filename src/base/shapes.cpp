#include "base/shapes.h"

#include <algorithm>

#include "base/check.h"
#include "base/limits.h"

namespace ferrule {

Shape::Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.end())) {}

Shape::Shape(const std::vector<int64_t>& sizes) : Shape(std::span(sizes)) {}

Shape::Shape(std::span<const int64_t> sizes) {
  resize(sizes.size());
  std::copy(sizes.begin(), sizes.end(), begin());
}

Shape::Shape(Shape&& other) noexcept
    : size_(std::exchange(other.size_, 0)),
      inline_(other.inline_),
      spilled_(std::move(other.spilled_)) {}

Shape& Shape::operator=(Shape&& other) noexcept {
  if (this == &other) return *this;
  size_ = std::exchange(other.size_, 0);
  inline_ = other.inline_;
  spilled_ = std::move(other.spilled_);
  return *this;
}

void Shape::push_back(int64_t size) { resize(size_ + 1, size); }

void Shape::resize(size_t rank, int64_t size) {
  if (rank > kInline) {
    if (size_ <= kInline) spilled_.assign(inline_.begin(), inline_.begin() + size_);
    spilled_.resize(rank, size);
  } else if (size_ > kInline) {
    std::copy_n(spilled_.begin(), rank, inline_.begin());
    spilled_.clear();
  } else {
    for (size_t i = size_; i < rank; ++i) inline_[i] = size;
  }
  size_ = rank;
}

bool Shape::operator==(const Shape& other) const {
  return std::equal(begin(), end(), other.begin(), other.end());
}

std::string to_string(const Shape& shape) {
  if (shape.empty()) return "scalar";
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text;
}

int64_t element_count(std::span<const int64_t> shape) {
  if (shape.size() > limits::kRank) limits::check_rank(shape.size());
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", Shape(shape));
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(count, size, &count) || count > limits::kElements) {
      fail(ErrorKind::Limit, "a tensor of shape {} is too large for any memory", Shape(shape));
    }
  }
  return empty ? 0 : count;
}

int64_t product(std::span<const int64_t> shape, size_t first, size_t last) {
  int64_t count = 1;
  for (size_t axis = first; axis < last; ++axis) count *= shape[axis];
  return count;
}

Ints filled(size_t rank, int64_t value) {
  Ints result;
  result.resize(rank, value);
  return result;
}

Ints strides_of(std::span<const int64_t> shape) {
  Ints strides = filled(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Ints broadcast_strides(std::span<const int64_t> from, std::span<const int64_t> to) {
  if (from.size() > to.size()) fail("cannot broadcast {} to {}", Shape(from), Shape(to));
  Ints strides = filled(to.size(), 0);
  const size_t skipped = to.size() - from.size();
  int64_t stride = 1;
  for (size_t axis = from.size(); axis-- > 0;) {
    if (from[axis] == 1) continue;
    if (from[axis] != to[skipped + axis]) fail("cannot broadcast {} to {}", Shape(from), Shape(to));
    strides[skipped + axis] = stride;
    stride *= from[axis];
  }
  return strides;
}

bool next_index(Ints& index, std::span<const int64_t> shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

int64_t offset_of(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

size_t normalize_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  require(axis >= -count && axis < count, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + count : axis;
}

}  // namespace ferrule
