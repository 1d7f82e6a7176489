// What the tests of our own kernels share.
#pragma once

#include "gpu_kernels/inputs.h"

namespace ferrule::testing {

/// How many "kernels" or "blocks" the stand-in starts in a first run of the graph.
inline int64_t started_in_a_run(const TestGraph& g, const char* what) {
  GraphOnGpu on_gpu(g);
  const int64_t before = standin_count(what);
  on_gpu.run(g.random_inputs());
  return standin_count(what) - before;
}

}  // namespace ferrule::testing
