// What the operators with packed weights share.
#pragma once

#include "backends/cpu/steps/steps.h"
#include "ops/fused/fused.h"

namespace ferrule::cpu {

inline void check_input_channels(const ir::Dims& x, int64_t channels) {
  require(!differs(x.back(), channels), "its input has {} channels, but its weights are for {}",
          x.back(), channels);
}

/// Checks the shapes of the bias and the residual. The output's shape must be set first.
inline void check_epilogue_shapes(const ops::Inference& rule, int64_t channels) {
  if (rule.has(ops::kBiasInput))
    unify(rule.shape(ops::kBiasInput, 1)[0], channels, "the bias and the channels");
  if (rule.has(ops::kResidualInput)) {
    const ir::Dims& residual = rule.shape(ops::kResidualInput);
    const ir::Dims shape = rule.output(0).shape.value_or(residual);
    require(!differs(residual, shape), "a tensor of shape {} cannot be added to its result, {}",
            residual, shape);
  }
}

/// The same, and that all inputs are float32.
inline void check_epilogue(const ops::Inference& rule, int64_t channels) {
  require(rule.common_type() == DataType::Float32, "its inputs must be float32");
  check_epilogue_shapes(rule, channels);
}

inline void check_packed_size(const Binding& binding, int64_t elements, size_t input = 1) {
  if (element_count(binding.input_shape(input)) != elements) {
    fail(ErrorKind::InvalidModel, "its packed weights are not of the size that this CPU needs");
  }
}

}  // namespace ferrule::cpu
