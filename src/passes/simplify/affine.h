// Constant per-channel affine transforms, and folding them into weights.
#pragma once

#include <optional>
#include <vector>

#include "passes/rewriter.h"

namespace ferrule::passes {

/// y = x * scale + shift, with one entry for each channel.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;

  bool scales() const;
};

/// What a BatchNormalization, Add, Sub, Mul or Div does to `x`, if that is a constant scale and
/// shift of each of the `channels` on `axis`. `x` must be the first operand of a Sub or a Div.
std::optional<Affine> affine_of(const Node& node, const Variable* x, size_t axis, int64_t channels);

/// The weights and the bias that result from folding `affine` into a node's inputs 1 and 2. Nothing
/// if those are not float32 constants, or if folding would round a sum that was exact. The channels
/// are the weights' `axis`.
Variables fold_affine(Builder& add, const Node& node, const Affine& affine, int64_t axis);

}  // namespace ferrule::passes
