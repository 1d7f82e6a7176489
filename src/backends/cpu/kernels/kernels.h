// The SIMD kernels, behind one table for each instruction set. They know nothing of graphs, threads
// or caches: they work on the rows that they are given. Sizes and strides are in floats. No kernel
// touches memory outside its arguments. An element's result does not depend on its position in a
// row, so results do not depend on how work is split.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/gemm_kernel.h"
#include "backends/cpu/kernels/low_precision.h"
#include "base/activation.h"
#include "base/sampling.h"

namespace ferrule::cpu {

/// One output row of a depthwise convolution on an NHWC (channels-last) image.
struct DepthwiseRow {
  /// The `kernel_rows` input rows that are not padding. `weights` starts at the first of those
  /// rows.
  const float* const* inputs;
  const float* weights;  ///< [kernel row][kernel column][channel]
  int64_t kernel_rows;
  int64_t input_width;
  int64_t kernel_width;
  int64_t stride;
  int64_t dilation;
  int64_t pad_left;
  int64_t channels;  ///< Of the input.
  /// The channels of the weights. This exceeds `channels` if the input is a slice.
  int64_t all_channels;
  // From one pixel to the next.
  int64_t input_step;
  int64_t output_step;
  const float* bias;
  float* output;
  int64_t output_width;
  Activation activation;
  /// If above 1, the convolution has groups of this many channels, a divisor of the lanes. Each
  /// kernel row then has weights for each input channel of a group.
  int64_t group_size = 1;
};

/// `count` pixels of a row of a convolution's NHWC output, from planar inputs.
struct StemRow {
  /// The input must reach as far as a multiple of this many pixels would read.
  static constexpr int64_t kPixelMultiple = 8;

  const float* input;
  /// Where the first pixel finds its input for each row of the weights. The next pixel's is
  /// `stride` further, which is 1, 2 or 4.
  const int32_t* offsets;
  int64_t depth;
  int64_t stride;
  const float* weights;  ///< As Kernels::gemm packs them.
  int64_t filters;
  const float* bias;  ///< May be null.
  Activation activation;
  float* output;
  int64_t output_step;
  int64_t count;
  /// For each pixel, `ahead_floats` more of each plane of the picture are prefetched.
  const float* ahead;
  int64_t ahead_floats;
  int64_t planes;
  int64_t plane_step;
};

/// The sum divided by `divisor`, or the maximum, over rows x columns arrays of `length` floats.
struct WindowReduction {
  const float* input;
  int64_t rows;
  int64_t row_step;
  int64_t columns;
  int64_t column_step;
  int64_t length;
  /// The kernel divides, because multiplying by a reciprocal would not give 1 as the mean of 49
  /// ones.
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
  /// If set, rows are not normalized. The factor that would normalize each row is written here.
  float* factors = nullptr;
  /// If set, each element replaces its scaled score, unless the element is plus infinity.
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

/// An operand of a binary kernel. Its rows are `row_step` apart. With `repeats`, a row is one float
/// that is broadcast.
struct BinaryOperand {
  const float* data;
  int64_t row_step;
  bool repeats;
};

/// One tile of a Winograd convolution F(size x size, 3 x 3) on an NHWC image. Transformed data is
/// (size + 2)^2 planes that are `plane_step` apart.
struct WinogradTile {
  int size;          ///< 2 or 4.
  int64_t channels;  ///< A plane has room for whole vectors of them.
  int64_t plane_step;
  /// The tile's corner in the image, which may lie in the padding, and the image's size.
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
  /// In pixels, and in floats. They skip the other groups' channels and the gaps of a dilation.
  int64_t row_pixels;
  int64_t column_pixels;
  int64_t pixel_step;
};

/// All the GEMMs of F(4x4, 3x3) for one vector of filters, whose taps are transformed in registers
/// as they are used. That reads a quarter of the memory, which matters when the tiles are few.
struct CompactWinograd {
  /// Tiles are taken this many at a time.
  static constexpr int64_t kTiles = 4;
  static constexpr int64_t kTaps = 9;

  const float* weights;  ///< [channel][tap][lane], followed by the weights to prefetch.
  int64_t channels;
  int64_t tiles;
  const float* inputs;
  int64_t input_plane_step;
  int64_t input_tile_step;
  float* outputs;
  int64_t output_plane_step;
  int64_t output_tile_step;
};

/// What Kernels::pixel_energies adds to each lane. It keeps sums of tiny squares from becoming
/// subnormal, which is slow on some CPUs.
constexpr float kLeastPixelEnergy = 1e-36F;

/// One tree of at most 256 leaves, evaluated for a block of rows at once, with a row in each byte
/// lane. Leaves are numbered from the left, and each row holds the first leaf that it can still
/// reach. Every node is tested for every row. A row that is at the node and passes its test moves
/// to the first leaf of the right subtree. So there are no branches and no gathers.
struct SimdTree {
  static constexpr int kVectors = 8;
  static constexpr int kPlaneThresholds = 255;
  static constexpr int64_t rows(int lanes) { return int64_t{4} * lanes * kVectors; }

  /// Each of the last three fields is one byte, repeated four times.
  struct Node {
    uint32_t plane;
    uint32_t threshold;  ///< A row passes if its byte in the plane is greater, as a signed number.
    uint32_t first;
    uint32_t middle;
  };
  /// The tokens (see trees/votes.h) of 16 leaves: their lowest bytes first, and their highest last.
  struct alignas(16) Table {
    int8_t bytes[4][16];
  };

  /// The `leaves` - 1 nodes, with each parent before its children.
  const Node* nodes;
  const Table* tables;
  int64_t leaves;
  const int8_t* planes;
  /// If set, the tokens are floats and are added to `sums`. Otherwise they are written to `tokens`.
  float* sums;
  uint32_t* tokens;
};

/// A 16-way search tree that finds a key's rank: the number of sorted thresholds below the key. The
/// last level has all thresholds, and each earlier level has every 16th of the next. Each level is
/// padded to a multiple of 16 with at least one INT32_MAX.
struct ThresholdSearch {
  static constexpr int kFan = 16;
  /// Thresholds have this bit flipped, because SIMD comparisons are signed.
  static constexpr uint32_t kSign = 0x80000000U;

  int64_t level_count;
  const int32_t* levels[8];
};

struct AttentionKernel;
struct CachedAttentionKernel;
struct IntegerNBitsKernel;
struct NBitsKernel;
struct PairedKernel;

struct Kernels {
  const char* name;
  int lanes;

  const GemmKernel* gemm;
  /// For layers with constant weights. Null in all tables but one.
  const PairedKernel* paired;
  /// GEMV: one row times a matrix that is not packed. The matrix has contiguous rows (in the first
  /// function) or contiguous columns (in the second), which start `step` apart.
  void (*row_times_rows)(const float* x, const float* b, int64_t step, int64_t depth,
                         int64_t columns, float* y);
  void (*row_times_columns)(const float* x, const float* b, int64_t step, int64_t depth,
                            int64_t columns, float* y);
  /// `rows` x `columns` of C = A B in float64, on row-major matrices. Null without SIMD for it.
  void (*gemm_float64)(const double* a, const double* b, double* c, int64_t rows, int64_t depth,
                       int64_t columns, int64_t column_step);
  void (*depthwise)(const DepthwiseRow& row);
  /// Null below AVX2.
  void (*stem)(const StemRow& row);

  const AttentionKernel* attention;
  const CachedAttentionKernel* cached_attention;
  const NBitsKernel* nbits;
  /// Null below AVX2. available_kernels() replaces the first by the second on a CPU with VNNI.
  const IntegerNBitsKernel* integer_nbits;
  const IntegerNBitsKernel* vnni_nbits;

  /// Transforms `count` filters, a multiple of `lanes`, whose nine taps are `tap_step` apart.
  void (*winograd_weights)(int size, const float* taps, int64_t tap_step, float* planes,
                           int64_t plane_step, int64_t count);
  void (*winograd_input)(const WinogradTile& tile, const float* image, float* planes);
  /// `addend` has the layout of the output. It may be the output itself, or null.
  void (*winograd_output)(const WinogradTile& tile, const float* planes, const float* bias,
                          const float* addend, const Activation& activation, float* image);
  /// For each of some pixels `step` apart, the sum of the squares of its channels, each times its
  /// gain.
  void (*pixel_energies)(const float* image, int64_t pixels, int64_t step, int64_t channels,
                         const float* gains, float* energies);
  /// Null without 32 registers.
  void (*compact_winograd)(const CompactWinograd& task);

  /// In this group, the output may be an input.
  void (*activate)(const Activation& activation, const float* x, float* y, int64_t count);
  void (*binary)(BinaryOp op, const BinaryOperand& a, const BinaryOperand& b, float* y,
                 int64_t rows, int64_t columns);
  /// Multiplies each row, in place, by its factor.
  void (*scale_rows)(float* x, int64_t rows, int64_t step, int64_t count, const float* factors);
  void (*softmax)(const SoftmaxRows& rows);
  /// Softmax down each column of rows that are `step` apart.
  void (*softmax_columns)(const float* x, float* y, int64_t rows, int64_t step, int64_t columns);
  /// The logarithms of those two. Only the first five fields of `rows` count.
  void (*log_softmax)(const SoftmaxRows& rows);
  void (*log_softmax_columns)(const float* x, float* y, int64_t rows, int64_t step,
                              int64_t columns);
  void (*normalize)(const NormRows& rows);

  /// For each column, the sum of (x - first) and the sum of (x - first)^2, where `first` is the
  /// column's first element.
  void (*column_moments)(const float* x, int64_t rows, int64_t columns, float* sums,
                         float* squares);
  void (*window_sum)(const WindowReduction& window);
  /// NaN counts as larger than any number. The maximum of no elements is the lowest float.
  void (*window_max)(const WindowReduction& window);
  float (*sum)(const float* x, int64_t count);
  float (*largest)(const float* x, int64_t count);
  /// The row of each column's first NaN, or else of its first largest element. There are between 1
  /// and INT32_MAX rows.
  void (*arg_max_columns)(const float* x, int64_t rows, int64_t step, int64_t columns,
                          int32_t* places);
  /// The weighted sum of `taps` arrays that start at `offsets` from `x`. An array of weight zero is
  /// not read. At least one weight must be nonzero.
  void (*blend)(const float* x, const int64_t* offsets, const float* weights, int64_t taps,
                float* y, int64_t count);

  /// The squared Euclidean distance from `x` to each of `count` rows of `b`.
  void (*squared_distances)(const float* x, const float* b, int64_t depth, int64_t count, float* y);
  /// Makes `count` byte planes from a block's keys. Plane p holds clamp(rank - 255 p, 0, 255) - 128
  /// for each key.
  void (*tree_planes)(const ThresholdSearch& search, const uint32_t* keys, int64_t count,
                      int8_t* planes);
  void (*evaluate_tree)(const SimdTree& tree);

  /// In these two, `from` is `rows` x `columns` four-byte elements at any alignment.
  void (*copy)(const void* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
               int64_t columns);
  void (*transpose)(const void* from, int64_t from_step, float* to, int64_t to_step, int64_t rows,
                    int64_t columns);

  /// Resizes, converts and normalizes one row of a picture, giving `column_count` elements for each
  /// channel.
  void (*sample_picture)(const Sampling& sampling, const SampledRow& job);

  /// Runs `count` SIMD multiply-adds, to measure peak FLOP/s. The result depends on all of them, so
  /// that the compiler cannot remove any.
  float (*multiply_and_add)(float factor, int64_t count);

  /// As compiled, this table may use extensions that the CPU lacks. available_kernels() removes
  /// those entries.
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
