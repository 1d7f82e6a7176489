#pragma once

#include <cudnn.h>

#include <set>

#include "backends/cuda/device.h"
#include "backends/cuda/plugin/status.h"

namespace ferrule::cuda {

using CudnnHandle = Owned<cudnnHandle_t, cudnnDestroy>;

/// Needs the stream's device to be the current one.
bool is_being_captured(cudaStream_t stream);

class CudaStream final : public Stream {
 public:
  explicit CudaStream(int ordinal);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override { closing_.emplace(ordinal_); }

  void begin(std::optional<void*> native) override;
  void end() noexcept override;
  bool is_captured() const override { return is_captured_; }
  void wait() override;
  void upload(gpu::Address to, const void* from, size_t bytes) override;
  void download(void* to, gpu::Address from, size_t bytes) override;
  void copy(gpu::Address to, gpu::Address from, size_t bytes) override;
  void rearrange(const gpu::Copy& copy, const gpu::Ref& from, const gpu::Ref& to) override;
  void sample_picture(const gpu::PictureSampling& task) override;
  Fault* fault() override;
  bool has_fault() const override;
  Fault take_fault() override;
  void copy_on_host(void* to, const void* from, size_t bytes) override;
  void mark() override;
  void wait_for_mark() override;
  void launch(const Work& work) override;
  std::unique_ptr<gpu::CapturedGraph> capture(FunctionRef<void()> launches) override;
  void replay(const gpu::CapturedGraph& graph) override;
  double time(FunctionRef<void()> launches) override;

  int ordinal() const { return ordinal_; }
  /// Where work goes now.
  cudaStream_t native() const { return current_; }
  /// Null until a convolution needs it. A cuDNN handle serves one thread at a time.
  CudnnHandle& cudnn() { return cudnn_; }

 private:
  using OwnStream = Owned<cudaStream_t, cudaStreamDestroy>;
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;

  struct HostCopy {
    auto operator<=>(const HostCopy&) const = default;
    static void run(void* copy);

    void* to;
    const void* from;
    size_t bytes;
  };

  void copy_bytes(void* to, const void* from, size_t bytes);

  /// Declared first, so that the GPU stays current while the other members are destroyed.
  std::optional<DeviceGuard> closing_;
  int ordinal_;
  OwnStream own_;
  /// A non-blocking stream for our own captures. Capturing a blocking stream would make other
  /// threads' use of the default stream fail.
  OwnStream for_capture_;
  cudaStream_t current_ = nullptr;
  bool has_begun_ = false;
  bool is_captured_ = false;
  /// CUDA's id of the caller's stream that had the latest work; empty for our own stream. Unlike a
  /// handle, an id is never reused.
  std::optional<unsigned long long> latest_id_;
  /// Marks the end of the latest work on a caller's stream. The caller may destroy that stream
  /// before we wait.
  Event ended_;
  /// The arguments of the host nodes in callers' graphs.
  std::set<HostCopy> captured_copies_;
  /// A Fault in pinned memory. Null until a step that can report one is launched.
  Owned<void*, cudaFreeHost> fault_;
  Event marked_;
  Event started_;
  Event stopped_;
  CudnnHandle cudnn_;
};

}  // namespace ferrule::cuda
