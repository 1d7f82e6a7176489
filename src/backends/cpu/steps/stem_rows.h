// Rows of a network's first convolution, which reads the few planes of an NCHW picture and writes
// NHWC. A patch of the planes is first copied, with its padding, into memory that stays in the L1
// cache.
#pragma once

#include <vector>

#include "backends/cpu/steps/conv.h"

namespace ferrule::cpu {

/// Whether StemRows can run a direct convolution.
bool suits_stem(const ConvShape& conv, const Kernels& kernels);

/// The NHWC shape of its result.
ir::Dims stem_shape(const ConvShape& conv, const ir::Dims& picture);

class StemRows {
 public:
  /// `picture` is the input's shape, and `most_rows` the most that one call will ask for.
  StemRows(const Kernels& kernels, const ConvShape& conv, const Shape& picture,
           const Activation& activation, int64_t most_rows);

  const ops::Window& window() const { return window_; }
  uint64_t patch_bytes() const { return float_bytes(extent(0, most_rows_) * channels_ * line_); }

  struct Task {
    const float* pictures;
    const float* weights;
    const float* bias;
    int64_t image;
    int64_t top;
    int64_t rows;
    float* output;  ///< Of the first row.
    int64_t output_step;
    float* patch;
  };
  void run(const Task& task) const;

 private:
  /// The inputs that some outputs read along an axis.
  int64_t extent(size_t axis, int64_t outputs) const {
    return (outputs - 1) * window_.strides[axis] + window_.kernel[axis];
  }
  /// Copies a row of each plane, or of the padding, for the outputs from column `left` on.
  void copy_lines(const Task& task, int64_t y, int64_t left, float* lines) const;

  const Kernels& kernels_;
  ops::Window window_;
  Activation activation_;
  int64_t channels_;
  int64_t filters_;
  int64_t most_rows_;
  int64_t columns_;  ///< The outputs across a patch.
  /// The floats before the padding in each line, which align the copy of the first column.
  int64_t margin_;
  /// A patch has a line of this many floats for each channel of each row.
  int64_t line_;
  std::vector<int32_t> offsets_;
};

}  // namespace ferrule::cpu
