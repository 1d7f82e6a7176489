#pragma once

#include "backends/cuda/device.h"
#include "base/block_pool.h"
#include "ferrule/engine.h"

namespace ferrule::vision {

/// Pooled tensors where an engine takes its inputs: in the host's memory, or in its GPU's, with a
/// stream of their own. One thread uses it at a time.
class DeviceMemory {
 public:
  /// The host's.
  DeviceMemory() = default;
  explicit DeviceMemory(const Engine& engine);

  /// Null for the host.
  cuda::Device* gpu() const { return gpu_.get(); }

  /// Its elements are not set.
  Tensor take(DataType type, const Shape& shape);
  /// Queues work on the GPU's stream, and waits for it.
  void on_stream(FunctionRef<void(cuda::Stream&)> work);

  /// Fills `batch` with `parts`, each of one size, and the last of them again for any room left.
  void join(std::span<const Tensor* const> parts, Tensor& batch);
  /// The tensor itself, or a copy if it is on the GPU.
  Tensor on_host(const Tensor& tensor);

 private:
  std::shared_ptr<cuda::Device> gpu_;
  std::unique_ptr<cuda::Stream> stream_;
  BlockPool pool_;
};

}  // namespace ferrule::vision
