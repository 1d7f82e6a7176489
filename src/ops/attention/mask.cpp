#include "ops/attention/mask.h"

#include <cmath>

#include "base/tensors.h"
#include "ops/attention/core.h"

namespace ferrule::ops {
namespace {

Variable* integer_scalar(Builder& add, int64_t value) { return add.constant(scalar_tensor(value)); }

}  // namespace

Variable* positions_of(Builder& add, Variable* heads) {
  return add("Range", {integer_scalar(add, 0), size_of(add, heads, 2), integer_scalar(add, 1)});
}

Variable* per_sequence(Builder& add, Variable* values) {
  return unsqueeze(add, add.reshape(add.cast(values, DataType::Int64), {-1}), {1, 2, 3});
}

Variable* within_reach(Builder& add, Variable* query, Variable* key, Variable* offset,
                       Reach reach) {
  if (reach.left < 0 && reach.right < 0) return nullptr;
  Variable* own = combine(add, "Add", unsqueeze(add, positions_of(add, query), {1}), offset);
  Variable* ahead = add("Sub", {positions_of(add, key), own});
  const auto bound = [&](std::string_view comparison, int64_t limit, int64_t sign) {
    return limit < 0 ? nullptr : add(comparison, {ahead, integer_scalar(add, sign * limit)});
  };
  Variable* left = bound("GreaterOrEqual", reach.left, -1);
  return combine(add, "And", left, bound("LessOrEqual", reach.right, 1));
}

Variable* within_length(Builder& add, Variable* key, Variable* lengths) {
  return add("Less", {positions_of(add, key), per_sequence(add, lengths)});
}

Variable* bias_of(Builder& add, Variable* allowed, double blocked, DataType type) {
  if (allowed == nullptr) return nullptr;
  return add("Where", {allowed, add.scalar(0, type), add.scalar(blocked, type)});
}

Variable* hiding(Builder& add, Variable* allowed, Variable* bias, DataType type) {
  if (allowed == nullptr) return bias;
  return add("Where",
             {allowed, bias == nullptr ? add.scalar(0, type) : bias, add.scalar(-HUGE_VAL, type)});
}

Variable* combine(Builder& add, std::string_view op_type, Variable* a, Variable* b) {
  if (a == nullptr || b == nullptr) return a == nullptr ? b : a;
  return add(op_type, {a, b});
}

Variable* extend_to_keys(Builder& add, Variable* bias, Variable* key, double blocked) {
  if (dims_of(bias).empty() || same(dims_of(bias).back(), dims_of(key)[2])) return bias;
  // The padding is never negative, so a bias that is too long is not cropped. Adding it then fails.
  Variable* missing = add(
      "Max", {add("Sub", {size_of(add, key, 2), size_of(add, bias, -1)}), integer_scalar(add, 0)});
  Variable* pads = add("Concat", {add.integers({0}), unsqueeze(add, missing, {0})}, {{"axis", 0}});
  return add("Pad", {bias, pads, add.scalar(blocked, bias->fact.type), add.integers({-1})});
}

}  // namespace ferrule::ops
