#include "ops/math/rows.h"

namespace ferrule::ops {

void for_each_broadcast_row(std::span<const int64_t> whole,
                            std::initializer_list<std::span<const int64_t>> parts,
                            FunctionRef<void(BroadcastRow)> visit) {
  std::array<Ints, BroadcastRow::kMostParts> strides;
  size_t count = 0;
  for (const std::span<const int64_t> part : parts) {
    strides.at(count++) = broadcast_strides(part, whole);
  }
  if (element_count(whole) == 0) return;

  BroadcastRow row;
  size_t outer = whole.size();
  for (; outer > 0; --outer) {
    const size_t axis = outer - 1;
    if (whole[axis] == 1) continue;
    bool even = true;
    for (size_t part = 0; part < count; ++part) {
      if (row.length == 1) row.steps[part] = strides[part][axis];
      even &= strides[part][axis] == row.steps[part] * row.length;
    }
    if (!even) break;
    row.length *= whole[axis];
  }

  Ints index = filled(outer, 0);
  do {
    for (size_t part = 0; part < count; ++part) row.starts[part] = offset_of(index, strides[part]);
    visit(row);
    row.first += row.length;
  } while (next_index(index, whole.first(outer)));
}

Shape broadcast_shape(std::span<const int64_t> a, std::span<const int64_t> b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape shape = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    if (b[axis] != 1) shape[a.size() - b.size() + axis] = b[axis];
  }
  return shape;
}

void require_broadcasts_to(const ir::Dims& part, const ir::Dims& whole, std::string_view what) {
  bool fits = part.size() <= whole.size();
  for (size_t axis = 0; fits && axis < part.size(); ++axis) {
    fits = part[axis].is(1) || !differs(part[axis], whole[whole.size() - part.size() + axis]);
  }
  require(fits, "{} has the shape {}, which does not broadcast to {}", what, part, whole);
}

AxisLines::AxisLines(const Shape& shape, int64_t axis) {
  const size_t at = normalize_axis(axis, shape.size());
  outer = product(shape, 0, at);
  count = shape[at];
  inner = product(shape, at + 1, shape.size());
}

}  // namespace ferrule::ops
