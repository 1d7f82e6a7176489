#pragma once

#include "backends/gpu/device.h"
#include "base/block_pool.h"
#include "ferrule/engine.h"

namespace ferrule::vision {

/// Pooled tensors in the memory from which an engine takes its inputs: the host's or its GPU's. For
/// a GPU it has a stream of its own. One thread uses it at a time.
class DeviceMemory {
 public:
  /// Uses the host's memory.
  DeviceMemory() = default;
  explicit DeviceMemory(const Engine& engine);

  /// Null for the host.
  gpu::Device* gpu() const { return gpu_.get(); }

  /// A tensor whose elements are not initialised.
  Tensor take(DataType type, const Shape& shape);
  /// Queues work on the GPU's stream, and makes its results visible to other streams.
  void on_stream(FunctionRef<void(gpu::Stream&)> work);

  /// Fills `batch` with `parts`, which all have the same size. Any room that is left repeats the
  /// last part.
  void join(std::span<const Tensor* const> parts, Tensor& batch);
  /// The tensor itself, or a copy if it is on the GPU.
  Tensor on_host(const Tensor& tensor);

 private:
  std::shared_ptr<gpu::Device> gpu_;
  std::unique_ptr<gpu::Stream> stream_;
  BlockPool pool_;
};

}  // namespace ferrule::vision
