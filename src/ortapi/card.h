// What the C API does with a GPU outside a run.
#pragma once

#include <memory>
#include <mutex>

#include "backends/cuda/device.h"

namespace ferrule::ortapi {

/// Thread-safe.
class Card {
 public:
  /// Each is opened once and never closed, since CUDA may be gone by the time that statics are
  /// destroyed. Throws a Device error that says what is missing.
  static Card& numbered(int number);

  cuda::Device& device() const { return *device_; }
  /// Between the host and the card, either way. It is done on return.
  void copy(void* to, const void* from, size_t bytes);
  /// Returns when the work on a caller's cudaStream_t is done.
  void wait_for(void* stream);

 private:
  explicit Card(int number);
  void with_stream(std::optional<void*> native, FunctionRef<void(cuda::Stream&)> queue);

  std::shared_ptr<cuda::Device> device_;
  std::mutex mutex_;
  /// Each waiting thread has its own, so that none waits for another's work.
  std::vector<std::unique_ptr<cuda::Stream>> idle_streams_;
};

}  // namespace ferrule::ortapi
