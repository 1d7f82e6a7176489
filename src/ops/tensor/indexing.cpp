#include "ops/tensor/indexing.h"

#include "ops/tensor/arguments.h"

namespace ferrule::ops {

void check_element_indices(const Inference& rule, int64_t axis) {
  require_integer_type(rule, 1, "the indices");
  const Dims& data = rule.shape(0);
  const Dims& indices = rule.shape(1, data.size());
  const size_t picked = normalize_axis(axis, data.size());
  for (size_t i = 0; i < data.size(); ++i) {
    const Dim excess = indices[i] - data[i];
    require(i == picked || !excess.is_constant() || excess.value() <= 0,
            "the indices are {}, which is larger than the data, {}, along axis {}", indices, data,
            i);
  }
}

std::span<const int64_t> element_offsets(Call& call, int64_t axis) {
  const Shape& data = call.input(0).shape();
  const Shape& shape = call.input(1).shape();
  const int64_t count = call.input(1).size();
  const size_t picked = normalize_axis(axis, data.size());
  Ints strides = strides_of(data);
  const int64_t stride = std::exchange(strides[picked], 0);
  const int64_t size = data[picked];
  const int64_t row = shape.back();
  const int64_t step = strides.back();

  const auto* indices = call.read<int64_t>(1);
  auto* offsets = call.scratch<int64_t>(count);
  const std::span<const int64_t> rows(shape.data(), shape.size() - 1);
  Ints index = filled(rows.size(), 0);
  for (int64_t first = 0; first < count; first += row, next_index(index, rows)) {
    const int64_t base = offset_of(index, strides);
    for (int64_t i = 0; i < row; ++i) {
      offsets[first + i] = base + i * step + normalize_index(indices[first + i], size) * stride;
    }
  }
  return {offsets, static_cast<size_t>(count)};
}

std::optional<Dims> tuple_slices_shape(const Inference& rule, int64_t batch_axes) {
  require_integer_type(rule, 1, "the indices");
  const Dims& data = rule.shape(0);
  Dims shape = rule.shape(1);
  require(!shape.empty(), "the indices must not be a scalar");
  require(batch_axes >= 0 && batch_axes < std::ssize(shape) && batch_axes <= std::ssize(data),
          "batch_dims is {}, which does not fit data of {} and indices of {}", batch_axes, data,
          shape);
  if (!shape.back().is_constant()) return std::nullopt;
  const int64_t tuple = shape.back().value();
  require(tuple <= std::ssize(data) - batch_axes,
          "each tuple has {} indices, but the data, {}, has only {} axes to index", tuple, data,
          std::ssize(data) - batch_axes);
  shape.pop_back();
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    shape[axis] = unify(shape[axis], data[axis], "the batch sizes of the indices and the data");
  }
  shape.insert(shape.end(), data.begin() + batch_axes + tuple, data.end());
  return shape;
}

TupleSlices tuple_slices(Call& call, int64_t batch_axes) {
  const Shape& data = call.input(0).shape();
  const Shape& shape = call.input(1).shape();
  const int64_t tuple = shape.back();
  const int64_t batches = product(shape, 0, batch_axes);
  const int64_t per_batch = product(shape, batch_axes, shape.size() - 1);
  const int64_t length = product(data, batch_axes + tuple, data.size());
  const int64_t* sizes = data.data() + batch_axes;

  const auto* indices = call.read<int64_t>(1);
  auto* offsets = call.scratch<int64_t>(batches * per_batch);
  for (int64_t batch = 0, i = 0; batch < batches; ++batch) {
    for (const int64_t end = i + per_batch; i < end; ++i) {
      int64_t slice = batch;
      for (int64_t axis = 0; axis < tuple; ++axis) {
        slice = slice * sizes[axis] + normalize_index(*indices++, sizes[axis]);
      }
      offsets[i] = slice * length;
    }
  }
  return {{offsets, static_cast<size_t>(batches * per_batch)}, length};
}

}  // namespace ferrule::ops
