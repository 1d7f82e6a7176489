// Broadcasts, products, norms and reductions.
#include <algorithm>
#include <numeric>

#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

Sizes axes_from(int64_t first, int64_t last) {
  Sizes axes(static_cast<size_t>(last - first));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// Makes `small` broadcast as ONNX does, where its axes line up with those of `large` from `axis`.
Term line_up(Builder& add, Term small, Term large, int64_t axis) {
  const ir::Dims& whole = shape_of(large);
  const int64_t rank = rank_of(small);
  const int64_t spare = rank_of(large) - rank;
  const auto surplus = whole.begin() + static_cast<ptrdiff_t>(spare);
  // Files state an axis even for equal shapes, of which only one may have got its batch back.
  const auto stretches = [](const ir::Dim& size, const ir::Dim& to) {
    return size.is(1) || !differs(size, to);
  };
  if (axis == -1 || (spare == 0 && (!differs(whole, shape_of(small)) ||
                                    std::ranges::equal(shape_of(small), whole, stretches))))
    return small;
  if (spare == 1 && rank > 1 && whole[0].is(1) &&
      same(ir::Dims(surplus, whole.end()), shape_of(small))) {
    return small;
  }
  const int64_t after = spare - axis_of(large, axis);
  if (after == 0) return small;
  if (after > 0) return add("Unsqueeze", {small, add.list(axes_from(rank, rank + after))});
  const Sizes overhang = axes_from(rank + after, rank);
  for (const int64_t at : overhang) {
    require(shape_of(small)[static_cast<size_t>(at)].is(1), "{} does not fit into {} at axis {}",
            shape_of(small), whole, axis);
  }
  return add("Squeeze", {small, add.list(overhang)});
}

/// The product of two tensors seen as matrices, whose rows are their first so many axes.
Term matrix_product(Builder& add, Term x, int64_t x_rows, Term y, int64_t y_rows) {
  require(x_rows > 0 && x_rows < rank_of(x) && y_rows > 0 && y_rows < rank_of(y),
          "{} and {} cannot be seen as matrices whose rows are {} and {} axes", shape_of(x),
          shape_of(y), x_rows, y_rows);
  Sizes sizes(static_cast<size_t>(x_rows), 0);
  if (rank_of(x) > x_rows + 1) {
    Sizes flat = sizes;
    flat.push_back(-1);
    x = add.reshape(x, flat);
  }
  if (rank_of(y) == 2) return add("MatMul", {x, y});
  y = add.fix(y);
  const Shape columns = y->fact.sizes();
  sizes.insert(sizes.end(), columns.begin() + y_rows, columns.end());
  return add.reshape(add("MatMul", {x, add("Flatten", {y}, {{"axis", y_rows}})}), sizes);
}

Term transposed_if(bool is_wanted, Builder& add, Term x) {
  if (!is_wanted || rank_of(x) < 2) return x;
  Sizes order = axes_from(0, rank_of(x));
  std::swap(order[order.size() - 2], order.back());
  return add("Transpose", {x}, {{"perm", order}});
}

}  // namespace

Term as_vector(Builder& add, Term x) { return rank_of(x) == 1 ? x : add.reshape(x, {-1}); }

Term combine(Builder& add, std::string_view type, Term x, Term y, int64_t axis) {
  if (rank_of(x) >= rank_of(y)) return add(type, {x, line_up(add, y, x, axis)});
  return add(type, {line_up(add, x, y, axis), y});
}

Terms elementwise(Step& step) {
  Term x = step.sample();
  return {combine(step.add, step.variant, x, step.weight("Y"), step.settings.integer("axis", -1))};
}

Terms batch_norm(Step& step) {
  Terms inputs{step.sample()};
  require(rank_of(inputs[0]) >= 2, "its input of shape {} has no channels", shape_of(inputs[0]));
  for (const char* slot : {"Scale", "Bias", "Mean", "Variance"}) {
    const ir::Dim& size = shape_of(inputs.emplace_back(as_vector(step.add, step.weight(slot))))[0];
    require(!differs(size, shape_of(inputs[0])[1]), "\"{}\" has {} values for an input of shape {}",
            slot, size, shape_of(inputs[0]));
  }
  return {
      step.add("BatchNormalization", inputs, {{"epsilon", step.settings.real("epsilon", 1e-5F)}})};
}

Terms mul(Step& step) {
  step.settings.ignore({"scale_x", "scale_y", "scale_out"});
  Term x = step.sample();
  return {matrix_product(step.add, x, step.settings.integer("x_num_col_dims", 1), step.weight("Y"),
                         step.settings.integer("y_num_col_dims", 1))};
}

Terms fully_connected(Step& step) {
  Settings& settings = step.settings;
  // Paddle-Lite leaves the attributes of the mul that it made this from.
  settings.ignore({"scale_x", "scale_y", "scale_out", "y_num_col_dims"});
  const int64_t rows = settings.integer("in_num_col_dims", settings.integer("x_num_col_dims", 1));
  Term x = step.sample("Input");
  Term y = matrix_product(step.add, x, rows, step.weight("W"), 1);
  if (step.has("Bias")) y = step.add("Add", {y, as_vector(step.add, step.weight("Bias"))});
  return {settings.choice("activation_type", {"", "relu"}) == 1 ? step.add("Relu", {y}) : y};
}

Terms matmul(Step& step) {
  Settings& settings = step.settings;
  if (settings.integer("head_number", 1) != 1) {
    fail(ErrorKind::Unsupported, "its attribute \"head_number\" is not supported");
  }
  Term x = transposed_if(settings.flag("transpose_X"), step.add, step.sample());
  Term y = transposed_if(settings.flag("transpose_Y"), step.add, step.weight("Y"));
  Term product = step.add("MatMul", {x, y});
  const float alpha = settings.real("alpha", 1);
  return {alpha == 1 ? product : step.add("Mul", {product, step.add.scalar(alpha)})};
}

Terms softmax(Step& step) {
  Term x = step.sample();
  return {step.add("Softmax", {x}, {{"axis", axis_of(x, step.settings.integer("axis", -1))}})};
}

Terms reduce_mean(Step& step) {
  Settings& settings = step.settings;
  Term x = step.sample();
  settings.ignore({"in_dtype", "out_dtype"});
  const Json& stated = settings.either("dim", "axis");
  Sizes axes = stated.is_null() ? Sizes{0} : stated.integers();
  if (settings.flag("reduce_all") || axes.empty()) axes = axes_from(0, rank_of(x));
  for (int64_t& axis : axes) axis = axis_of(x, axis);
  return {step.add("ReduceMean", {x},
                   {{"axes", axes}, {"keepdims", int64_t{settings.flag("keep_dim")}}})};
}

Terms arg_extreme(Step& step) {
  Settings& settings = step.settings;
  settings.ignore({"dtype"});
  Term x = step.sample();
  int64_t axis = settings.integer("axis", -1);
  if (settings.flag("flatten")) {
    x = as_vector(step.add, x);
    axis = 0;
  }
  Term places =
      step.add(step.variant, {x},
               {{"axis", axis_of(x, axis)}, {"keepdims", int64_t{settings.flag("keepdims")}}});
  return {step.add.cast(places, DataType::Float32)};
}

/// Every variable is float32, so this only rounds as the other type would.
Terms cast(Step& step) {
  enum PaddleType : uint8_t { kBool = 0, kInt32 = 2, kInt64 = 3, kFloat32 = 5, kFloat64 = 6 };
  step.settings.ignore({"in_dtype"});
  Term x = step.sample();
  const int64_t type = step.settings.integer("out_dtype", kFloat32);
  if (type == kFloat32 || type == kFloat64) return {x};
  if (type != kBool && type != kInt32 && type != kInt64) {
    fail(ErrorKind::Unsupported, "its attribute \"out_dtype\" of {} is not supported", type);
  }
  Term rounded = step.add.cast(x, type == kBool ? DataType::Bool : DataType::Int64);
  return {step.add.cast(rounded, DataType::Float32)};
}

}  // namespace ferrule::paddlejs
