// Where a kernel finds its elements, as structs that hold no addresses and can be passed to a
// device by value. A tensor has fewer than 2^31 elements, because a GPU divides 64-bit numbers
// slowly.
#pragma once

#include <cstdint>

namespace ferrule::gpu {

constexpr int kMostAxes = 6;

/// The positions that a kernel visits, in row-major order. There is at least one axis.
struct Axes {
  int rank;
  uint32_t count;
  uint32_t sizes[kMostAxes];
};

/// A strided view. A position's element is at `start` plus the sum of each index times its step.
struct View {
  int32_t start;
  int32_t steps[kMostAxes];
};

/// A strided copy, between floats of any two types or between elements of one other type. A back
/// end may use a view type of its own, which also says where the tensor is.
template <class AnyView>
struct BasicCopy {
  Axes axes;
  AnyView from;
  AnyView to;
  /// If set, positions outside the box [first, last) get the value `fill`, and are not read.
  bool pads;
  uint32_t first[kMostAxes];
  uint32_t last[kMostAxes];
  float fill;
};
using Copy = BasicCopy<View>;

/// A tensor seen as outer x count x inner, on whose middle axis a kernel works.
struct Span {
  uint32_t outer;
  uint32_t count;
  uint32_t inner;
};

/// A window that slides over NHWC (channels-last) images. Each pair is for the height and the
/// width.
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

/// Gather or GatherND: for each of `outer` blocks and each of `count` tuples of indices, copies
/// `inner` consecutive elements.
struct GatherShape {
  uint32_t outer;
  uint32_t outer_step;
  uint32_t count;
  uint32_t inner;
  /// The sizes of the axes that a tuple indexes.
  Axes indexed;
};

/// A normalisation of rows of `count` elements. Row r uses set r % groups of the scales and biases,
/// and each scale and bias applies to `spread` consecutive elements.
struct NormShape {
  uint32_t rows;
  uint32_t count;
  uint32_t groups;
  uint32_t spread;
  float epsilon;
  /// Whether the mean is subtracted, as it is in all but RMSNormalization.
  bool centres;
};

/// The elementwise operators that a formula of floats cannot express: casts, comparisons, logic and
/// integer arithmetic. Each is the ONNX operator of the same name.
enum class ExactOp : uint8_t {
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

/// An index that a kernel found to be out of range.
struct Fault {
  /// The ir::Node of the step; null while there has been no fault.
  const void* node;
  int64_t index;
  int64_t size;
};

}  // namespace ferrule::gpu
