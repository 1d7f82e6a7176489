// Comparing a model's tensors at two sizes of an input.
#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace ferrule::tools {

/// The size that a model was exported for, and the one that it is tried at.
struct SizeChange {
  int64_t before;
  int64_t after;
  /// Whether it is an input's axis 0, and so may be a batch.
  bool is_first_axis;
};

/// A tensor's shape at both sizes.
struct ShapePair {
  ir::Dims before;
  ir::Dims after;

  /// Both shapes are empty if either is unknown or their ranks differ.
  static ShapePair of(const ir::Variable* at_old, const ir::Variable* at_new) {
    if (at_old == nullptr || at_new == nullptr || !at_old->fact.shape || !at_new->fact.shape ||
        at_old->fact.shape->size() != at_new->fact.shape->size()) {
      return {};
    }
    return {*at_old->fact.shape, *at_new->fact.shape};
  }

  bool changes(size_t axis) const { return differs(before[axis], after[axis]); }
  bool changes() const { return first_change() < before.size(); }
  bool keeps(size_t axis) const {
    return before[axis].is_constant() && same(before[axis], after[axis]);
  }
  /// How many axes of size 1 come just before this one.
  int ones_before(size_t axis) const {
    int count = 0;
    for (; axis > 0 && before[axis - 1].is(1); --axis) ++count;
    return count;
  }
  /// The first axis that changes, or the rank if none does.
  size_t first_change() const {
    size_t axis = 0;
    while (axis < before.size() && !changes(axis)) ++axis;
    return axis;
  }
};

}  // namespace ferrule::tools
