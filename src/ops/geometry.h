// The memory layout of some operators' operands, for the fast kernels of any device. Each function
// takes an Inference that has run on concrete shapes.
#pragma once

#include <optional>
#include <vector>

#include "base/shapes.h"
#include "ops/inference.h"

namespace ferrule::ops {

/// A tensor seen as outer x count x inner, on whose middle axis an operator works.
struct AxisSpan {
  int64_t outer = 1;
  int64_t count = 1;
  int64_t inner = 1;
};

/// The axes that a reduction or a global pool reduces. Nothing unless they are known and adjacent.
std::optional<AxisSpan> reduced_span(Inference& rule);

/// The axes that Softmax or LogSoftmax normalizes.
AxisSpan softmax_span(const Inference& rule);

/// The row length of a LayerNormalization or RMSNormalization. Nothing if the node outputs its
/// statistics, or if its parameters do not have exactly one element per row element.
std::optional<int64_t> normalized_width(const Inference& rule);

/// Tile's result as a strided view of its input, which must not be empty. Each axis becomes two, of
/// which the outer repeats. Those of size 1 are left out.
struct TiledView {
  TiledView(const Shape& from, const Shape& to);

  Shape shape;
  Ints strides;
};

/// A strided batch of matrices within a tensor. An axis of size 1 has stride 0.
struct Matrices {
  int64_t rows() const { return shape[shape.size() - 2]; }
  int64_t columns() const { return shape.back(); }
  int64_t row_step() const { return strides[shape.size() - 2]; }
  bool has_dense_rows() const { return columns() == 1 || strides.back() == 1; }
  bool has_dense_columns() const { return rows() == 1 || row_step() == 1; }
  /// The strides of the batch axes, broadcast to `rank` of them.
  Ints batch_strides(size_t rank) const;

  int64_t start = 0;
  Shape shape;
  Ints strides;
};

/// The matrices of a ferrule::Attention: q, k, v, the result, the mask and the fill. A missing one
/// is described as a single row. Nothing if an operand is empty or a vector, or if broadcasting a
/// mask would add queries or keys.
std::optional<std::vector<Matrices>> attention_matrices(const Inference& rule);

}  // namespace ferrule::ops
