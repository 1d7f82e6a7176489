// The part of signature.h that deals with the build's limits on shapes.
#include <algorithm>

#include "base/check.h"
#include "base/function_ref.h"
#include "base/shapes.h"
#include "engine/run/checks.h"
#include "engine/signature.h"

namespace ferrule::engine {
namespace {

/// Calls visit(axis, size) for each free axis of each input that `shapes` names, after checking
/// that the shape is one that the input may have so far.
void for_each_limited_axis(const Shapes& shapes, std::string_view what, Signature& signature,
                           FunctionRef<void(Axis&, int64_t)> visit) {
  for (const auto& [name, shape] : shapes) {
    const size_t index = find_input(signature, name);
    ValueType& type = index < signature.inputs.size()
                          ? signature.inputs[index].type
                          : signature.inputs_with_defaults[index - signature.inputs.size()].type;
    require(type.kind == Value::Kind::Tensor,
            "a {} is given for input \"{}\", but that is a {}, not a tensor", what, name,
            to_string(type));
    try {
      element_count(shape);
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("the {} of input \"{}\"", what, name));
    }
    if (!type.shape) type.shape.emplace(shape.size());
    require(fits(shape, *type.shape),
            "the {} of input \"{}\" is {}, but the model and the other options allow only {}", what,
            name, shape, to_string(*type.shape));
    for (size_t i = 0; i < shape.size(); ++i) {
      if (!(*type.shape)[i].size) visit((*type.shape)[i], shape[i]);
    }
  }
}

void apply_max_batch(int64_t max_batch, std::vector<ValueInfo>& inputs) {
  require(max_batch >= 1, "the maximum batch must be at least 1, but is {}", max_batch);
  bool applies = false;
  for (ValueInfo& input : inputs) {
    if (!input.type.shape || input.type.shape->empty()) continue;
    Axis& batch = input.type.shape->front();
    if (!batch.size) batch.max = max_batch;
    applies |= !batch.size || batch.size == max_batch;
  }
  require(applies,
          "a maximum batch of {} is asked for, but no input of the model has a free size on axis "
          "0. Export the model with a dynamic batch axis, or leave the option out.",
          max_batch);
}

}  // namespace

void apply_limits(const BuildOptions& options, Signature& signature) {
  if (options.max_batch) apply_max_batch(*options.max_batch, signature.inputs);
  const auto fix_if_closed = [](Axis& axis) {
    if (axis.min == axis.max) axis = {.size = axis.min};
  };
  for_each_limited_axis(options.max_shapes, "maximum shape", signature,
                        [](Axis& axis, int64_t size) { axis.max = size; });
  for_each_limited_axis(options.min_shapes, "minimum shape", signature,
                        [&](Axis& axis, int64_t size) {
                          axis.min = size;
                          fix_if_closed(axis);
                        });
  for_each_limited_axis(options.shapes, "shape", signature,
                        [](Axis& axis, int64_t size) { axis = {.size = size}; });
  // A usual shape is only a hint. It is checked against the limits, but fixes nothing, not even a
  // rank.
  Signature hinted = signature;
  for_each_limited_axis(options.opt_shapes, "usual (opt) shape", hinted, [](Axis&, int64_t) {});
}

std::optional<Shape> largest_shape(const ValueInfo& input, const Shapes& opt_shapes) {
  const auto hint = opt_shapes.find(input.name);
  const Shape* usual = hint == opt_shapes.end() ? nullptr : &hint->second;
  if (!input.type.shape) return usual != nullptr ? std::optional(*usual) : std::nullopt;
  Shape shape;
  for (const Axis& axis : *input.type.shape) {
    if (const std::optional<int64_t> size = axis.size ? axis.size : axis.max) {
      shape.push_back(*size);
    } else if (usual != nullptr && shape.size() < usual->size()) {
      shape.push_back((*usual)[shape.size()]);
    } else {
      return std::nullopt;
    }
  }
  return shape;
}

Shapes usual_shapes(const Signature& signature, const BuildOptions& options) {
  Shapes shapes;
  for (const ValueInfo& input : signature.inputs) {
    if (const auto given = options.opt_shapes.find(input.name); given != options.opt_shapes.end()) {
      shapes.insert(*given);
    } else if (const std::optional<Shape> largest = largest_shape(input, {})) {
      shapes[input.name] = *largest;
    }
  }
  return shapes;
}

std::optional<Shapes> largest_shapes(const Signature& signature, const BuildOptions& options) {
  Shapes shapes;
  for (const ValueInfo& input : signature.inputs) {
    const std::optional<Shape> shape = largest_shape(input, options.opt_shapes);
    if (!shape || input.type.element_type == DataType::Undefined) return std::nullopt;
    shapes[input.name] = *shape;
  }
  return shapes;
}

}  // namespace ferrule::engine
