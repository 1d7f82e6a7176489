// The packed layout of 4-bit and 8-bit weights that have a scale for each block of a column.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/gemm_kernel.h"
#include "base/activation.h"

namespace ferrule::cpu {

/// How scales or zero points are stored. Only zero points can be Quantized, or None, which stands
/// for the middle of the range.
enum class NBitsNumbers : uint8_t { None, Quantized, Float32, Float16, BFloat16 };

/// Weights (q - zero point) * scale, in panels as wide as NBitsKernel::tile says. A panel is one
/// stream, in which each block has
///  - a row of zero points; 4-bit ones share a byte with the next block, which has no row;
///  - a row of scales;
///  - rows of 32-bit words, each with consecutive weights of one column, the first in the lowest
///  bits.
struct NBitsLayout {
  int64_t depth;
  int64_t block;
  int bits;
  NBitsNumbers scales;
  NBitsNumbers zeros;

  // The bytes that one column has of each.
  int64_t scale_bytes;
  int64_t zero_bytes;    ///< 0 for Quantized.
  int64_t weight_bytes;  ///< In a block.
  int64_t column_bytes;
};

/// y = activation(x * weights + bias + addend), for one row and the columns of one panel.
struct NBitsRow {
  const float* x;
  const uint8_t* panel;
  int64_t columns;
  const float* bias;    ///< May be null.
  const float* addend;  ///< May be y, or null.
  float* y;
  Activation activation;
};

/// The kernels that read an NBitsLayout.
struct NBitsKernel {
  /// KR is a depth that fills whole words with 4-bit weights and with 8-bit ones.
  GemmTile tile;
  void (*gemv)(const NBitsLayout& layout, const NBitsRow& row);
  /// Writes rows [first, last) of a panel as a packed B for `gemm`. Within its block, `first` is a
  /// multiple of KR.
  void (*dequantize)(const NBitsLayout& layout, const uint8_t* panel, int64_t columns,
                     int64_t first, int64_t last, float* to);
  /// Its NR divides that of `tile`.
  const GemmKernel* gemm;
};

/// Consecutive elements of a row as int8, with a symmetric scale of their own.
struct QuantizedGroup {
  static constexpr int kDepth = 32;

  /// For 4-bit weights, the even ones of every eight come before the odd ones.
  int8_t values[kDepth];
  float scale;  ///< NaN if an element is not finite.
  /// Minus the sum of the values. If the weights have no zero points, it is times their middle.
  int32_t offset;
};

/// totals = rows * weights, for the columns of one panel.
struct IntegerNBitsPanel {
  const QuantizedGroup* groups;  ///< [group][row]
  int64_t rows;
  const uint8_t* panel;
  int64_t columns;
  float* totals;  ///< Its rows are NR apart.
};

/// y = activation(totals + bias + addend), or with gates, y = totals * activation(gates).
struct IntegerNBitsResult {
  const float* totals;
  float* gates;  ///< Like the totals, or null. They are overwritten.
  int64_t rows;
  int64_t columns;
  const float* bias;    ///< May be null.
  const float* addend;  ///< May be y, or null.
  float* y;
  int64_t step;  ///< Between the rows of y and of the addend.
  Activation activation;
};

/// For a layout whose blocks are whole groups, and whose zero points are not floats. The panels are
/// those of NBitsKernel.
struct IntegerNBitsKernel {
  /// Quantizes one row, whose groups are written `step` apart.
  void (*quantize)(const NBitsLayout& layout, const float* x, QuantizedGroup* to, int64_t step);
  void (*multiply)(const NBitsLayout& layout, const IntegerNBitsPanel& job);
  void (*finish)(const IntegerNBitsResult& job);
};

}  // namespace ferrule::cpu
