// The casts between float32 and the 16-bit floats ("halves") that upcasting adds.
//
// An upcast node's float32 result is followed by a cast that restores the model's type, so that the
// graph stays valid. Readers that are upcast in turn read the float32 value directly, and the
// restoring cast then goes unused.
#pragma once

#include "passes/queries.h"

namespace ferrule::passes {

/// The element type of a tensor, or of the tensors in a sequence.
DataType element_type(const ir::Fact& fact);
/// `fact` with another element type, and without its content.
ir::Fact with_element_type(const ir::Fact& fact, DataType type);
/// Whether it is there, and its elements are float16 or bfloat16.
bool is_half(const Variable* x);
/// Whether `type` holds every element of `tensor` without rounding.
bool holds_exactly(DataType type, const Tensor& tensor);

/// The float32 value that `x` is restored from; null if there is none.
Variable* fp32_source(const Variable* x);

/// A node that casts a value like `from`, which may be a sequence or an optional.
ir::NodeInfo cast_node(const ir::Fact& from, DataType to);
ir::NodeInfo restoring_cast_node(const ir::Fact& from, DataType to);
/// A cast to float32 that is not folded, so that the weights it reads stay in 16 bits.
ir::NodeInfo run_time_cast_node(const ir::Fact& from);

/// Whether this is one of those casts, and folding it would round a value or double its memory.
bool must_stay_a_cast(const Node& node);

}  // namespace ferrule::passes
