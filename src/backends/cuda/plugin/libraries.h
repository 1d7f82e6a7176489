// The providers of algorithms. Each is thread-safe, and needs its card to be the current one.
#pragma once

#include <cublasLt.h>

#include <map>
#include <mutex>

#include "backends/cuda/plugin/cudnn_graph.h"
#include "backends/cuda/plugin/stream.h"

namespace ferrule::cuda {

Algorithms own_algorithms(const Problem& problem, int card, size_t most_workspace);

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

  /// Made when it is first needed, since that loads much of cuDNN.
  cudnnHandle_t handle();

  std::mutex mutex_;
  CudnnHandle handle_;
  /// The heuristics take milliseconds, and networks repeat their layers.
  std::map<std::vector<int64_t>, CudnnEngines> convolutions_;
};

}  // namespace ferrule::cuda
