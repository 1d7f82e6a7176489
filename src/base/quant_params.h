// The one type for the parameters of linear quantization. It is in this layer because constants,
// passes and kernels all use it.
#pragma once

#include <compare>
#include <cstdint>

namespace ferrule {

/// A quantized value q stands for (q - zero_point) * scale. The default scale of 0 marks data that
/// is not quantized.
struct QuantParams {
  float scale = 0;
  int32_t zero_point = 0;

  auto operator<=>(const QuantParams&) const = default;
};

}  // namespace ferrule
