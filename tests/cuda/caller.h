// A program's own use of CUDA, beside the engine's.
#pragma once

#include <cuda_runtime_api.h>

#include "on_gpu.h"

namespace ferrule::testing {

template <class Function>
Function* cuda_function(Function* real, const char* name) {
  if (!is_on_standin()) return real;
  return reinterpret_cast<Function*>(plugin_symbol(name));
}

/// Calls a function of the stand-in, or else of this program's own copy of CUDA's runtime.
#define CUDA_CALL(name, ...) cuda_function(&(name), #name)(__VA_ARGS__)
#define EXPECT_CUDA(name, ...) EXPECT_EQ(cuda_function(&(name), #name)(__VA_ARGS__), cudaSuccess)

/// On the current device.
class CallerStream {
 public:
  using Graph = std::shared_ptr<CUgraphExec_st>;

  explicit CallerStream(unsigned flags = cudaStreamNonBlocking) {
    EXPECT_CUDA(cudaStreamCreateWithFlags, &stream_, flags);
  }
  CallerStream(const CallerStream&) = delete;
  CallerStream& operator=(const CallerStream&) = delete;
  ~CallerStream() { EXPECT_CUDA(cudaStreamDestroy, stream_); }

  cudaStream_t get() const { return stream_; }
  void wait() const { EXPECT_CUDA(cudaStreamSynchronize, stream_); }

  /// Between any two kinds of memory. It is done on return.
  void copy(Tensor to, const Tensor& from) const {
    EXPECT_CUDA(cudaMemcpyAsync, to.raw_data(), from.raw_data(), to.byte_size(), cudaMemcpyDefault,
                stream_);
    wait();
  }

  Tensor on_host(const Tensor& tensor) const {
    Tensor result(tensor.type(), tensor.shape());
    copy(result, tensor);
    return result;
  }

  Graph capture(FunctionRef<void()> work,
                cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) const {
    EXPECT_CUDA(cudaStreamBeginCapture, stream_, mode);
    EXPECT_NO_THROW(work());
    cudaGraph_t graph = nullptr;
    EXPECT_CUDA(cudaStreamEndCapture, stream_, &graph);
    if (graph == nullptr) throw std::runtime_error("the capture was invalidated");
    cudaGraphExec_t made = nullptr;
    EXPECT_CUDA(cudaGraphInstantiate, &made, graph, 0);
    EXPECT_CUDA(cudaGraphDestroy, graph);
    return {made, [](cudaGraphExec_t owned) { EXPECT_CUDA(cudaGraphExecDestroy, owned); }};
  }

  /// It is done on return.
  void launch(const Graph& graph) const {
    EXPECT_CUDA(cudaGraphLaunch, graph.get(), stream_);
    wait();
  }

 private:
  cudaStream_t stream_ = nullptr;
};

}  // namespace ferrule::testing
