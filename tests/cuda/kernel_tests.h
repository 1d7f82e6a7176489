// What the tests of our own kernels share.
#pragma once

#include "on_gpu.h"

namespace ferrule::testing {

/// `x`, which has an even number of elements, with its neighbours swapped by a MatMul. In fp16 and
/// bf16 its readers therefore get it in 16 bits.
inline Variable* from_gemm(TestGraph& g, Variable* x) {
  Variable* swap = g.constant(Tensor::from<float>({2, 2}, {0, 1, 1, 0}));
  const Shape shape = x->fact.sizes();
  return g.reshape(g("MatMul", {g.reshape(x, {-1, 2}), swap}), {shape.begin(), shape.end()});
}

/// How many "kernels" or "blocks" the stand-in starts in a first run of the graph.
inline int64_t started_in_a_run(const TestGraph& g, const char* what) {
  GraphOnGpu on_gpu(g);
  const int64_t before = standin_count(what);
  on_gpu.run(g.random_inputs());
  return standin_count(what) - before;
}

}  // namespace ferrule::testing
