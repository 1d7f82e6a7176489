// Inputs for the tests in this folder, which are part of each GPU back end's test program. That
// program supplies on_gpu.h.
#pragma once

#include <cmath>

#include "on_gpu.h"

namespace ferrule::testing {

/// `x`, which has an even number of elements, with its neighbours swapped by a MatMul. In fp16 and
/// bf16 its readers therefore get it in 16 bits.
inline Variable* from_gemm(TestGraph& g, Variable* x) {
  Variable* swap = g.constant(Tensor::from<float>({2, 2}, {0, 1, 1, 0}));
  const Shape shape = x->fact.sizes();
  return g.reshape(g("MatMul", {g.reshape(x, {-1, 2}), swap}), {shape.begin(), shape.end()});
}

/// Whole numbers below `bound` in size, so with many ties, and zeros of both signs.
inline Tensor with_ties(const Shape& shape, float bound, int64_t non_finite_period = 0) {
  Tensor x =
      non_finite_period > 0 ? with_non_finite(shape, non_finite_period) : random_tensor(shape, 1);
  for (float& value : std::span(x.data<float>(), x.size())) value = std::trunc(value * bound);
  return x;
}

}  // namespace ferrule::testing
