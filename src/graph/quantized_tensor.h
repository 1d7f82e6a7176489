#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/quant_params.h"
#include "ferrule/tensor.h"

namespace ferrule::ir {

/// A float32 tensor that is stored as 8-bit integers, with per-tensor or per-channel parameters.
struct QuantizedTensor {
  /// Of int8 or uint8, and not empty.
  Tensor values;
  /// One for the whole tensor, or one for each index along `axis`.
  std::vector<QuantParams> params;
  size_t axis = 0;

  /// Whether all the elements at each index along `channel_axis` share their parameters.
  bool is_uniform_within(size_t channel_axis) const {
    return params.size() == 1 || axis == channel_axis;
  }
  const QuantParams& params_of(int64_t channel) const {
    return params[params.size() == 1 ? 0 : channel];
  }
  /// The same bits as DequantizeLinear gives.
  Tensor dequantized() const;
  /// One element of that, by its flat index.
  float dequantized_at(int64_t index) const;
};

}  // namespace ferrule::ir
