// What all kernels share: launching, positions, and elements whose type is known only at run time.
// All threads take the same branch of a switch on a type, so the switch costs little beside the
// memory access.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <initializer_list>

#include "backends/cuda/plugin/kernels/kernels.h"
#include "backends/cuda/plugin/kernels/ptx.h"

namespace ferrule::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
constexpr unsigned kAllLanes = 0xFFFFFFFFU;
/// A pack is the vector of elements that a thread loads or stores at once, where the layout allows.
constexpr int kPack = 4;

/// A kernel must opt in to use more shared memory than this.
constexpr int kUsualSharedBytes = 48 << 10;

/// Every kernel must call wait_for_inputs() before it touches what another kernel writes or reads.
template <class Task>
cudaError_t start_blocks(void (*kernel)(Task), const Task& task, uint64_t blocks, int threads,
                         cudaStream_t stream, int shared_bytes = 0) {
  if (blocks == 0) return cudaSuccess;
  const auto* entry = reinterpret_cast<const void*>(kernel);
  cudaFuncAttributes compiled{};
  cudaError_t status = cudaFuncGetAttributes(&compiled, entry);
  if (status == cudaSuccess && shared_bytes > kUsualSharedBytes) {
    status = cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  }
  if (status != cudaSuccess) return status;
  // Programmatic dependent launch overlaps a kernel's start with the previous kernel. Code compiled
  // for an older GPU lacks the instruction that waits for the previous kernel, so it must not use
  // this feature even on a newer GPU.
  cudaLaunchAttribute starts_early{cudaLaunchAttributeProgrammaticStreamSerialization};
  starts_early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(blocks));
  config.blockDim = dim3(threads);
  config.dynamicSmemBytes = shared_bytes;
  config.stream = stream;
  config.attrs = &starts_early;
  config.numAttrs = compiled.ptxVersion >= 90 ? 1 : 0;
  return cudaLaunchKernelEx(&config, kernel, task);
}

/// Starts at least `threads` threads.
template <class Task>
cudaError_t start(void (*kernel)(Task), const Task& task, uint64_t threads, cudaStream_t stream) {
  return start_blocks(kernel, task, (threads + kBlock - 1) / kBlock, kBlock, stream);
}

FERRULE_DEVICE uint32_t thread_number() { return blockIdx.x * kBlock + threadIdx.x; }

__host__ __device__ constexpr bool is_float(DataType type) {
  return type == DataType::Float32 || type == DataType::Float16 || type == DataType::BFloat16;
}

/// Whether each Ref is either omitted, or holds floats at an address aligned for packs.
inline bool can_pack(std::initializer_list<Ref> refs) {
  bool all = true;
  for (const Ref& ref : refs) {
    all &= ref.data == nullptr ||
           (is_float(ref.type) &&
            reinterpret_cast<uintptr_t>(ref.data) % (kPack * sizeof(float)) == 0);
  }
  return all;
}

/// Whether every position along the first `rank` axes of the view is aligned to a pack.
inline bool starts_packs(const View& view, int rank) {
  bool all = can_pack({view.ref}) && view.start % kPack == 0;
  for (int axis = 0; axis < rank; ++axis) all &= view.steps[axis] % kPack == 0;
  return all;
}

/// Whether the last axis of the view consists of whole packs.
inline bool can_pack(const Axes& axes, const View& view) {
  const int last = axes.rank - 1;
  return axes.sizes[last] % kPack == 0 && view.steps[last] == 1 && starts_packs(view, last);
}

template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth) Pack {
  T at[kWidth];
};

template <int kWidth>
using Floats = Pack<float, kWidth>;

template <int kWidth>
FERRULE_DEVICE Floats<kWidth> repeated(float value) {
  Floats<kWidth> all;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) all.at[i] = value;
  return all;
}

template <class T, int kWidth>
FERRULE_DEVICE Floats<kWidth> load_as(const void* data, int32_t index) {
  const auto stored =
      *reinterpret_cast<const Pack<T, kWidth>*>(static_cast<const T*>(data) + index);
  Floats<kWidth> values;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) values.at[i] = static_cast<float>(stored.at[i]);
  return values;
}

template <class T, int kWidth>
FERRULE_DEVICE void store_as(void* data, int32_t index, const Floats<kWidth>& values) {
  Pack<T, kWidth> stored;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) stored.at[i] = static_cast<T>(values.at[i]);
  *reinterpret_cast<Pack<T, kWidth>*>(static_cast<T*>(data) + index) = stored;
}

template <int kWidth>
FERRULE_DEVICE Floats<kWidth> load(const Ref& from, int32_t index) {
  if (from.type == DataType::Float16) return load_as<__half, kWidth>(from.data, index);
  if (from.type == DataType::BFloat16) return load_as<__nv_bfloat16, kWidth>(from.data, index);
  return load_as<float, kWidth>(from.data, index);
}

template <int kWidth>
FERRULE_DEVICE void store(const Ref& to, int32_t index, const Floats<kWidth>& values) {
  if (to.type == DataType::Float16) return store_as<__half>(to.data, index, values);
  if (to.type == DataType::BFloat16) return store_as<__nv_bfloat16>(to.data, index, values);
  store_as<float>(to.data, index, values);
}

FERRULE_DEVICE float load_one(const Ref& from, int32_t index) { return load<1>(from, index).at[0]; }
FERRULE_DEVICE void store_one(const Ref& to, int32_t index, float value) {
  store(to, index, Floats<1>{value});
}

/// The integers here are int64, int32, uint8 and bool.
FERRULE_DEVICE int64_t load_whole(const Ref& from, int32_t index) {
  if (from.type == DataType::Int64) return static_cast<const int64_t*>(from.data)[index];
  if (from.type == DataType::Int32) return static_cast<const int32_t*>(from.data)[index];
  const uint8_t byte = static_cast<const uint8_t*>(from.data)[index];
  return from.type == DataType::Bool ? byte != 0 : byte;
}

FERRULE_DEVICE void store_whole(const Ref& to, int32_t index, int64_t value) {
  if (to.type == DataType::Int64) {
    static_cast<int64_t*>(to.data)[index] = value;
  } else if (to.type == DataType::Int32) {
    static_cast<int32_t*>(to.data)[index] = static_cast<int32_t>(value);
  } else {
    static_cast<uint8_t*>(to.data)[index] = to.type == DataType::Bool ? value != 0 : value;
  }
}

/// Only floats come in packs.
template <int kWidth>
FERRULE_DEVICE void move(const Ref& from, int32_t source, const Ref& to, int32_t target) {
  if (kWidth > 1 || is_float(from.type)) {
    store(to, target, load<kWidth>(from, source));
  } else {
    store_whole(to, target, load_whole(from, source));
  }
}

/// The index along each axis. Its loops unroll, so that it stays in registers.
struct Position {
  FERRULE_DEVICE Position(const Axes& axes, uint32_t number) {
#pragma unroll
    for (int axis = kMostAxes - 1; axis > 0; --axis) {
      at[axis] = 0;
      if (axis >= axes.rank) continue;
      at[axis] = number % axes.sizes[axis];
      number /= axes.sizes[axis];
    }
    at[0] = number;
  }

  FERRULE_DEVICE int32_t in(const View& view) const {
    uint32_t offset = view.start;
#pragma unroll
    for (int axis = 0; axis < kMostAxes; ++axis) offset += at[axis] * view.steps[axis];
    return static_cast<int32_t>(offset);
  }

  uint32_t at[kMostAxes];
};

}  // namespace ferrule::cuda
