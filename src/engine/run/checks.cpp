#include "engine/run/checks.h"

#include <algorithm>
#include <map>

#include "base/check.h"
#include "base/names.h"

namespace ferrule::engine {
namespace {

std::string quoted_names(const std::vector<ValueInfo>& values) {
  constexpr size_t kMostListed = 12;
  std::string text;
  for (size_t i = 0; i < std::min(values.size(), kMostListed); ++i) {
    text += fmt::format("{}\"{}\"", i == 0 ? "" : ", ", values[i].name);
  }
  if (values.size() > kMostListed) text += fmt::format(" and {} more", values.size() - kMostListed);
  return text;
}

[[noreturn]] void unknown_name(std::string_view role, std::string_view name,
                               const std::vector<ValueInfo>& known) {
  require(!known.empty(), "the model has no {} named \"{}\", and needs none", role, name);
  std::vector<std::string_view> names;
  for (const ValueInfo& value : known) names.push_back(value.name);
  fail("the model has no {} named \"{}\".{} Its {}s are {}.", role, name,
       suggestion_for(name, names), role, quoted_names(known));
}

/// The type of a value, so that an error can print it in the same way as the expected type.
ValueType type_found(const Value& value) {
  ValueType type{.kind = value.kind()};
  if (value.is_tensor()) {
    type.element_type = value.tensor().type();
  } else if (value.kind() == Value::Kind::Map) {
    type.element_type = value.keys().type();
    type.item = std::make_shared<const ValueType>(type_found(value.values()));
  } else if (value.kind() == Value::Kind::Sequence && !value.items().empty()) {
    type.item = std::make_shared<const ValueType>(type_found(value.items()[0]));
  }
  return type;
}

/// Checks everything except shapes, for a value or for one of its items.
void check_type(const ValueType& type, const Value& value, const ValueInfo& input,
                const std::string& model_name) {
  if (value.kind() == Value::Kind::None && type.optional) return;
  const bool is_map = value.kind() == Value::Kind::Map;
  const Tensor* typed = is_map ? &value.keys() : value.is_tensor() ? &value.tensor() : nullptr;
  const bool has_kind = type.kind == Value::Kind::None || type.kind == value.kind();
  if (!has_kind || (typed != nullptr && type.element_type != DataType::Undefined &&
                    type.element_type != typed->type())) {
    fail("input \"{}\" {} {}, but {} expects {}.{}", input.name,
         &type == &input.type ? "is" : "holds", to_string(type_found(value)), model_name,
         to_string(input.type),
         has_kind ? fmt::format(" Convert it to {}.", type.element_type) : "");
  }
  if (typed != nullptr) check_memory(*typed, "input", input.name);
  const ValueType anything;
  const ValueType& item_type = type.item ? *type.item : anything;
  if (is_map) check_type(item_type, value.values(), input, model_name);
  if (value.kind() == Value::Kind::Sequence) {
    for (const Value& item : value.items()) check_type(item_type, item, input, model_name);
  }
}

/// What to do about a shape that does not fit, if a common mistake explains it.
std::string_view shape_advice(const Shape& shape, const std::vector<Axis>& axes) {
  Shape batched{1};
  for (const int64_t size : shape) batched.push_back(size);
  if (fits(batched, axes)) return " It lacks the batch axis: add one of size 1 in front.";
  if (!shape.empty() && shape[0] == 1 && fits(std::span(shape).subspan(1), axes)) {
    return " Remove its first axis.";
  }
  const bool lacks_batch = shape.size() == 3;
  const Shape& image = lacks_batch ? batched : shape;
  if (image.size() != 4) return "";
  if (fits({image[0], image[3], image[1], image[2]}, axes)) {
    return lacks_batch ? " It looks channels-last: transpose it to CHW and add a batch axis."
                       : " It looks channels-last: transpose it to NCHW.";
  }
  if (fits({image[0], image[2], image[3], image[1]}, axes)) {
    return lacks_batch ? " It looks channels-first: transpose it to HWC and add a batch axis."
                       : " It looks channels-first: transpose it to NHWC.";
  }
  return "";
}

bool is_limited_by_build(const ValueInfo& input, const BuildOptions& options) {
  return options.shapes.contains(input.name) || options.min_shapes.contains(input.name) ||
         options.max_shapes.contains(input.name) ||
         (!input.type.shape->empty() && input.type.shape->front().max);
}

}  // namespace

size_t find_input(const Signature& signature, std::string_view name) {
  const size_t count = signature.inputs.size() + signature.inputs_with_defaults.size();
  for (size_t i = 0; i < count; ++i) {
    if (input_at(signature, i).name == name) return i;
  }
  unknown_name("input", name,
               signature.inputs.empty() ? signature.inputs_with_defaults : signature.inputs);
}

const ValueInfo& input_at(const Signature& signature, size_t index) {
  const size_t required = signature.inputs.size();
  return index < required ? signature.inputs[index]
                          : signature.inputs_with_defaults[index - required];
}

size_t find_output(const Signature& signature, std::string_view name) {
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    if (signature.outputs[i].name == name) return i;
  }
  unknown_name("output", name, signature.outputs);
}

bool fits(const Shape& shape, const std::vector<Axis>& axes) {
  return std::equal(shape.begin(), shape.end(), axes.begin(), axes.end(),
                    [](int64_t size, const Axis& axis) {
                      return size == axis.size.value_or(size) && size >= axis.min.value_or(size) &&
                             size <= axis.max.value_or(size);
                    });
}

void check_input(const ValueInfo& input, const Value& value, const BuildOptions& options,
                 const std::string& model_name) {
  check_type(input.type, value, input, model_name);
  if (!value.is_tensor() || !input.type.shape) return;
  const Shape& shape = value.tensor().shape();
  const std::vector<Axis>& axes = *input.type.shape;
  if (fits(shape, axes)) return;

  const bool is_limited = is_limited_by_build(input, options);
  std::string advice(shape_advice(shape, axes));
  if (advice.empty() && shape.size() != axes.size()) {
    advice = fmt::format(" Reshape it from rank {} to rank {}.", shape.size(), axes.size());
  } else if (advice.empty()) {
    advice = is_limited ? " Resize it, or build the engine with other limits." : " Resize it.";
  }
  fail("input \"{}\" is {}, but {} {} {}.{}", input.name, shape, model_name,
       is_limited ? "was built for" : "expects", to_string(axes), advice);
}

void check_all_fed(const Signature& signature, std::span<const Value> inputs,
                   FunctionRef<bool(size_t)> is_needed) {
  std::string missing;
  size_t count = 0;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const ValueInfo& input = signature.inputs[i];
    if (inputs[i].kind() != Value::Kind::None || input.type.optional || !is_needed(i)) continue;
    missing +=
        fmt::format("{}\"{}\" ({})", count++ == 0 ? "" : ", ", input.name, to_string(input.type));
  }
  if (count == 1)
    throw MissingInputs(fmt::format("input {} is missing. Give it a value.", missing));
  if (count > 1)
    throw MissingInputs(fmt::format("inputs {} are missing. Give each a value.", missing));
}

void check_memory(const Tensor& tensor, std::string_view role, const std::string& name) {
  if (tensor.size() == 0) return;
  require(tensor.raw_data() != nullptr, "{} \"{}\" is {}, but its data pointer is null", role, name,
          tensor.shape());
  const size_t alignment = tensor.type() == DataType::Complex64
                               ? alignof(float)
                               : std::min(element_size(tensor.type()), alignof(double));
  require(reinterpret_cast<uintptr_t>(tensor.raw_data()) % alignment == 0,
          "the memory of {} \"{}\" is not aligned for {}. Use an address that is a multiple of {}.",
          role, name, tensor.type(), alignment);
}

bool overlaps(const Tensor& buffer, const Value& value, bool has_handles) {
  switch (value.kind()) {
    case Value::Kind::Tensor: {
      const Tensor& other = value.tensor();
      if (has_handles && (buffer.is_on_device() || other.is_on_device())) {
        return buffer.size() > 0 && buffer.raw_data() == other.raw_data();
      }
      const auto a = reinterpret_cast<uintptr_t>(buffer.raw_data());
      const auto b = reinterpret_cast<uintptr_t>(other.raw_data());
      return std::max(a, b) < std::min(a + buffer.byte_size(), b + other.byte_size());
    }
    case Value::Kind::Sequence:
      return std::any_of(value.items().begin(), value.items().end(),
                         [&](const Value& item) { return overlaps(buffer, item, has_handles); });
    case Value::Kind::Map:
      return overlaps(buffer, value.keys(), has_handles) ||
             overlaps(buffer, value.values(), has_handles);
    default:
      return false;
  }
}

bool is_same_memory(const Tensor& buffer, const Value& value) {
  if (!value.is_tensor()) return false;
  const Tensor& other = value.tensor();
  return buffer.raw_data() == other.raw_data() && !buffer.is_on_device() && !other.is_on_device() &&
         buffer.type() == other.type() && buffer.shape() == other.shape();
}

void check_no_overlap(const Signature& signature, std::span<const Value> inputs,
                      std::span<const Value> buffers, bool has_handles) {
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i].is_tensor()) continue;
    const auto check_apart = [&](const Value& other, std::string_view role, const ValueInfo& info) {
      require(!overlaps(buffers[i].tensor(), other, has_handles),
              "the buffer for output \"{}\" overlaps {} \"{}\". Give each its own memory.",
              signature.outputs[i].name, role, info.name);
    };
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (is_same_memory(buffers[i].tensor(), inputs[j])) continue;
      check_apart(inputs[j], "input", input_at(signature, j));
    }
    for (size_t j = 0; j < i; ++j) check_apart(buffers[j], "output", signature.outputs[j]);
  }
}

std::string like_named_sizes_that_differ(const Signature& signature,
                                         std::span<const Value> inputs) {
  std::map<std::string_view, std::pair<int64_t, std::string>> first_seen;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueInfo& input = input_at(signature, i);
    if (!inputs[i].is_tensor() || !input.type.shape) continue;
    for (size_t axis = 0; axis < input.type.shape->size(); ++axis) {
      const std::string& name = (*input.type.shape)[axis].name;
      if (name.empty()) continue;
      const int64_t size = inputs[i].tensor().shape()[axis];
      const std::string place = fmt::format("{} on axis {} of \"{}\"", size, axis, input.name);
      const auto& [first_size, first_place] =
          first_seen.try_emplace(name, size, place).first->second;
      if (first_size != size) {
        return fmt::format("The size that the model calls \"{}\" is {}, but {}.", name, first_place,
                           place);
      }
    }
  }
  return "";
}

}  // namespace ferrule::engine
