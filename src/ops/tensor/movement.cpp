#include "ops/tensor/movement.h"

#include <algorithm>
#include <array>

namespace ferrule::ops {

RunCopier::RunCopier(const Tensor& from, Tensor& to, int64_t length)
    : from_(from),
      to_(to),
      from_bytes_(static_cast<const std::byte*>(from.raw_data())),
      to_bytes_(static_cast<std::byte*>(to.raw_data())),
      length_(length),
      element_bytes_(static_cast<int64_t>(element_size(from.type()))),
      run_bytes_(from.type() == DataType::String ? 0 : length * element_bytes_) {
  require(from.type() == to.type(), "its inputs must be of one type, but are {} and {}", to.type(),
          from.type());
}

void copy_along(size_t axis, const Tensor& from, int64_t from_start, Tensor& to, int64_t to_start,
                int64_t count) {
  const int64_t outer = product(from.shape(), 0, axis);
  const int64_t inner = product(from.shape(), axis + 1, from.rank());
  const RunCopier copy(from, to, count * inner);
  if (count * inner == 0) return;
  const int64_t from_size = from.shape()[axis];
  const int64_t to_size = to.shape()[axis];
  for (int64_t i = 0; i < outer; ++i) {
    copy((i * from_size + from_start) * inner, (i * to_size + to_start) * inner);
  }
}

Tensor zero_scalar(DataType type) {
  static const std::string empty;
  alignas(16) static const std::array<std::byte, 16> zeros{};
  if (type == DataType::String) return Tensor::view({}, &empty);
  return Tensor::view(type, {}, const_cast<std::byte*>(zeros.data()));
}

void fill_with(const Tensor& from, int64_t index, Tensor& to) {
  // Double the filled part until it is long enough for an efficient memcpy, yet still fits in the
  // cache.
  constexpr int64_t kBlock = 2048;
  if (to.size() > 0) copy_elements(from, index, to, 0, 1);
  for (int64_t done = 1; done < to.size();) {
    const int64_t count = std::min({done, kBlock, to.size() - done});
    copy_elements(to, 0, to, done, count);
    done += count;
  }
}

std::optional<Shape> trackable_shape(const Fact& fact) {
  if (!fact.is_concrete()) return std::nullopt;
  const auto is_small = [](const Dim& size) {
    return size.is_constant() && size.value() <= Fact::kMostElements;
  };
  if (!is_small(ir::product(*fact.shape)) ||
      !std::all_of(fact.shape->begin(), fact.shape->end(), is_small)) {
    return std::nullopt;
  }
  Shape shape = fact.sizes();
  element_count(shape);  // Strides of an empty tensor could still overflow.
  return shape;
}

void track_strided(Inference& rule, size_t output, int64_t offset, const Ints& strides) {
  const std::optional<Dims> from = rule.tracked_elements(0);
  if (!from || output >= rule.output_count()) return;
  const std::optional<Shape> shape = trackable_shape(rule.output(output));
  if (!shape) return;
  Dims elements(element_count(*shape));
  Ints index = filled(shape->size(), 0);
  for (Dim& element : elements) {
    element = (*from)[offset + offset_of(index, strides)];
    next_index(index, *shape);
  }
  rule.set_elements(output, std::move(elements));
}

}  // namespace ferrule::ops
