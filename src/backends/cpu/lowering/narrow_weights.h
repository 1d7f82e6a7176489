// A layer's float32 weights as narrow numbers.
#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/gemm.h"
#include "backends/cpu/steps/narrow.h"

namespace ferrule::cpu {

/// Sixteen bits for each weight, filter after filter, each in the order of ONNX's Conv.
struct NarrowWeights {
  std::vector<int16_t> elements;
  /// Of each filter; none for bfloat16.
  std::vector<float> scales;
  // For whole numbers.
  std::vector<int32_t> sums;
  bool fit_bytes = true;
};

/// The weights, with a filter in each column, as whole multiples of a scale for each filter.
/// Nothing unless each is one within rounding, of at most 255, and no sum can overflow.
///
/// Quantised models spell their weights in many ways, and rewrites scale and merge them. Finding
/// the grid again afterwards serves all of those.
std::optional<NarrowWeights> as_whole_numbers(const MatrixView& weights, const Kernels& kernels,
                                              Team& team);

/// The weights rounded to float16 or bfloat16. For float16 each filter is first brought to the top
/// of the type's range by a power of two, so that it does not overflow and loses least.
NarrowWeights as_halves(const MatrixView& weights, DataType type, const Kernels& kernels,
                        Team& team);

void pack_narrow(const NarrowWeights& weights, const NarrowLayout& layout, const Kernels& kernels,
                 std::byte* packed, Team& team);

}  // namespace ferrule::cpu
