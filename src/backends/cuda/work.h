// The arguments of our own CUDA kernels, as structs that are passed to the device by value. The
// types from gpu/geometry.h say where elements lie; these add the device pointers. Every kernel
// reads and writes floats of whichever type a Ref names, and computes in float32.
//
// A tensor has fewer than 2^31 elements, because a GPU divides 64-bit numbers slowly. Every kernel
// reads and writes floats of whichever type a Ref names, and computes in float32.
#pragma once

#include <algorithm>
#include <cstdint>
#include <variant>

#include "backends/gpu/geometry.h"
#include "base/activation.h"
#include "base/sampling.h"
#include "ferrule/tensor.h"

namespace ferrule::cuda {

using gpu::Axes;
using gpu::Fault;
using gpu::kMostAxes;
using gpu::Span;
using gpu::Window;

/// Elements in device memory; null for an operand that is left out.
struct Ref {
  void* data = nullptr;
  DataType type = DataType::Undefined;
};

/// A gpu::View together with the tensor that it indexes.
struct View {
  Ref ref;
  int32_t start;
  int32_t steps[kMostAxes];
};

inline View view_of(const gpu::View& view, const Ref& ref = {}) {
  View result{ref, view.start};
  std::copy_n(view.steps, kMostAxes, result.steps);
  return result;
}

using Copy = gpu::BasicCopy<View>;

inline Copy copy_between(const gpu::Copy& copy, const Ref& from, const Ref& to) {
  Copy result{copy.axes, view_of(copy.from, from), view_of(copy.to, to), copy.pads};
  std::copy_n(copy.first, kMostAxes, result.first);
  std::copy_n(copy.last, kMostAxes, result.last);
  result.fill = copy.fill;
  return result;
}

/// Concat or Split: copies between the rows of `whole` and the rows of several tensors that lie
/// side by side in it.
struct Parts {
  static constexpr int kMostParts = 32;

  struct Part {
    Ref ref;
    uint32_t first;  ///< Its first column in `whole`, where the previous part ends.
    uint32_t width;
  };

  Ref whole;
  uint32_t rows;
  uint32_t width;
  /// True for Concat, which writes `whole`.
  bool joins;
  int count;
  Part parts[kMostParts];
};

/// A chain of elementwise operators on floats, as ops::Formula describes it.
struct Formula {
  static constexpr int kMostInputs = 16;
  static constexpr int kMostTerms = 32;

  struct Term {
    int8_t first;
    int8_t second;
    bool is_binary;
    /// Whether a term other than the next one reads it.
    bool is_kept;
    BinaryOp op;
    Activation activation;
  };

  Axes axes;
  int input_count;
  int term_count;
  View inputs[kMostInputs];
  Term terms[kMostTerms];
  Ref output;
};

/// One elementwise operator on floats, integers or bools. It is exact on integers.
struct Exact {
  using Op = gpu::ExactOp;

  Op op;
  /// Whether it computes in int64 rather than in float32.
  bool is_whole;
  Axes axes;
  View inputs[3];
  Ref output;
};

struct Gather : gpu::GatherShape {
  Ref data;
  Ref indices;
  Ref output;
  Fault* fault;
  const void* node;
};

/// Gives each position the element of `data` that its index selects along one axis.
struct GatherElements {
  Axes axes;
  View data;  ///< Its step along the indexed axis is 0.
  Ref indices;
  Ref output;
  uint32_t size;
  uint32_t step;
  Fault* fault;
  const void* node;
};

/// Divides integers by a positive constant.
struct Divide {
  /// A remainder has the sign of x, and a modulo is never negative.
  enum class Result : uint8_t { Quotient, Remainder, Modulo };

  Ref x;
  Ref y;
  uint32_t count;
  int64_t divisor;
  Result result;
};

/// A softmax or a norm splits a row into parts if it is too long for one block's registers.
constexpr uint32_t kLongestWholeRow = 8192;
constexpr uint32_t kRowPart = 4096;

/// The summary of one part of a row: its maximum or mean, and sums relative to that centre.
struct RowSummary {
  float centre;
  float sums[2];
};

struct Softmax {
  Ref x;
  Ref y;
  Span span;
  bool takes_log;
  RowSummary* summaries;  ///< Room for one for each part.
};

struct Normalize : gpu::NormShape {
  Ref x;
  Ref scale;
  Ref shift;
  Ref y;
  RowSummary* summaries;  ///< Room for one for each part.
};

/// Reduces each run of `part` consecutive positions along the axis. The last run may be shorter.
struct Reduce {
  Ref x;
  Ref y;
  Span span;
  BinaryOp op;  ///< Add, Min or Max.
  float scale;
  uint32_t part;
};

/// ArgMax or ArgMin. Both point at a NaN if there is one.
struct ArgExtreme {
  Ref x;
  Ref y;
  Span span;
  bool wants_largest;
  bool prefers_last;
};

/// TopK of numbers of up to 32 bits. The results are sorted, and either one may be omitted.
struct TopK {
  Ref x;
  Ref values;
  Ref indices;
  Span span;
  uint32_t k;
  /// A longer row is split into parts of this length, and only the best k of each part go on to the
  /// next launch.
  uint32_t part;
  bool wants_largest;
  uint64_t* shortlists;  ///< Room for the candidates that every launch passes on.
};

/// The positions that `count` blocks find, up to `room` each, as ops/fused/positions.h describes.
struct Selection {
  uint32_t count;
  uint32_t room;
  uint32_t size;  ///< Of `positions` and of `members`.
  // Scratch memory for the blocks' own lists.
  uint32_t* lengths;
  uint32_t* members;
  int64_t* positions;
  int64_t* total;
};

/// ferrule::NonMaxSuppression, with a list for each class of each image.
struct Suppress {
  Ref boxes;
  Ref scores;
  uint32_t classes;
  uint32_t count;  ///< The boxes of an image.
  float most_overlap;
  float least_score;
  bool has_least_score;
  bool is_centred;
  Selection selection;
};

/// ferrule::NonZero, with one list for each segment of x.
struct NonZero {
  Ref x;
  Selection selection;
};

/// Converts flat positions to indices: one row for each position or, with `by_axis`, one row for
/// each axis.
struct Unravel {
  const int64_t* positions;
  int64_t* y;
  Axes axes;
  uint32_t count;
  bool by_axis;
};

/// Each position of the new axis is the weighted sum of `width` positions of the old one.
struct Resample {
  Ref x;
  Ref y;
  Span span;  ///< Of y.
  uint32_t old_count;
  uint32_t width;
  const int64_t* indices;
  const float* weights;  ///< Null if the width is 1.
};

struct Pool {
  Ref x;
  Ref y;
  Window window;
  bool is_max;
  bool counts_padding;
};

/// activation(convolution + bias + addend), with one filter for each channel.
struct Depthwise {
  Ref x;
  Ref weights;  ///< Height x width x channels, in float32.
  Ref bias;
  Ref addend;
  Ref y;
  Window window;
  Activation activation;
};

/// Turns a picture into a model's input. Every pointer in `sampling` is a device pointer.
struct SamplePicture {
  Sampling sampling;
  Ref y;  ///< Floats, or uint8.
  int32_t height;
  int32_t width;
  bool is_channels_last;
};

using Work = std::variant<Copy, Formula, Exact, Gather, Softmax, Normalize, Reduce, Resample, Pool,
                          Depthwise, SamplePicture, Parts, GatherElements, Divide, ArgExtreme, TopK,
                          Suppress, NonZero, Unravel>;

}  // namespace ferrule::cuda
