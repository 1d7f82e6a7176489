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
  explicit CudaStream(int card);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override { closing_.emplace(card_); }

  void begin(std::optional<void*> native) override;
  void end() noexcept override;
  bool is_captured() const override { return is_captured_; }
  void wait() override;
  void copy(void* to, const void* from, size_t bytes) override;
  void copy_on_host(void* to, const void* from, size_t bytes) override;
  void mark() override;
  void wait_for_mark() override;
  void launch(const Work& work) override;
  std::unique_ptr<CudaGraph> capture(FunctionRef<void()> launches) override;
  void replay(const CudaGraph& graph) override;
  double time(FunctionRef<void()> launches) override;

  int card() const { return card_; }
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

  /// First, so that it lasts while the other members are destroyed.
  std::optional<OnCard> closing_;
  int card_;
  OwnStream own_;
  /// Capturing a stream that keeps order with the default one would break other threads' use of it.
  OwnStream for_capture_;
  cudaStream_t current_ = nullptr;
  bool has_begun_ = false;
  bool is_captured_ = false;
  /// CUDA's number for the caller's stream that had the latest work; nothing for our own. Unlike a
  /// handle, it never comes back for another stream.
  std::optional<unsigned long long> latest_id_;
  /// The end of the latest work on a caller's stream, which may be gone by the time it is needed.
  Event ended_;
  /// The arguments of the host nodes in callers' graphs.
  std::set<HostCopy> captured_copies_;
  Event marked_;
  Event started_;
  Event stopped_;
  CudnnHandle cudnn_;
};

}  // namespace ferrule::cuda
