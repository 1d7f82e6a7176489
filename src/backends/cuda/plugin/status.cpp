#include "backends/cuda/plugin/status.h"

#include <cuda.h>

namespace ferrule::cuda {
namespace {

/// CUDA's runtime cannot tell a thread without a context from one on device 0, and restoring device
/// 0 with cudaSetDevice would create a context there. The driver API can read and restore the
/// context itself.
struct ContextCalls {
  ContextCalls() noexcept {
    const auto find = [&](const char* name, auto& function) {
      if (status != cudaSuccess) return;
      status = cudaGetDriverEntryPointByVersion(name, reinterpret_cast<void**>(&function), 13000,
                                                cudaEnableDefault, nullptr);
    };
    find("cuCtxGetCurrent", get);
    find("cuCtxSetCurrent", set);
  }

  cudaError_t status = cudaSuccess;
  decltype(&cuCtxGetCurrent) get = nullptr;
  decltype(&cuCtxSetCurrent) set = nullptr;
};

const ContextCalls& context_calls() {
  static const ContextCalls calls;
  return calls;
}

}  // namespace

void find_driver_calls() { check(context_calls().status, "starting"); }

// A failure here shows in the call that follows.
DeviceGuard::DeviceGuard(int ordinal) noexcept {
  context_calls().get(&previous_context_);
  int current = 0;
  if (previous_context_ == nullptr || cudaGetDevice(&current) != cudaSuccess ||
      current != ordinal) {
    cudaSetDevice(ordinal);
    // To a thread without a context, device 0 is the current one already.
    restores_context_ = previous_context_ != nullptr || ordinal != 0;
  }
  cudaThreadExchangeStreamCaptureMode(&other_mode_);
}

DeviceGuard::~DeviceGuard() {
  cudaThreadExchangeStreamCaptureMode(&other_mode_);
  if (restores_context_) context_calls().set(previous_context_);
}

}  // namespace ferrule::cuda
