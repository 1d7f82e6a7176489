// A layer's weights as integers, bf16 or fp16, and their packing.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backends/cpu/gemm.h"
#include "backends/cpu/steps/low_precision.h"
#include "graph/quantized_tensor.h"

namespace ferrule::cpu {

struct LowPrecisionWeights {
  /// Sixteen bits for each weight, filter after filter, each in the order of ONNX's Conv.
  std::vector<int16_t> elements;
  /// One for each filter; none for bfloat16.
  std::vector<float> scales;
  // For integers.
  std::vector<int32_t> sums;
  /// What to subtract from a filter so that it fits int8.
  std::vector<int16_t> offsets;

  /// If set, this writes the elements of filters [first, last), which are then not stored. So a
  /// large quantized layer is never copied whole.
  std::function<void(int64_t first, int64_t last, int16_t* to)> write_elements;

  bool fit_bytes() const;
};

/// The quantized values minus their zero points, for a filter at each index along `axis`, which is
/// 0 or the last. Nothing if a filter has several scales or a denormal one, or if its int32 sums
/// could overflow. The result refers to `weights`.
std::optional<LowPrecisionWeights> as_integer_filters(const ir::QuantizedTensor& weights,
                                                      size_t axis, Team& team);

/// The weights rounded to float16 or bfloat16. For float16, each filter is first scaled by a power
/// of two to the top of the type's range, which avoids overflow and loses the least precision.
LowPrecisionWeights as_halves(const MatrixView& weights, DataType type, const Kernels& kernels,
                              Team& team);

void pack_low_precision(const LowPrecisionWeights& weights, const LowPrecisionLayout& layout,
                        std::byte* packed, Team& team);

/// The weight_offsets that go with weights that are packed for s16s8.
Tensor packed_offsets(const LowPrecisionWeights& weights, const LowPrecisionLayout& layout);

}  // namespace ferrule::cpu
