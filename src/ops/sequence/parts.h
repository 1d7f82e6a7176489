// Cutting a tensor into parts and joining them, for sequences and loops.
#pragma once

#include <span>

#include "ops/operator.h"

namespace ferrule::ops {

/// A new tensor of `count` positions of `x` along `axis`, which must be within it.
Tensor part_of(const Tensor& x, size_t axis, int64_t start, int64_t count);

/// A new tensor of one position of `x` along `axis`, without that axis.
Tensor layer_of(const Tensor& x, size_t axis, int64_t position);

/// Concatenates tensors along `axis`. Throws if there are none or they do not fit.
Tensor concatenate_parts(std::span<const Value> parts, int64_t axis);

/// Stacks tensors of one shape along a new `axis`. Throws if there are none or they differ.
Tensor stack_layers(std::span<const Value> layers, int64_t axis);

/// `shape` with `size` inserted before `axis`.
Shape with_axis(const Shape& shape, size_t axis, int64_t size);

/// The fact of layer_of()'s result.
Fact layer_fact(const Fact& whole, int64_t axis);

/// The fact of stack_layers()'s result for `count` tensors.
Fact stacked_fact(const Fact& layer, int64_t axis, const Dim& count);

/// What holds for every item of an input. Throws if it is known not to be a sequence.
Fact item_fact(const Inference& rule, size_t input);

}  // namespace ferrule::ops
