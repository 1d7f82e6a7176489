// Tiles of matrices in shared memory, and one warp's GEMM of two of them.
#pragma once

#include "backends/cuda/plugin/kernels/maths.h"
#include "backends/cuda/plugin/kernels/packs.h"

namespace ferrule::cuda {

/// The type in which elements of T are stored. T is __half, __nv_bfloat16, Tf32 or float.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, Tf32>, float, T>;

/// A tile has rows of eight chunks of 16 bytes. A tensor core takes a slice of two chunks at once.
constexpr int kChunkBytes = 16;
constexpr int kRowChunks = 8;
constexpr int kRowBytes = kRowChunks * kChunkBytes;
constexpr int kRowSlices = kRowChunks / 2;

/// A swizzle: each of eight rows orders its chunks differently, so that a column of chunks covers
/// all the shared-memory banks. The order repeats every eight rows.
FERRULE_DEVICE int32_t chunk_offset(int32_t row, int32_t chunk) {
  return row * kRowBytes + (chunk ^ (row & 7)) * kChunkBytes;
}

FERRULE_DEVICE int32_t lane_number() { return threadIdx.x % kWarp; }
/// In each 16x8 tile, a lane holds the sums at this row and 8 rows below, in its own column and the
/// next.
FERRULE_DEVICE int32_t own_row() { return lane_number() / 4; }
FERRULE_DEVICE int32_t own_column() { return lane_number() % 4 * 2; }

template <class T>
FERRULE_DEVICE void load_fragment(uint32_t (&to)[4], const char* row) {
  load_matrices(to, row);
  if constexpr (std::is_same_v<T, Tf32>) {
#pragma unroll
    for (uint32_t& word : to) word = rounded_to_tf32(word);
  }
}

/// sums += a * transposed b, over one slice of the depth. a has 16 * kDown rows and b has 8 *
/// kAcross. In float32 it uses scalar multiply-adds, and leaves the sums in the layout that tensor
/// cores use.
template <class T, int kDown, int kAcross>
FERRULE_DEVICE void multiply_slice(float (&sums)[kDown][kAcross][4], const char* a, const char* b,
                                   int32_t slice) {
  const int32_t lane = lane_number();
  if constexpr (std::is_same_v<T, float>) {
#pragma unroll 1
    for (int32_t chunk = 2 * slice; chunk < 2 * slice + 2; ++chunk) {
      Floats<4> left[2 * kDown];
#pragma unroll
      for (int i = 0; i < 2 * kDown; ++i) {
        left[i] = load_as<float, 4>(a + chunk_offset(own_row(), chunk) + i * 8 * kRowBytes, 0);
      }
#pragma unroll
      for (int j = 0; j < 2 * kAcross; ++j) {
        const Floats<4> right = load_as<float, 4>(
            b + chunk_offset(own_column() + j % 2, chunk) + j / 2 * 8 * kRowBytes, 0);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
#pragma unroll
          for (int i = 0; i < 2 * kDown; ++i) {
            sums[i / 2][j / 2][i % 2 * 2 + j % 2] += left[i].at[k] * right.at[k];
          }
        }
      }
    }
  } else {
    a += chunk_offset(lane % 16, 2 * slice + lane / 16);
    b += chunk_offset(lane / 16 * 8 + lane % 8, 2 * slice + lane / 8 % 2);
    uint32_t left[kDown][4];
    uint32_t right[kAcross / 2][4];
#pragma unroll
    for (int i = 0; i < kDown; ++i) load_fragment<T>(left[i], a + i * 16 * kRowBytes);
#pragma unroll
    for (int j = 0; j < kAcross / 2; ++j) load_fragment<T>(right[j], b + j * 16 * kRowBytes);
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        mma<T>(sums[i][j], left[i], right[j / 2][j % 2 * 2], right[j / 2][j % 2 * 2 + 1]);
      }
    }
  }
}

/// Calls visit(T{}) with the T that computes in this type.
template <class Visit>
auto with_gemm_type(DataType type, bool allows_tf32, const Visit& visit) {
  if (type == DataType::Float16) return visit(__half{});
  if (type == DataType::BFloat16) return visit(__nv_bfloat16{});
  return allows_tf32 ? visit(Tf32{}) : visit(float{});
}

}  // namespace ferrule::cuda
