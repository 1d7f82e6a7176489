// What each of our own GPU kernels is told: plain data, which goes to the device as it is.
//
// A tensor has fewer than 2^31 elements, because a GPU divides 64-bit numbers slowly. Every kernel
// reads and writes floats of whichever type a Ref names, and computes in float32.
#pragma once

#include <cstdint>
#include <variant>

#include "base/activation.h"
#include "base/sampling.h"
#include "ferrule/tensor.h"

namespace ferrule::cuda {

/// Elements in device memory; null for an operand that is left out.
struct Ref {
  void* data = nullptr;
  DataType type = DataType::Undefined;
};

constexpr int kMostAxes = 6;

/// The positions that a kernel visits, in row-major order. There is at least one axis.
struct Axes {
  int rank;
  uint32_t count;
  uint32_t sizes[kMostAxes];
};

/// Where a tensor's element for each of those positions lies.
struct View {
  Ref ref;
  int32_t start;
  int32_t steps[kMostAxes];
};

/// Copies between floats of any two types, or between elements of one other type.
struct Copy {
  Axes axes;
  View from;
  View to;
  /// If set, floats outside the box [first, last) are `fill`, and are not read.
  bool pads;
  uint32_t first[kMostAxes];
  uint32_t last[kMostAxes];
  float fill;
};

/// Copies between the rows of `whole` and those of several tensors that lie side by side in them.
struct Parts {
  static constexpr int kMostParts = 32;

  struct Part {
    Ref ref;
    uint32_t first;  ///< Its first column in the whole; that at which the one before it ends.
    uint32_t width;
  };

  Ref whole;
  uint32_t rows;
  uint32_t width;
  /// Whether it is the whole that is written.
  bool joins;
  int count;
  Part parts[kMostParts];
};

/// A formula of floats, as ops::Formula describes it.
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

/// One operator on floats, integers or bools; exact on integers. Each is ONNX's of that name.
struct Exact {
  enum class Op : uint8_t {
    Cast,
    Where,
    Not,
    And,
    Or,
    Xor,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Sub,
    Mul,
    Min,
    Max,
    IsNaN,
    Floor,
    Ceil,
    Pow,
  };

  Op op;
  /// Whether it computes in int64 rather than in float32.
  bool is_whole;
  Axes axes;
  View inputs[3];
  Ref output;
};

/// An index that was out of range. It lies in pinned memory, where the host can read it.
struct Fault {
  const void* node;
  int64_t index;
  int64_t size;
};

/// For each of `outer` blocks and each of `count` tuples of indices, a run of `inner` elements.
struct Gather {
  Ref data;
  Ref indices;
  Ref output;
  uint32_t outer;
  uint32_t outer_step;
  uint32_t count;
  uint32_t inner;
  /// The sizes of the axes that a tuple indexes.
  Axes indexed;
  Fault* fault;
  const void* node;
};

/// Gives each position the element of `data` that its index names along one axis.
struct GatherElements {
  Axes axes;
  View data;  ///< Whose step along that axis is 0.
  Ref indices;
  Ref output;
  uint32_t size;
  uint32_t step;
  Fault* fault;
  const void* node;
};

/// Divides integers by a positive one.
struct Divide {
  /// A remainder has the sign of x, and a modulo is never negative.
  enum class Result : uint8_t { Quotient, Remainder, Modulo };

  Ref x;
  Ref y;
  uint32_t count;
  int64_t divisor;
  Result result;
};

/// A tensor seen as outer x count x inner, on whose middle axis a kernel works.
struct Span {
  uint32_t outer;
  uint32_t count;
  uint32_t inner;
};

/// A softmax or a norm cuts a row that is too long for one block's registers into parts.
constexpr uint32_t kLongestWholeRow = 8192;
constexpr uint32_t kRowPart = 4096;

/// What is kept of such a part: its maximum or its mean, and sums that are relative to that.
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

/// Normalises rows of `count` elements. Row r has the (r % groups)th set of parameters, each of
/// which serves `spread` neighbouring elements.
struct Normalize {
  Ref x;
  Ref scale;
  Ref shift;
  Ref y;
  uint32_t rows;
  uint32_t count;
  uint32_t groups;
  uint32_t spread;
  float epsilon;
  bool centres;
  RowSummary* summaries;  ///< Room for one for each part.
};

/// Combines each `part` neighbouring positions of the axis, or as many as are left at its end.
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

/// Of numbers of up to 32 bits. The results are sorted, and either may be left out.
struct TopK {
  Ref x;
  Ref values;
  Ref indices;
  Span span;
  uint32_t k;
  /// While a row is longer than this, only the best k of each such part go on to the next launch.
  uint32_t part;
  bool wants_largest;
  uint64_t* shortlists;  ///< Room for all that go on, from all launches.
};

/// Positions that `count` blocks find, up to `room` each, as ops/fused/positions.h describes them.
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

/// ferrule::NonZero, with a list for each stretch of x.
struct NonZero {
  Ref x;
  Selection selection;
};

/// Turns flat positions into a row of indices for each of them or, `by_axis`, for each axis.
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

/// A window that slides over channels-last images. Each pair is for the height and the width.
struct Window {
  int32_t images;
  int32_t channels;
  int32_t input[2];
  int32_t output[2];
  int32_t kernel[2];
  int32_t strides[2];
  int32_t dilations[2];
  int32_t pads_begin[2];
  int32_t pads_end[2];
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

/// Makes a model's input of a picture. All that `sampling` points to is on the device.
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
