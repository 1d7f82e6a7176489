// The operators' builder, with the few helpers that Paddle.js's operators share.
#pragma once

#include <optional>
#include <vector>

#include "ops/builder.h"

namespace ferrule::paddlejs {

constexpr int kOpset = 17;

/// While the graph is built, a variable's `fact` has its inferred shape, and `declared` has the
/// shape that the file gives it.
using ops::Variable;
using ops::Variables;
using Sizes = std::vector<int64_t>;

const ir::Dims& shape_of(Variable* x);
inline int64_t rank_of(Variable* x) { return std::ssize(shape_of(x)); }
/// Normalizes an axis of `x`, which may be negative, to [0, rank).
int64_t axis_of(Variable* x, int64_t axis);
/// The axes [first, last).
Sizes axes_from(int64_t first, int64_t last);
/// Negative sizes become unknown.
ir::Dims stated_dims(const Sizes& sizes);
/// The inferred sizes of `x` or, if any is free, its declared sizes.
std::optional<Sizes> stated_sizes(Variable* x);

class Builder : public ops::Builder {
 public:
  Builder(ir::Graph& graph, Namer namer) : ops::Builder(graph, kOpset, std::move(namer)) {}

  /// A float32 constant of rank 0.
  Variable* real(float value) { return scalar(value, DataType::Float32); }

  /// Like reshape(), but adds no node if `x` already has these sizes.
  Variable* reshape_if_needed(Variable* x, const Sizes& sizes);
  Variable* slice(Variable* x, int64_t axis, int64_t start, int64_t end);
  /// Adds leading axes of size 1 until `x` has this rank.
  Variable* unsqueeze_to(Variable* x, int64_t rank);
  /// Fixes `x` at its declared shape, for operators that cannot be written for free sizes. A run
  /// with any other shape fails here.
  Variable* fix_shape(Variable* x);
};

}  // namespace ferrule::paddlejs
