// Broadcasting, MatMul, normalization and reductions.
#include <algorithm>

#include "importers/paddlejs/operators.h"

namespace ferrule::paddlejs {
namespace {

/// Converts Paddle's broadcasting to NumPy's. In Paddle, the axes of `small` line up with those of
/// `large` starting at `axis`.
Variable* line_up(Builder& add, Variable* small, Variable* large, int64_t axis) {
  const ir::Dims& whole = shape_of(large);
  const int64_t rank = rank_of(small);
  const int64_t spare = rank_of(large) - rank;
  const auto surplus = whole.begin() + static_cast<ptrdiff_t>(spare);
  // Files give an axis even when the shapes are equal, and only one of the two may have had its
  // batch axis restored.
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
  if (after > 0) return add("Unsqueeze", {small, add.integers(axes_from(rank, rank + after))});
  const Sizes overhang = axes_from(rank + after, rank);
  for (const int64_t at : overhang) {
    require(shape_of(small)[static_cast<size_t>(at)].is(1), "{} does not fit into {} at axis {}",
            shape_of(small), whole, axis);
  }
  return add("Squeeze", {small, add.integers(overhang)});
}

/// MatMul of two tensors flattened to matrices. The first `x_rows` axes of `x`, and the first
/// `y_rows` axes of `y`, become the rows.
Variable* flattened_matmul(Builder& add, Variable* x, int64_t x_rows, Variable* y, int64_t y_rows) {
  require(x_rows > 0 && x_rows < rank_of(x) && y_rows > 0 && y_rows < rank_of(y),
          "{} and {} cannot be seen as matrices whose rows are {} and {} axes", shape_of(x),
          shape_of(y), x_rows, y_rows);
  Sizes sizes(static_cast<size_t>(x_rows), 0);
  if (rank_of(x) > x_rows + 1) {
    Sizes flat = sizes;
    flat.push_back(-1);
    x = add.reshape_if_needed(x, flat);
  }
  if (rank_of(y) == 2) return add("MatMul", {x, y});
  y = add.fix_shape(y);
  const Shape columns = y->fact.sizes();
  sizes.insert(sizes.end(), columns.begin() + y_rows, columns.end());
  return add.reshape_if_needed(add("MatMul", {x, add("Flatten", {y}, "axis", y_rows)}), sizes);
}

Variable* transposed_if(bool is_wanted, Builder& add, Variable* x) {
  if (!is_wanted || rank_of(x) < 2) return x;
  Sizes order = axes_from(0, rank_of(x));
  std::swap(order[order.size() - 2], order.back());
  return add.transpose(x, order);
}

}  // namespace

Variable* as_vector(Builder& add, Variable* x) {
  return rank_of(x) == 1 ? x : add.reshape_if_needed(x, {-1});
}

Variable* combine(Builder& add, std::string_view type, Variable* x, Variable* y, int64_t axis) {
  if (rank_of(x) >= rank_of(y)) return add(type, {x, line_up(add, y, x, axis)});
  return add(type, {line_up(add, x, y, axis), y});
}

Variables elementwise(Step& step) {
  Variable* x = step.sample();
  const int64_t axis = step.settings.integer("axis", -1);
  // A comparison gives 1 or 0, because every variable is float32.
  return {
      step.add.cast(combine(step.add, step.variant, x, step.weight("Y"), axis), DataType::Float32)};
}

Variables where(Step& step) {
  Variable* condition = step.add.cast(step.sample("Condition"), DataType::Bool);
  return {step.add("Where", {condition, step.sample(), step.weight("Y")})};
}

Variables prelu(Step& step) {
  Variable* x = step.sample();
  Variable* slopes = as_vector(step.add, step.weight("Alpha"));
  const size_t mode = step.settings.choice("mode", {"all", "channel", "element"});
  // The slopes vary along no axis, along the channels, or along every axis but the batch.
  if (mode == 2) x = step.add.fix_shape(x);
  const ir::Dims& sides = shape_of(x);
  ir::Dim count = 1;
  Sizes sizes(sides.size(), 1);
  for (size_t axis = 1; axis < sides.size() && (mode == 2 || axis == mode); ++axis) {
    count = count * sides[axis];
    sizes[axis] = mode == 2 ? sides[axis].value() : -1;
  }
  require(!differs(shape_of(slopes)[0], count), "\"{}\" has {} values for an input of shape {}",
          "Alpha", shape_of(slopes)[0], sides);
  return {step.add("PRelu", {x, step.add.reshape(slopes, sizes)})};
}

Variables batch_norm(Step& step) {
  Variables inputs{step.sample()};
  require(rank_of(inputs[0]) >= 2, "its input of shape {} has no channels", shape_of(inputs[0]));
  for (const char* slot : {"Scale", "Bias", "Mean", "Variance"}) {
    const ir::Dim& size = shape_of(inputs.emplace_back(as_vector(step.add, step.weight(slot))))[0];
    require(!differs(size, shape_of(inputs[0])[1]), "\"{}\" has {} values for an input of shape {}",
            slot, size, shape_of(inputs[0]));
  }
  return {
      step.add("BatchNormalization", inputs, {{"epsilon", step.settings.real("epsilon", 1e-5F)}})};
}

Variables mul(Step& step) {
  step.settings.ignore({"scale_x", "scale_y", "scale_out"});
  Variable* x = step.sample();
  return {flattened_matmul(step.add, x, step.settings.integer("x_num_col_dims", 1),
                           step.weight("Y"), step.settings.integer("y_num_col_dims", 1))};
}

Variables fully_connected(Step& step) {
  Settings& settings = step.settings;
  // Paddle-Lite fuses fc from a mul, and leaves the mul's attributes on it.
  settings.ignore({"scale_x", "scale_y", "scale_out", "y_num_col_dims"});
  const int64_t rows = settings.integer("in_num_col_dims", settings.integer("x_num_col_dims", 1));
  Variable* x = step.sample("Input");
  Variable* y = flattened_matmul(step.add, x, rows, step.weight("W"), 1);
  if (step.has("Bias")) y = step.add("Add", {y, as_vector(step.add, step.weight("Bias"))});
  return {settings.choice("activation_type", {"", "relu"}) == 1 ? step.add("Relu", {y}) : y};
}

Variables matmul(Step& step) {
  Settings& settings = step.settings;
  if (settings.integer("head_number", 1) != 1) {
    fail(ErrorKind::Unsupported, "its attribute \"head_number\" is not supported");
  }
  const bool turns_x = settings.flag("transpose_X", settings.flag("trans_x"));
  const bool turns_y = settings.flag("transpose_Y", settings.flag("trans_y"));
  Variable* x = transposed_if(turns_x, step.add, step.sample());
  Variable* y = transposed_if(turns_y, step.add, step.weight("Y"));
  Variable* result = step.add("MatMul", {x, y});
  const float alpha = settings.real("alpha", 1);
  return {alpha == 1 ? result : step.add("Mul", {result, step.add.real(alpha)})};
}

Variables softmax(Step& step) {
  Variable* x = step.sample();
  return {step.add("Softmax", {x}, "axis", axis_of(x, step.settings.integer("axis", -1)))};
}

Variables reduce(Step& step) {
  Settings& settings = step.settings;
  Variable* x = step.sample();
  settings.ignore({"in_dtype", "out_dtype"});
  const Json& stated = settings.either("dim", "axis");
  Sizes axes = stated.is_null() ? Sizes{0} : stated.integers();
  if (settings.flag("reduce_all") || axes.empty()) axes = axes_from(0, rank_of(x));
  for (int64_t& axis : axes) axis = axis_of(x, axis);
  ir::Attributes attributes{{"keepdims", int64_t{settings.flag("keep_dim")}}};
  Variables inputs{x};
  // In this opset, only ReduceSum takes its axes as an input.
  if (step.variant == "ReduceSum") {
    inputs.push_back(step.add.integers(axes));
  } else {
    attributes.set("axes", axes);
  }
  return {step.add(step.variant, inputs, std::move(attributes))};
}

Variables arg_extreme(Step& step) {
  Settings& settings = step.settings;
  settings.ignore({"dtype"});
  Variable* x = step.sample();
  int64_t axis = settings.integer("axis", -1);
  if (settings.flag("flatten")) {
    x = as_vector(step.add, x);
    axis = 0;
  }
  Variable* places =
      step.add(step.variant, {x},
               {{"axis", axis_of(x, axis)}, {"keepdims", int64_t{settings.flag("keepdims")}}});
  return {step.add.cast(places, DataType::Float32)};
}

/// Every variable is float32, so a cast only rounds the values as the target type would.
Variables cast(Step& step) {
  enum PaddleType : uint8_t { kBool = 0, kInt32 = 2, kInt64 = 3, kFloat32 = 5, kFloat64 = 6 };
  step.settings.ignore({"in_dtype"});
  Variable* x = step.sample();
  const int64_t type = step.settings.integer("out_dtype", kFloat32);
  if (type == kFloat32 || type == kFloat64) return {x};
  if (type != kBool && type != kInt32 && type != kInt64) {
    fail(ErrorKind::Unsupported, "its attribute \"out_dtype\" of {} is not supported", type);
  }
  Variable* rounded = step.add.cast(x, type == kBool ? DataType::Bool : DataType::Int64);
  return {step.add.cast(rounded, DataType::Float32)};
}

/// A constant of the stated shape, one of whose sizes is taken from the input.
Variables fill_like(Step& step) {
  Builder& add = step.add;
  Settings& settings = step.settings;
  settings.ignore({"dtype"});
  Variable* x = step.sample(step.has("Input") ? "Input" : "X");
  const Json& text = settings["str_value"];
  const float number = settings.real("value", 0);
  Variable* value = add.real(text.is_off() ? number : static_cast<float>(text.real()));
  const int64_t from = axis_of(x, settings.integer("input_dim_idx", 0));
  const int64_t to = settings.integer("output_dim_idx", 0);
  const Sizes sizes = settings["shape"].integers();
  // Paddle.js reads only the declared shape.
  if (sizes.empty() && !step.declared.empty()) {
    return {add("Expand", {value, add.integers(step.declared)})};
  }
  check_attribute(to >= 0 && to < std::ssize(sizes), "output_dim_idx", "an index into \"shape\"");
  Variables parts;
  for (const int64_t size : sizes) parts.push_back(add.integers({size}));
  parts[static_cast<size_t>(to)] = add.slice(add("Shape", {x}), 0, from, from + 1);
  return {add("Expand", {value, add.concat(parts, 0)})};
}

}  // namespace ferrule::paddlejs
