// CUDA's statuses as errors, and its current device.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "ferrule/error.h"

namespace ferrule::cuda {

/// `doing` completes "CUDA failed while".
inline void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next call would report it again.
  throw Error(status == cudaErrorMemoryAllocation ? Error::Kind::Limit : Error::Kind::Device,
              std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status));
}

/// Makes a card the thread's current one, and then puts the caller's back.
class OnCard {
 public:
  explicit OnCard(int card) noexcept {
    // A failure here shows in the call that follows.
    switched_ = cudaGetDevice(&previous_) == cudaSuccess && previous_ != card;
    if (switched_) cudaSetDevice(card);
  }
  OnCard(const OnCard&) = delete;
  OnCard& operator=(const OnCard&) = delete;
  ~OnCard() {
    if (switched_) cudaSetDevice(previous_);
  }

 private:
  int previous_ = 0;
  bool switched_;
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
