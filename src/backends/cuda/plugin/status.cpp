#include "backends/cuda/plugin/status.h"

#include <cuda.h>

namespace ferrule::cuda {
namespace {

/// The runtime cannot tell a thread that has no context from one on device 0, and going back there
/// with cudaSetDevice would create a context on that device. The driver can do both.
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
OnCard::OnCard(int card) noexcept {
  context_calls().get(&previous_context_);
  int current = 0;
  if (previous_context_ == nullptr || cudaGetDevice(&current) != cudaSuccess || current != card) {
    cudaSetDevice(card);
    // To a thread without a context, device 0 is the current one already.
    restores_context_ = previous_context_ != nullptr || card != 0;
  }
  cudaThreadExchangeStreamCaptureMode(&other_mode_);
}

OnCard::~OnCard() {
  cudaThreadExchangeStreamCaptureMode(&other_mode_);
  if (restores_context_) context_calls().set(previous_context_);
}

}  // namespace ferrule::cuda
