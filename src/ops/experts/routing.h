// How a mixture of experts chooses and weighs the experts of one token.
#pragma once

#include <cstdint>

namespace ferrule::ops {

struct Route {
  int64_t expert;
  float weight;
};

struct Router {
  /// The number of experts that each token goes to.
  int64_t k = 1;
  /// Whether a token's weights are scaled to add up to 1.
  bool normalizes = false;
  /// Phi-3.5-MoE's SparseMixer: each choice is weighed only against the experts that score nearly
  /// as well.
  bool is_sparse_mixer = false;

  /// Writes the `k` routes of a token, best first. The weights are taken from `given`, or if that
  /// is null, from the softmax of the logits. A NaN counts as the best logit, so that it reaches
  /// the result, and a tie goes to the later expert, as in ONNX Runtime.
  void choose(const float* logits, const float* given, int64_t experts, Route* routes) const;
};

}  // namespace ferrule::ops
