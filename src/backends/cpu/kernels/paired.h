// The paired-product GEMM kernel, for CPUs whose adders are separate from their FMA units.
//
// Winograd's inner product ("A New Algorithm for Inner Product", 1968) trades a multiplication for
// two additions:
//
//     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms are summed once for a row of A and once for a column of B. Of each three
// depths, two are paired and one is a plain FMA, which keeps two adders and two FMA units busy.
//
// The sums a + b are accurate only if a and b have similar sizes. So B's rows and columns, and then
// A's rows, are scaled by powers of two, and a row for which that is not enough is multiplied
// plainly. docs/architecture.md lists the checks.
#pragma once

#include <cstdint>

#include "base/activation.h"

namespace ferrule::cpu {

/// The sizes of the packed operands, for a block of the depth. They are in floats.
struct PairedLayout {
  static constexpr int64_t kMr = 8;
  static constexpr int64_t kNr = 32;
  /// In a group, depths i, i + 16 and i + 32 form a triple. A shorter last group is cut in thirds.
  static constexpr int64_t kGroup = 48;
  static constexpr int64_t kMostDepth = 16 * kGroup;

  /// A panel of B has its columns' scales and corrections, and then the rows of each triple.
  static constexpr int64_t kPanelHeader = 2 * kNr;
  /// A tile of A has a PairedTile, and then each group of each of its rows.
  static constexpr int64_t kTileHeader = 32;

  int64_t depth;
  /// An even number, because the kernel takes two at a time.
  int64_t triples = (depth + 5) / 6 * 2;
  int64_t panel_size = kPanelHeader + triples * 3 * kNr;
  int64_t tile_size = kTileHeader + (depth + kGroup - 1) / kGroup * kGroup * kMr;
};

struct PairedTile {
  float scales[PairedLayout::kMr];
  float corrections[PairedLayout::kMr];
  /// Which of the packed rows each one is.
  int32_t rows[PairedLayout::kMr];
};

/// A block of B as it is before packing: at most NR columns, with zeros up to a whole vector.
struct PairedSource {
  const float* data;
  int64_t row_step;
  int64_t columns;
};

/// Turns each row x of A into activation(x * scale + shift), or into its norm, before it is packed.
struct RowPrologue {
  const float* scale = nullptr;  ///< Null if there is no prologue.
  const float* shift = nullptr;
  Activation activation;
  /// If set, the rest is as in NormRows. The rows must be contiguous, and one block deep.
  bool normalizes = false;
  bool centres = false;
  float epsilon = 0;
};

/// Rows of A to pack. As in GemmBlock, a row is segments of `segment_depth` contiguous floats.
struct PairedRows {
  const float* a;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* segment_offsets;
  int64_t segment_depth;
  /// Where the block starts in the first segment.
  int64_t start;
  /// Each depth is multiplied by its factor, by which that row of B was divided.
  const float* factors;
  /// A row is paired only if (sum |a|)^2 / sum a^2, which counts its large elements, reaches this.
  float least_spread;
  /// It needs rows of one segment.
  const RowPrologue* prologue;
};

/// A block of C = activation(A * B + bias + addend), from packed operands.
struct PairedBlock {
  /// The `paired` safe rows fill tiles from the first on, and the others from tile
  /// ceil(rows / MR) back.
  const float* tiles;
  int64_t rows;
  int64_t paired;

  const float* panels;
  int64_t columns;

  float* c;
  int64_t c_stride;
  const float* bias;    ///< May be null.
  const float* addend;  ///< Has the layout of C. May be C itself, or null.
  Activation activation;

  /// Memory to prefetch in the course of the block.
  const void* ahead;
  int64_t ahead_bytes;
};

struct PairedKernel {
  /// Writes the sum of each row's magnitudes, each relative to its column's. Returns false if a
  /// column is not finite, is extremely large or small, or is made of small whole numbers times a
  /// power of two, whose plain sums could be exact.
  bool (*survey)(const PairedLayout& layout, const PairedSource& b, float* row_sizes);
  /// Packs a panel, with each row multiplied by its `row_scales`. Returns the most negligible
  /// weights (under 1/64 of the RMS) that any column has, apart from those in rows whose scale is
  /// 0.
  int64_t (*pack_panel)(const PairedLayout& layout, const PairedSource& b, const float* row_scales,
                        float* panel);
  /// Returns how many rows are safe to pair.
  int64_t (*pack_rows)(const PairedLayout& layout, const PairedRows& rows, float* tiles);
  void (*run)(const PairedLayout& layout, const PairedBlock& block);
  /// Gives the bits of `run`, with every broadcast of A embedded in the instructions that use it.
  /// That takes twice the loads, which Zen 5 cannot spare, but on Zen 4 a separate broadcast takes
  /// an adder's turn.
  void (*run_embedded)(const PairedLayout& layout, const PairedBlock& block);
  /// Whether attention pairs its scores too. Its kernel has only separate broadcasts.
  bool pairs_scores = true;
};

}  // namespace ferrule::cpu
