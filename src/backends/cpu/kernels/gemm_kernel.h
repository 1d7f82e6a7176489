// The descriptors of GEMM micro-kernels. Steps and packers take every tile size from the descriptor
// of the kernel that they use.
#pragma once

#include <cstdint>

#include "base/activation.h"

namespace ferrule::cpu {

/// A micro-kernel's register tile, and the layout of its packed B.
///
/// B is packed as panels of NR columns, one after another. A panel holds KR consecutive depths of
/// its first column, the same depths of each other column, and then the next KR depths. The last
/// panel is padded with zeros only to a multiple of `column_multiple`, and not to NR.
struct GemmTile {
  int mr;  ///< The most rows of C that the kernel keeps in registers.
  int nr;  ///< The most columns of C that it keeps in registers. A multiple of `column_multiple`.
  int kr;
  int column_multiple;
  /// A GEMM of at most `few_rows` rows should be split only at multiples of `panel_group` panels.
  int few_rows = 0;
  int panel_group = 1;

  /// The columns that a packed B stores, with its padding.
  int64_t padded(int64_t columns) const {
    return (columns + column_multiple - 1) / column_multiple * column_multiple;
  }
};

/// A matrix of floats at any alignment, one of whose steps is 1.
struct MatrixView {
  const void* data;
  int64_t depth;
  int64_t columns;
  int64_t depth_step;
  int64_t column_step;
};

/// A block of C = activation(A * B + bias + addend). Sizes and strides are in floats.
///
/// A is not packed. Each of its rows is `segment_count` contiguous segments of `depth` floats,
/// which describes both a matrix and the windows of a convolution on an NHWC image. B is packed.
///
/// The kernel multiplies MR rows by every panel, and then the next MR rows.
struct GemmBlock {
  const float* a;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* segment_offsets;
  int64_t segment_count;
  int64_t depth;

  const float* b;   ///< The first panel.
  int64_t b_rows;   ///< The depth of a whole panel.
  int64_t b_first;  ///< The first row of each panel to use.
  int64_t columns;

  float* c;
  int64_t c_stride;
  const float* bias;    ///< May be null.
  const float* addend;  ///< Has the layout of C. May be C itself, or null.
  Activation activation;

  /// While the kernel reads a panel, it prefetches from this many bytes past the panel's start. The
  /// address advances by `prefetch_step` bytes, at most two rows of the panel, for every four rows
  /// that are read. The next MR rows of A continue from the address reached.
  int64_t prefetch_offset;
  int64_t prefetch_step;
};

/// An fp32 GEMM micro-kernel.
struct GemmKernel {
  GemmTile tile;
  /// Packs columns [first, last) of `b`. `first` starts a panel, and `packed` is the whole packed
  /// B.
  void (*pack)(const MatrixView& b, int64_t first, int64_t last, float* packed);
  void (*run)(const GemmBlock& block);
};

}  // namespace ferrule::cpu
