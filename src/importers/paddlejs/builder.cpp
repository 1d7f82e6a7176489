#include "importers/paddlejs/builder.h"

#include <numeric>

#include "base/shapes.h"

namespace ferrule::paddlejs {

const ir::Dims& shape_of(Term x) {
  require(x->fact.shape.has_value(), "the shape of \"{}\" cannot be worked out", x->name());
  return *x->fact.shape;
}

int64_t axis_of(Term x, int64_t axis) {
  return static_cast<int64_t>(normalize_axis(axis, shape_of(x).size()));
}

ir::Dims stated_dims(const Sizes& sizes) {
  ir::Dims dims;
  for (const int64_t size : sizes) dims.push_back(size < 0 ? ir::Dim() : size);
  return dims;
}

std::optional<Sizes> stated_sizes(Term x) {
  std::optional<Shape> shape = ir::to_shape(shape_of(x));
  if (!shape && x->declared) shape = ir::to_shape(*x->declared->shape);
  if (!shape) return std::nullopt;
  return Sizes(shape->begin(), shape->end());
}

Term Builder::new_variable(std::string_view kind) {
  std::string name = fmt::format("{}/{}", stem, kind);
  while (graph_.find(name) != nullptr || model_.find(name) != nullptr || model_.is_fed(name)) {
    name = fmt::format("{}/{}_{}", stem, kind, ++counter_);
  }
  return graph_.add_variable(name);
}

Terms Builder::several(size_t count, std::string_view type, const Terms& inputs,
                       ir::Attributes attributes) {
  Terms outputs;
  while (outputs.size() < count) outputs.push_back(new_variable(type));
  infer_(*graph_.add_node(
      {.op_type = std::string(type), .opset = kOpset, .attributes = std::move(attributes)}, inputs,
      outputs));
  return outputs;
}

Term Builder::operator()(std::string_view type, const Terms& inputs, ir::Attributes attributes) {
  return several(1, type, inputs, std::move(attributes))[0];
}

Term Builder::constant(const Tensor& tensor) {
  Term made = new_variable("constant");
  made->initializer = ir::make_constant(tensor);
  made->fact = ir::Fact::of(made->initializer);
  return made;
}

Term Builder::scalar(float value) { return constant(Tensor::from<float>({}, {value})); }

Term Builder::list(const Sizes& values) {
  return constant(Tensor::from({std::ssize(values)}, values));
}

Term Builder::cast(Term x, DataType type) {
  return (*this)("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

Term Builder::reshape(Term x, const Sizes& sizes) {
  return same(shape_of(x), ir::to_dims(sizes)) ? x : (*this)("Reshape", {x, list(sizes)});
}

Term Builder::slice(Term x, int64_t axis, int64_t start, int64_t end) {
  return (*this)("Slice", {x, list({start}), list({end}), list({axis})});
}

Term Builder::lift(Term x, int64_t rank) {
  if (rank_of(x) >= rank) return x;
  Sizes axes(static_cast<size_t>(rank - rank_of(x)));
  std::iota(axes.begin(), axes.end(), 0);
  return (*this)("Unsqueeze", {x, list(axes)});
}

Term Builder::fix(Term x) {
  if (x->fact.is_concrete()) return x;
  const std::optional<Sizes> sizes = stated_sizes(x);
  require(sizes.has_value(),
          "it needs the sizes of its input, which are not stated: declare the model's input in "
          "\"vars\", or give it a \"feedShape\"");
  // Reshape alone would let through a picture whose sides are swapped, and a broadcast alone one
  // with a side of 1.
  Term checked = (*this)("Max", {(*this)("Reshape", {x, list(*sizes)}), x});
  return (*this)("Reshape", {checked, list(*sizes)});
}

}  // namespace ferrule::paddlejs
