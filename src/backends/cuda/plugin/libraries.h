// The providers of algorithms. Each is thread-safe, and needs its GPU to be the current device.
#pragma once

#include <cublasLt.h>

#include <map>
#include <mutex>

#include "backends/cuda/plugin/cudnn_graph.h"
#include "backends/cuda/plugin/stream.h"

namespace ferrule::cuda {

Algorithms own_algorithms(const Problem& problem, int ordinal, size_t most_workspace);

class Cublas {
 public:
  Cublas();
  Algorithms algorithms(const Gemm& gemm, bool fuses_relu, size_t most_workspace) const;

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

class Cudnn {
 public:
  Algorithms algorithms(const Problem& problem, bool fuses_relu, size_t most_workspace);

 private:
  class Planned;

  /// Created on first use, since creating it loads much of cuDNN.
  cudnnHandle_t handle();

  std::mutex mutex_;
  CudnnHandle handle_;
  /// A cache, because the heuristics take milliseconds and networks repeat their layers.
  std::map<std::vector<int64_t>, CudnnEngines> convolutions_;
};

}  // namespace ferrule::cuda
