#include "engine/run/states.h"

#include <algorithm>

#include "base/shapes.h"
#include "engine/caches.h"
#include "engine/run/checks.h"
#include "runtime/cache.h"

namespace ferrule::engine {
namespace {

Tensor first_positions(const Tensor& state, size_t axis, int64_t length) {
  if (axis + 2 == state.rank()) return runtime::truncated(state, length);
  Shape shape = state.shape();
  shape[axis] = length;
  Tensor part = uninitialized(state.type(), shape);
  copy_strided(state, 0, strides_of(state.shape()), part, 0, strides_of(shape), shape);
  return part;
}

}  // namespace

bool States::keeps_input(size_t input) const {
  return std::ranges::find(links_, input, &Link::input) != links_.end();
}

bool States::keeps_output(size_t output) const {
  return std::ranges::find(links_, output, &Link::output) != links_.end();
}

void States::add(Link link) {
  const ValueInfo& input = input_at(signature_, link.input);
  const ValueInfo& output = signature_.outputs[link.output];
  require(!keeps_input(link.input) && !keeps_output(link.output),
          "input \"{}\" or output \"{}\" is a state already. Give each only once", input.name,
          output.name);
  const auto is_tensor = [](const ValueInfo& value) {
    return value.type.kind == Value::Kind::Tensor || value.type.kind == Value::Kind::None;
  };
  const DataType type = output.type.element_type;
  require(is_tensor(input) && is_tensor(output) &&
              (type == input.type.element_type || type == DataType::Undefined),
          "output \"{}\" ({}) cannot become input \"{}\" ({}). A state is a tensor of one type",
          output.name, to_string(output.type), input.name, to_string(input.type));
  links_.push_back(link);
}

/// The size of an input's axis that has the name of the state's first free one, or else of the
/// first input's first axis.
int64_t States::batch_size(const ValueInfo& state, std::span<const Value> inputs) const {
  const std::vector<Axis> axes = state.type.shape.value_or(std::vector<Axis>());
  const auto free = std::ranges::find_if(axes, [](const Axis& axis) { return !axis.size; });
  std::optional<int64_t> first;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (keeps_input(i) || !inputs[i].is_tensor() || inputs[i].tensor().rank() < 2) continue;
    const Shape& shape = inputs[i].tensor().shape();
    first = first.value_or(shape[0]);
    const auto& named = input_at(signature_, i).type.shape;
    for (size_t axis = 0; named && free != axes.end() && axis < named->size(); ++axis) {
      if (!free->name.empty() && (*named)[axis].name == free->name) return shape[axis];
    }
  }
  return first.value_or(1);
}

void States::start(std::span<Value> inputs) const {
  for (const auto [input, output, window] : links_) {
    if (input >= inputs.size() || inputs[input].is_tensor()) continue;
    const ValueInfo& state = input_at(signature_, input);
    inputs[input] = Tensor(state.type.element_type, state_shape(state, &signature_.outputs[output],
                                                                batch_size(state, inputs), window));
  }
}

void States::truncate(std::span<Value> inputs, int64_t length) const {
  std::vector<Value> shorter;
  for (const Link& link : links_) {
    const ValueInfo& state = input_at(signature_, link.input);
    const std::optional<size_t> axis = length_axis(state);
    require(axis.has_value(),
            "the state \"{}\" is not a KV cache, so it cannot be truncated. Reset it instead",
            state.name);
    require(
        link.window == 0,
        "the state \"{}\" holds only a sliding window, so it cannot be truncated. Reset it instead",
        state.name);
    const Value& value = inputs[link.input];
    const int64_t own = value.is_tensor() ? value.tensor().shape()[*axis] : 0;
    require(length >= 0 && length <= own,
            "the state \"{}\" has {} positions, so it cannot be truncated to {}", state.name, own,
            length);
    require(length == own || !value.tensor().is_on_device(),
            "the state \"{}\" is in a GPU's memory, so it cannot be truncated", state.name);
    shorter.push_back(length == own ? value : first_positions(value.tensor(), *axis, length));
  }
  for (size_t i = 0; i < links_.size(); ++i) inputs[links_[i].input] = std::move(shorter[i]);
}

}  // namespace ferrule::engine
