// A layer's weights as integers, bf16 or fp16, and their packing.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/gemm.h"
#include "backends/cpu/steps/low_precision.h"
#include "graph/quantized_tensor.h"

namespace ferrule::cpu {

/// Sixteen bits for each weight, filter after filter, each in the order of ONNX's Conv.
struct LowPrecisionWeights {
  std::vector<int16_t> elements;
  /// One for each filter; none for bfloat16.
  std::vector<float> scales;
  // For integers.
  std::vector<int32_t> sums;
  bool fit_bytes = true;
};

/// The quantized values minus their zero points, for a filter at each index along `axis`, which is
/// 0 or the last. Nothing if a filter has several scales or a denormal one, or if its int32 sums
/// could overflow.
std::optional<LowPrecisionWeights> as_integer_filters(const ir::QuantizedTensor& weights,
                                                      size_t axis, Team& team);

/// The weights rounded to float16 or bfloat16. For float16, each filter is first scaled by a power
/// of two to the top of the type's range, which avoids overflow and loses the least precision.
LowPrecisionWeights as_halves(const MatrixView& weights, DataType type, const Kernels& kernels,
                              Team& team);

void pack_low_precision(const LowPrecisionWeights& weights, const LowPrecisionLayout& layout,
                        std::byte* packed, Team& team);

}  // namespace ferrule::cpu
