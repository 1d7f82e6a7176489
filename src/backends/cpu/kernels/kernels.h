// The vector kernels, behind one table for each instruction set. They know nothing of graphs,
// threads or caches: they work on the rows that they are handed. Sizes and strides are in floats.
// No kernel touches memory outside its arguments, and an element's result does not depend on
// where in a row it lies, so results do not depend on how work is split.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/low_precision.h"
#include "base/activation.h"
#include "base/sampling.h"

namespace ferrule::cpu {

constexpr int kStripRows = 6;
/// With at most kFewRows rows, the matrix kernel is fastest on a multiple of kPanelGroup panels.
constexpr int kFewRows = 3;
constexpr int kPanelGroup = 4;

/// A block of C = activation(A * B + bias + addend).
///
/// A is read in place: each row is `segment_count` runs of `depth` floats. That describes a matrix,
/// and also the windows of a convolution on a channels-last image. B is packed: panels of
/// Kernels::panel_width columns, each row after row, the last only as many vectors wide as it
/// needs.
///
/// The kernel takes a strip of kStripRows rows across all the panels, and then the next.
struct GemmBlock {
  const float* a;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* segment_offsets;
  int64_t segment_count;
  int64_t depth;

  const float* b;   ///< The first panel.
  int64_t b_rows;   ///< Of a whole panel.
  int64_t b_first;  ///< The first row to use.
  int64_t columns;

  float* c;
  int64_t c_stride;
  const float* bias;    ///< May be null.
  const float* addend;  ///< Laid out as C, which it may be; may be null.
  Activation activation;

  /// While it reads a panel, the kernel prefetches from this many bytes beyond where it starts,
  /// moving on by `prefetch_step` bytes for every four rows, which is at most two rows' length. The
  /// next strip carries on from there.
  int64_t prefetch_offset;
  int64_t prefetch_step;
};

/// One output row of a depthwise convolution on a channels-last image.
struct DepthwiseRow {
  /// The `kernel_rows` input rows that are not padding, and the weights from the first of them on.
  const float* const* inputs;
  const float* weights;  ///< [kernel row][kernel column][channel]
  int64_t kernel_rows;
  int64_t input_width;
  int64_t kernel_width;
  int64_t stride;
  int64_t dilation;
  int64_t pad_left;
  int64_t channels;  ///< Of the input.
  /// Of the weights and the output, which is more where the input is a slice of the channels.
  int64_t all_channels;
  const float* bias;
  float* output;
  int64_t output_width;
  Activation activation;
};

/// The sum (over `divisor`) or the largest of a grid of runs of `length` floats.
struct GridReduction {
  const float* input;
  int64_t rows;
  int64_t row_step;
  int64_t columns;
  int64_t column_step;
  int64_t length;
  /// A division, as the mean of 49 ones is not 1 by way of a reciprocal.
  float divisor;
  float* output;
};

/// Softmax(x * scale + bias) along rows of `count` floats, which are `step` apart in x and y.
struct SoftmaxRows {
  const float* x;
  float* y;
  int64_t rows;
  int64_t count;
  int64_t step;
  float scale = 1;
  const float* bias = nullptr;
  int64_t bias_step = 0;
  /// If given, each row is left to be multiplied by its factor, which goes here.
  float* factors = nullptr;
  /// If given, replaces each scaled score, but where it is plus infinity.
  const float* fill = nullptr;
  int64_t fill_step = 0;
};

/// LayerNormalization, or RMSNormalization without `centres`, of rows of `count` floats.
struct NormRows {
  const float* x;
  float* y;
  int64_t rows;
  int64_t count;
  const float* scale;
  const float* shift;  ///< May be null.
  float epsilon;
  bool centres;
};

/// An operand of a binary kernel: rows that are `row_step` apart, each whole or one repeated float.
struct BinaryOperand {
  const float* data;
  int64_t row_step;
  bool repeats;
};

/// One tile of a Winograd convolution F(size x size, 3 x 3), on a channels-last image. Transformed
/// data is (size + 2)^2 planes that are `plane_step` apart.
struct WinogradTile {
  int size;          ///< 2 or 4.
  int64_t channels;  ///< A multiple of Kernels::lanes.
  int64_t plane_step;
  /// The tile's corner in the image, which may lie in the padding, and the image's size.
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
};

/// What Kernels::pixel_energies adds to each lane. It keeps sums of tiny squares from becoming
/// subnormal, which is slow on some CPUs.
constexpr float kLeastPixelEnergy = 1e-36F;

/// One tree of at most 256 leaves, for a block of rows at once. Leaves are numbered from the left,
/// and each row keeps the first that it may still reach. A node moves the rows that are at it, and
/// pass its test, on to the first leaf of its right side. So no row branches, or loads by itself.
struct TreeSweep {
  static constexpr int kVectors = 8;
  static constexpr int kPlaneThresholds = 255;
  static constexpr int64_t rows(int lanes) { return int64_t{4} * lanes * kVectors; }

  /// The last three are each one byte, four times over.
  struct Node {
    uint32_t plane;
    uint32_t threshold;  ///< A row passes if its byte in the plane is greater, as a signed number.
    uint32_t first;
    uint32_t middle;
  };
  /// The tokens of 16 leaves, from their lowest bytes to their highest.
  struct alignas(16) Table {
    int8_t bytes[4][16];
  };

  /// One fewer than the leaves, each before those under it.
  const Node* nodes;
  const Table* tables;
  int64_t leaves;
  const int8_t* planes;
  /// If set, tokens are floats and are added to these. Otherwise they go to `tokens`.
  float* sums;
  uint32_t* tokens;
};

/// Finds a key's rank: how many of some sorted thresholds it is above. The last level has them all,
/// and each level before it every 16th of the next. A level is filled up with INT32_MAX to the end
/// of a group of 16, by one at least.
struct ThresholdSearch {
  static constexpr int kFan = 16;
  /// Thresholds have this bit flipped, as vectors compare signed numbers.
  static constexpr uint32_t kSign = 0x80000000U;

  int64_t level_count;
  const int32_t* levels[8];
};

struct NBitsLayout;
struct NBitsRow;

struct Kernels {
  const char* name;
  int lanes;
  int panel_width;

  void (*gemm)(const GemmBlock& block);
  /// One row times a matrix that is not packed, and whose rows, or else whose columns, are runs
  /// that start `step` apart.
  void (*row_times_rows)(const float* x, const float* b, int64_t step, int64_t depth,
                         int64_t columns, float* y);
  void (*row_times_columns)(const float* x, const float* b, int64_t step, int64_t depth,
                            int64_t columns, float* y);
  void (*depthwise)(const DepthwiseRow& row);

  void (*nbits_row)(const NBitsLayout& layout, const NBitsRow& row);
  /// Rows [first, last) of a panel as a packed B for `gemm`. `first` starts a word of its block.
  void (*nbits_expand)(const NBitsLayout& layout, const uint8_t* panel, int64_t columns,
                       int64_t first, int64_t last, float* to);

  /// Transforms `count` filters, a multiple of `lanes`, whose nine taps are `tap_step` apart.
  void (*winograd_weights)(int size, const float* taps, int64_t tap_step, float* planes,
                           int64_t plane_step, int64_t count);
  void (*winograd_input)(const WinogradTile& tile, const float* image, float* planes);
  /// `addend` is an image like the output, which it may be; may be null.
  void (*winograd_output)(const WinogradTile& tile, const float* planes, const float* bias,
                          const float* addend, const Activation& activation, float* image);
  /// For each pixel, the sum of the squares of its channels, a multiple of `lanes`, each times its
  /// gain.
  void (*pixel_energies)(const float* image, int64_t pixels, int64_t channels, const float* gains,
                         float* energies);

  /// In these the output may be an input.
  void (*activate)(const Activation& activation, const float* x, float* y, int64_t count);
  void (*binary)(BinaryOp op, const BinaryOperand& a, const BinaryOperand& b, float* y,
                 int64_t rows, int64_t columns);
  void (*softmax)(const SoftmaxRows& rows);
  /// Softmax down each column of rows that are `step` apart.
  void (*softmax_columns)(const float* x, float* y, int64_t rows, int64_t step, int64_t columns);
  void (*normalize)(const NormRows& rows);

  /// For each column, the sum of its differences from its first element, and that of their squares.
  void (*column_moments)(const float* x, int64_t rows, int64_t columns, float* sums,
                         float* squares);
  void (*grid_sum)(const GridReduction& grid);
  /// NaN is larger than any number; the largest of nothing is the lowest float.
  void (*grid_max)(const GridReduction& grid);
  float (*sum)(const float* x, int64_t count);
  float (*largest)(const float* x, int64_t count);
  /// The weighted sum of runs that start at `offsets` from `x`. Those of weight zero, which may not
  /// be all, are not read.
  void (*blend)(const float* x, const int64_t* offsets, const float* weights, int64_t taps,
                float* y, int64_t count);

  /// The squares of the distances of `x` from so many rows of `b`.
  void (*squared_distances)(const float* x, const float* b, int64_t depth, int64_t count, float* y);
  /// So many planes from a block's keys. Plane p has each key's rank less 255 p, held within
  /// [0, 255], and less 128.
  void (*tree_planes)(const ThresholdSearch& search, const uint32_t* keys, int64_t count,
                      int8_t* planes);
  void (*tree_sweep)(const TreeSweep& tree);

  /// In these, `from` is `rows` x `columns` four-byte elements at any alignment.
  void (*copy)(const void* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
               int64_t columns);
  void (*transpose)(const void* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
                    int64_t columns);

  /// The `column_count` elements of one of a picture's rows, for each channel.
  void (*sample_picture)(const Sampling& sampling, const SampledRow& job);

  /// Does nothing but `count` multiply-adds of whole vectors, and returns a sum that needs them
  /// all.
  float (*multiply_and_add)(float factor, int64_t count);

  /// As compiled, this has extensions that the CPU may lack; available_kernels() takes those out.
  LowPrecisionKernels low_precision;
};

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

}  // namespace ferrule::cpu
