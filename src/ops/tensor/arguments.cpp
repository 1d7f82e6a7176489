#include "ops/tensor/arguments.h"

#include <algorithm>
#include <numeric>

namespace ferrule::ops {

ListArgument::ListArgument(const Node& node, std::string_view attribute, size_t input,
                           int input_since)
    : name_(attribute),
      input_(input),
      is_input_(node.input(input) != nullptr),
      given_(is_input_ || node.attributes.has(attribute)),
      attribute_(node.attributes.integers(attribute)) {
  if (node.opset >= input_since && node.attributes.has(attribute)) {
    fail(ErrorKind::InvalidModel, "from opset {} on, \"{}\" must be an input, not an attribute",
         input_since, attribute);
  }
}

void ListArgument::expect() const {
  if (!given_) fail(ErrorKind::InvalidModel, "\"{}\" is missing", name_);
}

std::optional<Dims> ListArgument::elements(Inference& rule) const {
  return is_input_ ? rule.elements(input_) : ir::to_dims(attribute_);
}

std::optional<Ints> ListArgument::integers(Inference& rule) const {
  const std::optional<Dims> known = elements(rule);
  return known ? ir::to_shape(*known) : std::nullopt;
}

std::span<const int64_t> ListArgument::read(Call& call) const {
  if (!is_input_) return attribute_;
  return {call.read<int64_t>(input_), static_cast<size_t>(call.input(input_).size())};
}

Ints distinct_axes(std::span<const int64_t> axes, size_t rank) {
  Ints result;
  Ints seen = filled(rank, 0);
  for (const int64_t axis : axes) {
    result.push_back(static_cast<int64_t>(normalize_axis(axis, rank)));
    require(seen[result.back()]++ == 0, "axis {} is given twice", result.back());
  }
  return result;
}

Ints first_axes(size_t count) {
  Ints axes = filled(count, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void require_integer_type(const Inference& rule, size_t input, std::string_view what) {
  const DataType type = rule.type(input);
  require(type == DataType::Undefined || is_integer(type), "{} must be of an integer type, not {}",
          what, type);
}

void require_element_count(const Inference& rule, size_t input, int64_t count,
                           std::string_view what) {
  if (!rule.is_ranked(input)) return;
  require(!differs(ir::product(rule.shape(input)), count),
          "{} must have {} element{}, but its shape is {}", what, count, count == 1 ? "" : "s",
          rule.shape(input));
}

}  // namespace ferrule::ops
