#include "importers/paddlejs/builder.h"

#include <algorithm>
#include <numeric>

#include "base/shapes.h"

namespace ferrule::paddlejs {
namespace {

[[noreturn]] void refuse_free_sizes() {
  fail(
      "it needs the sizes of its input, which are not stated: declare the model's input in "
      "\"vars\", or give it a \"feedShape\"");
}

}  // namespace

const ir::Dims& shape_of(Variable* x) {
  require(x->fact.shape.has_value(), "the shape of \"{}\" cannot be inferred", x->name());
  return *x->fact.shape;
}

int64_t axis_of(Variable* x, int64_t axis) {
  return static_cast<int64_t>(normalize_axis(axis, shape_of(x).size()));
}

Sizes axes_from(int64_t first, int64_t last) {
  Sizes axes(static_cast<size_t>(last - first));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

ir::Dims stated_dims(const Sizes& sizes) {
  ir::Dims dims;
  for (const int64_t size : sizes) dims.push_back(size < 0 ? ir::Dim() : size);
  return dims;
}

std::optional<Sizes> stated_sizes(Variable* x) {
  std::optional<Shape> shape = ir::to_shape(shape_of(x));
  if (!shape && x->declared) shape = ir::to_shape(*x->declared->shape);
  if (!shape) return std::nullopt;
  return Sizes(shape->begin(), shape->end());
}

Shape fixed_sizes(Variable* x) {
  if (!x->fact.is_concrete()) refuse_free_sizes();
  return x->fact.sizes();
}

Variable* Builder::operator()(const char* op_type, Inputs inputs) {
  return (*this)(op_type, Variables(inputs));
}

Variable* Builder::operator()(const char* op_type, Inputs inputs, const char* name, int64_t value) {
  return (*this)(op_type, Variables(inputs), {{name, value}});
}

Variable* Builder::integers(Integers values) { return integers(Sizes(values)); }
Variable* Builder::reshape(Variable* x, Integers sizes) { return reshape(x, Sizes(sizes)); }
Variable* Builder::transpose(Variable* x, Integers order) { return transpose(x, Sizes(order)); }

Variable* Builder::concat(const Variables& parts, int64_t axis) {
  return (*this)("Concat", parts, {{"axis", axis}});
}

Variable* Builder::reals(const std::vector<float>& values) {
  Tensor tensor(DataType::Float32, {std::ssize(values)});
  std::ranges::copy(values, tensor.data<float>());
  return constant(tensor);
}

Variable* Builder::reshape_if_needed(Variable* x, const Sizes& sizes) {
  return same(shape_of(x), ir::to_dims(sizes)) ? x : reshape(x, sizes);
}

Variable* Builder::slice(Variable* x, int64_t axis, int64_t start, int64_t end) {
  return (*this)("Slice", {x, integers({start}), integers({end}), integers({axis})});
}

Variable* Builder::unsqueeze_to(Variable* x, int64_t rank) {
  if (rank_of(x) >= rank) return x;
  return (*this)("Unsqueeze", {x, integers(axes_from(0, rank - rank_of(x)))});
}

Variable* Builder::fix_shape(Variable* x) {
  if (x->fact.is_concrete()) return x;
  const std::optional<Sizes> sizes = stated_sizes(x);
  if (!sizes) refuse_free_sizes();
  // Reshape alone would accept a picture with its sides swapped, and broadcasting alone would
  // accept a side of 1. Together they accept only the declared shape.
  return reshape((*this)("Max", {reshape(x, *sizes), x}), *sizes);
}

}  // namespace ferrule::paddlejs
