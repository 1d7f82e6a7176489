// The shape analysis that steps share: it turns a bound node into the structs of geometry.h. A
// function returns nothing if those cannot describe the node, which then runs on the CPU.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/gpu/geometry.h"
#include "backends/gpu/step.h"
#include "ops/fused/elementwise.h"
#include "ops/geometry.h"

namespace ferrule::gpu {

/// An iteration over the positions of a shape, with a strided view for each tensor.
struct Walk {
  /// `strides` has one entry for each tensor. Merges neighbouring axes where every view allows it,
  /// and returns nothing if more than kMostAxes are left.
  static std::optional<Walk> of(const Shape& shape, const std::vector<Ints>& strides);

  Axes axes;
  std::vector<View> views;
};

Copy dense_copy(int64_t count);
/// A copy of a box of size `shape`; nothing if it has too many axes.
std::optional<Copy> strided_copy(const Shape& shape, int64_t from_start, const Ints& from_strides,
                                 int64_t to_start, const Ints& to_strides);
/// A copy to a dense tensor of shape `to`, in which `from` starts at `before` and the rest is
/// `fill`. The rank is from 1 to kMostAxes.
Copy padding_copy(const Shape& from, const Ints& from_strides, const Ints& before, const Shape& to,
                  float fill);

/// The standard operators that elementwise_chain() or exact_shape() may accept.
std::vector<std::string> elementwise_types();

/// A chain of elementwise operators on floats. The walk has a view for each input.
struct ElementwiseChain {
  ops::Formula terms;
  Walk walk;
};
std::optional<ElementwiseChain> elementwise_chain(const Binding& binding);

/// One ExactOp. The walk has a view for each input.
struct ExactShape {
  ExactOp op;
  /// Whether it computes in int64 rather than in float32.
  bool is_integer;
  Walk walk;
};
std::optional<ExactShape> exact_shape(const Binding& binding);

/// The axes before the last `kept`.
Shape leading_axes(const Shape& shape, size_t kept);

/// A Linear, MatMul or Gemm of float32 as one product for each position of `batch`.
struct MatMulShape {
  /// Empty if one B serves all, as the batch is then just more rows.
  Shape batch;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  bool is_b_transposed;
};
std::optional<MatMulShape> matmul_shape(const Binding& binding);
/// The strides that find an operand's matrix for each position of a batch.
Ints matrix_strides(const Shape& operand, const Shape& batch);

/// A negative axis counts from the end.
Span span_along(const Shape& shape, int64_t axis);
Span softmax_span(const Binding& binding);
/// For layer, RMS, instance and group normalisation.
std::optional<NormShape> norm_shape(const Binding& binding);

/// A reduction of floats along the span's middle axis, whose result is multiplied by `scale`.
struct ReductionShape {
  Span span;
  BinaryOp op;  ///< Add, Min or Max.
  float scale;
};
std::optional<ReductionShape> reduction_shape(const Binding& binding);

std::optional<GatherShape> gather_shape(const Binding& binding);

/// A GatherElements. The walk goes over the result, and its one view finds the data's element at
/// position 0 of the indexed axis, which has `size` positions that are `step` apart.
struct GatherElementsShape {
  Walk walk;
  uint32_t size;
  uint32_t step;
};
std::optional<GatherElementsShape> gather_elements_shape(const Binding& binding);

/// An Attention of float32. The walk goes over its batch and heads, with a view for each of the
/// operands, which are as ops::attention_matrices() lists them.
struct AttentionShape {
  std::vector<ops::Matrices> operands;
  Walk walk;
};
std::optional<AttentionShape> attention_shape(const Binding& binding);

/// The window of a convolution or a pool in one or two dimensions. Nothing if a position in the
/// padded image would not fit in 32 bits.
std::optional<Window> window_of(const Binding& binding, std::span<const int64_t> kernel);
/// The same for a ConvTranspose in NCHW: the window of the convolution that it is the transpose of.
std::optional<Window> transposed_window_of(const Binding& binding);
/// Whether the window is 1x1, with strides of 1 and no padding.
bool is_pointwise(const Window& w);

}  // namespace ferrule::gpu
