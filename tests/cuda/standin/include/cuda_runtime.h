// Takes the place of CUDA's header of this name, so that a C++ compiler can compile kernels.
// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#pragma once

#include <cuda_runtime_api.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#undef __forceinline__
// Blocks run one after another, so they can all have the same memory.
#define __shared__ static
#define __launch_bounds__(...)
#define __grid_constant__
#define __forceinline__ inline

using std::isnan;

inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;

void __syncthreads();
void __syncwarp();
inline void __threadfence_system() {}
unsigned __ballot_sync(unsigned mask, bool vote);
unsigned __shfl_sync(unsigned mask, unsigned value, int lane);
inline float __shfl_sync(unsigned mask, float value, int lane) {
  return std::bit_cast<float>(__shfl_sync(mask, std::bit_cast<unsigned>(value), lane));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % 32) ^ flip);
}

// A thread runs undisturbed from one barrier to the next.
inline unsigned atomicAdd(unsigned* total, unsigned term) {
  return std::exchange(*total, *total + term);
}

inline int __clz(unsigned bits) { return std::countl_zero(bits); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
/// A product that is rounded before anything is added to it.
inline float __fmul_rn(float a, float b) {
  const volatile float product = a * b;
  return product;
}

namespace standin {
cudaError_t launch_grid(const cudaLaunchConfig_t& config, std::function<void()> thread);
bool may_have_shared_memory(const void* kernel, size_t bytes);
}  // namespace standin

template <class Task>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Task),
                               const Task& task) {
  static_assert(sizeof(Task) <= 4096, "a kernel's parameters must fit in 4 KB");
  if (!standin::may_have_shared_memory(reinterpret_cast<const void*>(kernel),
                                       config->dynamicSmemBytes)) {
    return cudaErrorInvalidValue;
  }
  return standin::launch_grid(*config, [kernel, task] { kernel(task); });
}
// NOLINTEND(readability-identifier-naming)
