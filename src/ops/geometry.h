// Where the elements of some operators lie, for the fast steps of any device. Each function takes
// a rule that has run on concrete shapes.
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

/// Of a reduction or a global pool. Nothing unless its axes are known and are neighbours.
std::optional<AxisSpan> reduced_span(Inference& rule);

/// Of Softmax or LogSoftmax.
AxisSpan softmax_span(const Inference& rule);

/// The length of the rows of a LayerNormalization or RMSNormalization. Nothing if it gives its
/// statistics, or unless its parameters have just one element for each of a row's.
std::optional<int64_t> normalized_width(const Inference& rule);

/// A batch of matrices that lie anywhere in a tensor. An axis of size 1 has the stride 0.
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

/// Of ferrule::Attention: q, k, v, the result, the mask and the fill, of which a missing one is a
/// single row. Nothing if an operand is empty or a vector, or if a mask adds queries or keys.
std::optional<std::vector<Matrices>> attention_matrices(const Inference& rule);

}  // namespace ferrule::ops
