#include "runtime/backend.h"

#include "base/convert.h"

namespace ferrule::runtime {

std::optional<float> Binding::scalar(size_t index) const {
  const bool is_single = rule.has(index) && element_count(input_shape(index)) == 1;
  const Tensor* value = is_single ? rule.constant(index) : nullptr;
  return value == nullptr ? std::nullopt : std::optional(element_as<float>(*value));
}

}  // namespace ferrule::runtime
