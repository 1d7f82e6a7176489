// NVIDIA's libraries. Each class is thread-safe, and needs its card to be the current one.
#pragma once

#include <cublasLt.h>

#include <mutex>

#include "cuda/plugin/stream.h"

namespace ferrule::cuda {

class Cublas {
 public:
  Cublas();
  Algorithms algorithms(const Product& product, size_t most_workspace) const;

 private:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

class Cudnn {
 public:
  Algorithms algorithms(const Convolution& convolution, size_t most_workspace);

 private:
  std::mutex mutex_;
  CudnnHandle handle_;  ///< For the heuristic, and made when that is first asked.
};

}  // namespace ferrule::cuda
