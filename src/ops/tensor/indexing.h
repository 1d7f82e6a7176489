// Where the indices of the Gather and Scatter families point.
#pragma once

#include <cstdint>
#include <span>

#include "ops/operator.h"

namespace ferrule::ops {

// In all of these, input 0 is the data and input 1 the indices.

/// Throws unless the indices fit the data as GatherElements and ScatterElements need.
void check_element_indices(const Inference& rule, int64_t axis);

/// The offset in the data of each element that the indices pick along `axis`. It lies in scratch
/// memory. Throws for an index out of range.
std::span<const int64_t> element_offsets(Call& call, int64_t axis);

/// The shape of what GatherND picks, and ScatterND replaces; nothing if its rank is unknown.
std::optional<Dims> tuple_slices_shape(const Inference& rule, int64_t batch_axes);

/// The contiguous slices of the data that tuples of indices pick.
struct TupleSlices {
  std::span<const int64_t> offsets;  ///< In scratch memory.
  int64_t length;
};

/// Throws for an index out of range.
TupleSlices tuple_slices(Call& call, int64_t batch_axes);

}  // namespace ferrule::ops
