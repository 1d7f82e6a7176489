// CUDA's statuses as errors, and its current device.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "ferrule/error.h"

struct CUctx_st;

namespace ferrule::cuda {

/// `doing` completes "CUDA failed while".
inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next call would report it again.
  throw Error(status == cudaErrorMemoryAllocation ? Error::Kind::Limit : Error::Kind::Device,
              std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status));
}

/// Must be called before the first DeviceGuard is made, because a guard cannot report a failure.
void find_driver_calls();

/// Must surround every call to CUDA or its libraries, including calls that destroy something. On a
/// thread without a context, any such call would start CUDA on device 0. The guard makes a device
/// current, and restores the caller's context when it ends. Meanwhile the thread's capture mode is
/// relaxed, so that allocating and waiting do not invalidate anyone's capture.
///
/// It makes a device the thread's current one, and then puts the caller's context back. Meanwhile
/// the thread's capture mode is relaxed, so that allocating and waiting spoil nobody's capture.
class DeviceGuard {
 public:
  explicit DeviceGuard(int ordinal) noexcept;
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  CUctx_st* previous_context_ = nullptr;
  bool restores_context_ = false;
  cudaStreamCaptureMode other_mode_ = cudaStreamCaptureModeRelaxed;
};

/// Owns a handle of one of NVIDIA's C interfaces. place() is where a creating call puts it.
template <class Handle, auto kDestroy>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle_ != nullptr) kDestroy(handle_);
  }

  Handle* place() { return &handle_; }
  operator Handle() const { return handle_; }  // NOLINT(google-explicit-constructor)

 private:
  Handle handle_ = nullptr;
};

}  // namespace ferrule::cuda
