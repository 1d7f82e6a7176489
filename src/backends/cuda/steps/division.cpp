// Div and Mod.
#include "backends/cuda/steps/steps.h"
#include "base/convert.h"

namespace ferrule::cuda {

StepPtr bind_division(const Binding& binding) {
  if (is_device_float(binding.rule.type(0))) return bind_elementwise(binding);
  // Any other divisor could be 0, which the CPU reports.
  const Tensor* divisor =
      element_count(binding.input_shape(1)) == 1 ? binding.rule.constant(1) : nullptr;
  if (divisor == nullptr || element_as<int64_t>(*divisor) <= 0) return nullptr;
  using enum Divide::Result;
  const Divide task{.count = static_cast<uint32_t>(element_count(binding.output_shape())),
                    .divisor = element_as<int64_t>(*divisor),
                    .result = binding.node.is("Div")                 ? Quotient
                              : binding.node.attributes.flag("fmod") ? Remainder
                                                                     : Modulo};
  return make_unary_step("divide", task);
}

}  // namespace ferrule::cuda
