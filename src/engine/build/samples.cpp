#include "engine/build/samples.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "engine/caches.h"
#include "engine/run/checks.h"

namespace ferrule::engine {
namespace {

/// One item of a batch: a picture of 224 by 224 in three channels, a second of sound, or 128 of
/// anything else.
int64_t guess_size(const std::string& input, const std::vector<Axis>& axes, size_t index) {
  if (index == 0 || mentions(axes[index].name, "batch")) return 1;
  const bool is_one_row = axes.size() == 2 || (axes.size() == 3 && axes[1].size == 1 && index == 2);
  for (const char* word : {"audio", "wav", "samples", "input_values"}) {
    if (is_one_row && (mentions(input, word) || mentions(axes[index].name, word))) return 16'000;
  }
  // A recurrent state is layers x batch x features.
  if (axes.size() == 3 && index == 1 && axes[0].size > 1 && axes[2].size && axes[1].name.empty()) {
    return 1;
  }
  if (axes.size() != 4 || input.starts_with("past")) return 128;
  const bool is_channels_last = !axes[1].size && axes[3].size;
  return index == 1 && !is_channels_last ? 3 : 224;
}

Tensor random_tensor(const std::string& name, DataType type, const Shape& shape) {
  if (type == DataType::Complex64 || type == DataType::Complex128) return {type, shape};
  if (type == DataType::String) {
    Tensor texts(type, shape);
    std::fill_n(texts.data<std::string>(), texts.size(), "text");
    return texts;
  }
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 generator(seed);
  Tensor tensor = uninitialized(DataType::Float32, shape);
  // 0 and 1 are valid as tokens, token types and indices; a lone integer is more likely a count.
  const bool is_ones = mentions(name, "mask") || mentions(name, "use_cache") ||
                       (is_integer(type) && tensor.size() == 1);
  const float range = is_floating(type) ? 1 : type == DataType::UInt8 ? 128 : 2;
  std::generate_n(tensor.data<float>(), tensor.size(), [&] {
    const float number = static_cast<float>(generator() >> 8) * 0x1p-24F * range;
    return is_ones ? 1 : is_floating(type) ? number : std::floor(number);
  });
  return converted(tensor, type);
}

Value random_of_type(const std::string& name, const ValueType& type, const Shape& shape) {
  const ValueType item = type.item ? *type.item : ValueType();
  const DataType elements =
      type.element_type == DataType::Undefined ? DataType::Float32 : type.element_type;
  switch (type.kind) {
    case Value::Kind::Sequence:
      return Value::sequence({random_of_type(name, item, shape)});
    case Value::Kind::Map:
      return Value::map(random_tensor(name, elements, {1}),
                        random_of_type(name, item, {1}).tensor());
    default:
      return random_tensor(name, elements, shape);
  }
}

/// Adds the shapes of a decoder's step to those that are known: by default one new token after 128.
void add_decoder_shapes(const Signature& signature, Shapes& shapes) {
  const std::map<std::string, std::string> caches = cache_pairs(signature);
  if (caches.empty()) return;
  const auto known_size = [&](const std::string& name, size_t axis) {
    const auto found = shapes.find(name);
    const bool is_known = found != shapes.end() && axis < found->second.size();
    return is_known ? std::optional(found->second[axis]) : std::nullopt;
  };
  const int64_t batch = known_size("input_ids", 0).value_or(1);
  const int64_t tokens = known_size("input_ids", 1).value_or(1);
  int64_t past =
      std::max<int64_t>(known_size("attention_mask", 1).value_or(tokens + 128) - tokens, 0);
  for (const ValueInfo& input : signature.inputs) {
    const std::optional<size_t> axis = length_axis(input);
    if (axis && caches.contains(input.name)) past = known_size(input.name, *axis).value_or(past);
  }
  for (const ValueInfo& input : signature.inputs) {
    if (!input.type.shape) continue;
    Shape shape;
    if (caches.contains(input.name)) {
      shape = state_shape(input, present_of(input, signature.outputs), batch, past);
    } else if (input.name == "input_ids" || input.name == "position_ids") {
      // A multimodal model has positions along several axes.
      const std::vector<Axis>& axes = *input.type.shape;
      shape =
          axes.size() == 3 ? Shape{axes[0].size.value_or(1), batch, tokens} : Shape{batch, tokens};
    } else if (input.name == "attention_mask") {
      shape = {batch, past + tokens};
    }
    if (!shape.empty() && fits(shape, *input.type.shape)) shapes.emplace(input.name, shape);
  }
}

}  // namespace

Shapes choose_shapes(const Signature& signature, const Shapes& given, const Shapes& usual) {
  std::map<std::string, int64_t> named_sizes;
  Shapes shapes;
  for (const Shapes* known : {&given, &usual}) {
    for (const auto& [name, shape] : *known) {
      const auto& axes = input_at(signature, find_input(signature, name)).type.shape;
      if (!shapes.emplace(name, shape).second || !axes) continue;
      require(fits(shape, *axes), "--shapes makes input \"{}\" {}, but it must be {}", name, shape,
              to_string(*axes));
      for (size_t i = 0; i < shape.size(); ++i) named_sizes.emplace((*axes)[i].name, shape[i]);
    }
  }
  add_decoder_shapes(signature, shapes);
  for (const ValueInfo& input : signature.inputs) {
    if (shapes.contains(input.name)) continue;
    const std::vector<Axis> axes = input.type.shape.value_or(std::vector<Axis>(1));
    Shape& shape = shapes[input.name];
    for (const Axis& axis : axes) {
      int64_t size = axis.size.value_or(guess_size(input.name, axes, shape.size()));
      if (!axis.name.empty()) size = named_sizes.emplace(axis.name, size).first->second;
      shape.push_back(std::min(std::max(size, axis.min.value_or(0)), axis.max.value_or(INT64_MAX)));
    }
  }
  return shapes;
}

Shapes shapes_of(const Values& values) {
  Shapes shapes;
  for (const auto& [name, value] : values) {
    if (value.is_tensor()) shapes[name] = value.tensor().shape();
  }
  return shapes;
}

Value random_value(const ValueInfo& input, const Shape& shape) {
  return random_of_type(input.name, input.type, shape);
}

}  // namespace ferrule::engine
