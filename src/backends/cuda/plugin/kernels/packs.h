// Loads for memory-bound kernels, which should have several in flight at once. A switch on the type
// at each load would make it wait for the one before, so these kernels are compiled for each type
// that they read.
#pragma once

#include <type_traits>

#include "backends/cuda/plugin/kernels/elements.h"

namespace ferrule::cuda {

/// The elements of one 16-byte access.
template <class T>
constexpr int kVectorWidth = 16 / sizeof(T);

__host__ __device__ constexpr uint32_t divide_up(uint32_t count, uint32_t unit) {
  return (count + unit - 1) / unit;
}

/// The thread's index in the grid, for blocks of any size.
FERRULE_DEVICE uint32_t thread_in_grid() { return blockIdx.x * blockDim.x + threadIdx.x; }

/// The largest pack, of up to 8 elements, that divides each of `sizes` and to which each of `refs`
/// is aligned. Only floats are loaded in packs.
inline int pack_width(std::initializer_list<Ref> refs, std::initializer_list<uint32_t> sizes) {
  uintptr_t bits = 8;
  for (const Ref& ref : refs) {
    if (ref.data == nullptr) continue;
    const size_t bytes = ref.type == DataType::Float32 ? 4 : 2;
    bits |= is_float(ref.type) ? reinterpret_cast<uintptr_t>(ref.data) / bytes : 1;
  }
  for (const uint32_t size : sizes) bits |= size;
  return static_cast<int>(bits & (~bits + 1));
}

/// Calls `action` with a zero of the C++ type of these floats.
template <class Action>
cudaError_t with_float_type(DataType type, const Action& action) {
  if (type == DataType::Float16) return action(__half());
  if (type == DataType::BFloat16) return action(__nv_bfloat16());
  return action(float());
}

/// Calls `action` with a Pack of this float type: 16 bytes if `width` allows, and otherwise one
/// element.
template <class Action>
cudaError_t with_pack_type(DataType type, int width, const Action& action) {
  return with_float_type(type, [&]<class T>(T) {
    return width >= kVectorWidth<T> ? action(Pack<T, kVectorWidth<T>>()) : action(Pack<T, 1>());
  });
}

template <class T, int kWidth>
FERRULE_DEVICE Pack<T, kWidth> pack_of(float value) {
  Pack<T, kWidth> all;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) all.at[i] = static_cast<T>(value);
  return all;
}

/// The raw bits of a pack. While 16-bit elements are held as whole words, no instruction touches
/// them until they are used, so nothing stalls on the load.
template <class T, int kWidth>
class Loaded {
 public:
  Loaded() = default;
  FERRULE_DEVICE explicit Loaded(float fill) {
    const Pack<T, kWidth> pack = pack_of<T, kWidth>(fill);
    memcpy(&words_, &pack, sizeof(words_));
  }

  /// Loads only if `exists`, and otherwise keeps the current content.
  FERRULE_DEVICE void load_if(bool exists, const Ref& from, int32_t index) {
    if (exists) words_ = *reinterpret_cast<const Words*>(static_cast<const T*>(from.data) + index);
  }

  FERRULE_DEVICE Floats<kWidth> floats() const {
    T elements[kWidth];
    memcpy(static_cast<void*>(elements), &words_, sizeof(words_));
    Floats<kWidth> values;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values.at[i] = static_cast<float>(elements[i]);
    return values;
  }

 private:
  static constexpr int kBytes = sizeof(T) * kWidth;
  using Words = std::conditional_t<kBytes == 2, uint16_t, Pack<uint32_t, (kBytes + 3) / 4>>;

  Words words_;
};

}  // namespace ferrule::cuda
