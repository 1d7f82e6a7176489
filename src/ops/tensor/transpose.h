#pragma once

#include <span>

#include "ops/operator.h"

namespace ferrule::ops {

/// For a Transpose node with an input of this rank: the input's axis that each axis of the output
/// is. Throws if the node's `perm` is not a permutation of that many axes.
Ints transpose_permutation(const ir::NodeInfo& node, size_t rank);

/// Writes to `to` the elements of `from`, read as of the given shape, with its axes permuted.
void copy_permuted(const Tensor& from, const Shape& shape, const Ints& permutation, Tensor& to);

}  // namespace ferrule::ops
