// PTX instructions that CUDA C++ does not expose. The stand-in for a GPU has its own version of
// this file.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#define FERRULE_DEVICE __device__ __forceinline__
#define FERRULE_OUT_OF_LINE __device__ __noinline__

namespace ferrule::cuda {

/// Waits until the kernels ahead of this one have ended, and lets the next one start up.
FERRULE_DEVICE void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// The shared memory that the launch asked for.
FERRULE_DEVICE char* launch_shared_memory() {
  extern __shared__ __align__(128) char shared_bytes[];
  return shared_bytes;
}

FERRULE_DEVICE bool any_in_warp(bool holds) { return __any_sync(0xFFFFFFFFU, holds); }
/// Also a barrier.
FERRULE_DEVICE bool any_in_block(bool holds) { return __syncthreads_or(holds); }

FERRULE_DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

FERRULE_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts a copy of 8 or 16 bytes to shared memory, or of zeros unless `exists`.
template <int kBytes>
FERRULE_DEVICE void copy_async(void* to, const void* from, bool exists) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(exists ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(exists ? 8 : 0)
                 : "memory");
  }
}

/// Ends a group of this thread's copies.
FERRULE_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this thread's groups but the latest kPending.
template <int kPending>
FERRULE_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Loads four matrices of 8 rows of 16 bytes, whose rows the lanes point to in order. Of each, lane
/// 4g + t gets word t of row g, or if transposed, the 16-bit elements g of rows 2t and 2t + 1.
template <bool kTransposes = false>
FERRULE_DEVICE void load_matrices(uint32_t (&to)[4], const void* row) {
  if constexpr (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

/// A float32 that tensor cores take as TF32.
struct Tf32 {};

/// Rounds to nearest. Tensor cores would truncate, which biases every sum toward zero.
FERRULE_DEVICE uint32_t rounded_to_tf32(uint32_t bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

/// sums (16 x 8) += a (16 rows of 32 bytes) * b (8 columns of 32 bytes), on a tensor core. Lane
/// 4g + t has the words t and t + 4 of a's rows g and g + 8 and of b's column g, and the columns 2t
/// and 2t + 1 of the sums' rows g and g + 8.
template <class T>
FERRULE_DEVICE void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define FERRULE_MMA(shape, type)                                             \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, __half>) {
    FERRULE_MMA("m16n8k16", "f16");
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    FERRULE_MMA("m16n8k16", "bf16");
  } else {
    FERRULE_MMA("m16n8k8", "tf32");
  }
#undef FERRULE_MMA
}

}  // namespace ferrule::cuda
