// The operators' builder, with the few helpers that Paddle.js's operators share.
#pragma once

#include <initializer_list>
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
/// The sizes of `x`, for an operator that cannot notice others in a run. Throws if any is free.
Shape fixed_sizes(Variable* x);

class Builder : public ops::Builder {
 public:
  Builder(ir::Graph& graph, Namer namer) : ops::Builder(graph, kOpset, std::move(namer)) {}

  // These overloads take braced lists as they are. Making and destroying a vector at each of the
  // many calls would add kilobytes to the browser module.
  using Inputs = std::initializer_list<Variable*>;
  using Integers = std::initializer_list<int64_t>;
  using ops::Builder::operator(), ops::Builder::integers, ops::Builder::reshape,
      ops::Builder::transpose;
  Variable* operator()(const char* op_type, Inputs inputs);
  /// Adds a node that has one integer attribute.
  Variable* operator()(const char* op_type, Inputs inputs, const char* name, int64_t value);
  Variable* integers(Integers values);
  Variable* reshape(Variable* x, Integers sizes);
  Variable* transpose(Variable* x, Integers order);
  Variable* concat(const Variables& parts, int64_t axis);

  /// A float32 constant of rank 0.
  Variable* real(float value) { return scalar(value, DataType::Float32); }
  /// A float32 constant of rank 1.
  Variable* reals(const std::vector<float>& values);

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
