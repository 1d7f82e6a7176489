// What the C API does with a GPU outside a run.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/gpu/device.h"

namespace ferrule::ortapi {

/// Thread-safe.
class Gpu {
 public:
  /// The GPU that CUDA numbers `number`. Each is opened once and never closed, since CUDA may have
  /// shut down by the time that statics are destroyed. Throws a Device error that says what is
  /// missing.
  static Gpu& numbered(int number);

  gpu::Device& device() const { return *device_; }
  /// Copies between tensors of which at least one is on this GPU, and waits for the copy.
  void copy(const Tensor& from, Tensor& to);
  /// Returns when the work on a caller's cudaStream_t is done.
  void wait_for(void* stream);

 private:
  explicit Gpu(int number);
  void with_stream(std::optional<void*> native, FunctionRef<void(gpu::Stream&)> queue);

  std::shared_ptr<gpu::Device> device_;
  std::mutex mutex_;
  /// Each waiting thread takes a stream of its own, so that none waits for another's work.
  std::vector<std::unique_ptr<gpu::Stream>> idle_streams_;
};

}  // namespace ferrule::ortapi
