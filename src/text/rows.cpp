#include "text/rows.h"

#include <algorithm>

#include "base/check.h"
#include "base/tensors.h"

namespace ferrule::text {
namespace {

int64_t offset_in(const Shape& batch, int64_t row, const Shape& own, const Alignment& alignment) {
  const Ints strides = strides_of(batch);
  if (!alignment.axis || !alignment.pads_left) return row * strides[0];
  const size_t axis = *alignment.axis;
  return row * strides[0] + (batch[axis] - own[axis]) * strides[axis];
}

}  // namespace

Tensor join_rows(std::span<const Tensor> rows, const Alignment& alignment) {
  if (rows.size() == 1) return rows[0];
  Shape shape = rows[0].shape();
  for (const Tensor& row : rows) {
    Shape like = row.shape();
    if (const std::optional<size_t>& axis = alignment.axis; axis && like.size() == shape.size()) {
      like[*axis] = shape[*axis] = std::max(shape[*axis], like[*axis]);
    }
    require(like == shape && shape[0] == 1, "states of shapes {} and {} cannot form a batch",
            rows[0].shape(), row.shape());
  }
  shape[0] = std::ssize(rows);
  Tensor batch(rows[0].type(), shape);
  for (int64_t i = 0; i < shape[0]; ++i) {
    const Shape& own = rows[i].shape();
    copy_strided(rows[i], 0, strides_of(own), batch, offset_in(shape, i, own, alignment),
                 strides_of(shape), own);
  }
  return batch;
}

Tensor take_row(const Tensor& batch, int64_t row, int64_t length, const Alignment& alignment) {
  Shape shape = batch.shape();
  require(row < shape[0] && (!alignment.axis || length <= shape[*alignment.axis]),
          "a state of shape {} does not hold sequence {} with {} tokens", shape, row, length);
  shape[0] = 1;
  if (alignment.axis) shape[*alignment.axis] = length;
  Tensor own = uninitialized(batch.type(), shape);
  copy_strided(batch, offset_in(batch.shape(), row, shape, alignment), strides_of(batch.shape()),
               own, 0, strides_of(shape), shape);
  return own;
}

}  // namespace ferrule::text
