// The operators that still see float16 once a model computes in float32: Cast and QuantizeLinear.
#include <algorithm>
#include <array>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {

StepPtr bind_float16_cast(const Binding& binding, const Kernels& kernels) {
  const DataType from = binding.rule.type(0);
  const DataType to = binding.rule.output(0).type;
  const bool widens = from == DataType::Float16 && to == DataType::Float32;
  const bool narrows = from == DataType::Float32 && to == DataType::Float16;
  if (kernels.low_precision.to_float16 == nullptr || (!widens && !narrows)) return nullptr;
  const int64_t count = element_count(binding.output_shape());
  return make_step({"cast"}, [=, &halves = kernels.low_precision](const Launch& launch) {
    launch.team.for_ranges(count, 2 * kElementsPerTask, [&](int64_t first, int64_t last, int) {
      if (widens) {
        halves.from_float16(launch.input<uint16_t>(0) + first, launch.output() + first,
                            last - first);
      } else {
        halves.to_float16(launch.input(0) + first, launch.output<uint16_t>() + first, last - first);
      }
    });
  });
}

StepPtr bind_float16_quantize(const Binding& binding, const Kernels& kernels) {
  const ops::Inference& rule = binding.rule;
  const DataType type = rule.output(0).type;
  if (kernels.low_precision.to_float16 == nullptr || rule.type(0) != DataType::Float16 ||
      rule.type(1) != DataType::Float16 || element_count(binding.input_shape(1)) != 1 ||
      (rule.has(2) && element_count(binding.input_shape(2)) != 1) ||
      (type != DataType::UInt8 && type != DataType::Int8) ||
      binding.node.attributes.is_nonzero("precision")) {
    return nullptr;
  }
  const int64_t count = element_count(binding.output_shape());
  // An int8 is a uint8 that is 128 larger, with its top bit flipped.
  const uint8_t flip = type == DataType::Int8 ? 0x80 : 0;
  return make_step({"quantize"}, [=, &kernels](const Launch& launch) {
    const LowPrecisionKernels& low = kernels.low_precision;
    float scale = 0;
    low.from_float16(launch.input<uint16_t>(1), &scale, 1);
    const int32_t zero = (launch.input(2) == nullptr ? 0 : *launch.input<uint8_t>(2)) ^ flip;
    launch.team.for_ranges(count, kElementsPerTask, [&](int64_t at, int64_t last, int) {
      constexpr int64_t kChunk = 1024;
      std::array<float, kChunk> floats;     // NOLINT(*-member-init)
      std::array<uint16_t, kChunk> halves;  // NOLINT(*-member-init)
      for (; at < last; at += kChunk) {
        const int64_t size = std::min(last - at, int64_t{kChunk});
        uint8_t* y = launch.output<uint8_t>() + at;
        low.from_float16(launch.input<uint16_t>(0) + at, floats.data(), size);
        kernels.binary(BinaryOp::Div, {floats.data(), 0, false}, {&scale, 0, true}, floats.data(),
                       1, size);
        // The quotient has the scale's type.
        low.to_float16(floats.data(), halves.data(), size);
        low.from_float16(halves.data(), floats.data(), size);
        low.quantize(floats.data(), {1, zero}, y, size);
        for (int64_t i = 0; i < size; ++i) y[i] ^= flip;
      }
    });
  });
}

}  // namespace ferrule::cpu
