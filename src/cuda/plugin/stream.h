#pragma once

#include <cudnn.h>

#include "cuda/device.h"
#include "cuda/plugin/status.h"

namespace ferrule::cuda {

using CudnnHandle = Owned<cudnnHandle_t, cudnnDestroy>;

class CudaStream final : public Stream {
 public:
  explicit CudaStream(int card);

  void begin(std::optional<void*> native) override;
  void end() noexcept override;
  void wait() override;
  void copy(void* to, const void* from, size_t bytes) override;
  void copy_on_host(void* to, const void* from, size_t bytes) override;
  void mark() override;
  void wait_for_mark() override;
  void launch(const Work& work) override;
  std::unique_ptr<Recording> record(FunctionRef<void()> launches) override;
  void replay(const Recording& recording) override;
  double time(FunctionRef<void()> launches) override;

  int card() const { return card_; }
  /// Where work goes now.
  cudaStream_t native() const { return current_; }
  /// Null until a convolution needs it. A cuDNN handle serves one thread at a time.
  CudnnHandle& cudnn() { return cudnn_; }

 private:
  using OwnStream = Owned<cudaStream_t, cudaStreamDestroy>;
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;

  int card_;
  OwnStream own_;
  /// Recording a stream that keeps order with the default one would break other threads' use of it.
  OwnStream for_recording_;
  cudaStream_t current_ = nullptr;
  bool has_begun_ = false;
  Event ended_;
  Event marked_;
  Event started_;
  Event stopped_;
  CudnnHandle cudnn_;
};

}  // namespace ferrule::cuda
