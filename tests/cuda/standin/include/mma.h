// Takes the place of CUDA's tensor-core header. A real fragment's layout is opaque; here a lane has
// half a row of the result, and what that needs of the operands.
// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "standin.h"

namespace nvcuda::wmma {

struct matrix_a {};
struct matrix_b {};
struct accumulator {};
struct row_major {};
struct col_major {};
enum layout_t { mem_row_major };

template <class Use, int kRows, int kColumns, int kDepth, class T, class Layout = void>
struct fragment {
  static_assert(kRows == 16 && kColumns == 16 && kDepth == 16);
  /// A row of 16, 16 x 8 of the right operand, or 8 sums.
  float at[std::is_same_v<Use, matrix_a> ? 16 : std::is_same_v<Use, matrix_b> ? 128 : 8];
};

using Sums = fragment<accumulator, 16, 16, 16, float>;

inline unsigned own_row() { return threadIdx.x % 32 / 2; }
inline unsigned own_column() { return threadIdx.x % 2 * 8; }

template <class T>
void check_tile(const T* tile, unsigned step) {
  standin::expect(reinterpret_cast<uintptr_t>(tile) % 32 == 0 && step * sizeof(T) % 16 == 0,
                  "a tile must be aligned to 32 bytes, and its rows to 16");
}

inline void fill_fragment(Sums& sums, float value) {
  for (float& sum : sums.at) sum = value;
}

template <class T>
void load_matrix_sync(fragment<matrix_a, 16, 16, 16, T, row_major>& to, const T* tile,
                      unsigned step) {
  check_tile(tile, step);
  for (unsigned k = 0; k < 16; ++k) to.at[k] = standin::to_float(tile[own_row() * step + k]);
}

template <class T, class Layout>
void load_matrix_sync(fragment<matrix_b, 16, 16, 16, T, Layout>& to, const T* tile, unsigned step) {
  check_tile(tile, step);
  for (unsigned i = 0; i < 128; ++i) {
    const unsigned k = i / 8;
    const unsigned column = own_column() + i % 8;
    to.at[i] = standin::to_float(
        tile[std::is_same_v<Layout, row_major> ? k * step + column : column * step + k]);
  }
}

template <class Left, class Right>
void mma_sync(Sums& result, const Left& left, const Right& right, const Sums& addend) {
  Sums sums = addend;
  for (int k = 0; k < 16; ++k) {
    for (int i = 0; i < 8; ++i) sums.at[i] += left.at[k] * right.at[k * 8 + i];
  }
  result = sums;
}

inline void store_matrix_sync(float* tile, const Sums& sums, unsigned step, layout_t /*layout*/) {
  check_tile(tile, step);
  for (unsigned i = 0; i < 8; ++i) tile[own_row() * step + own_column() + i] = sums.at[i];
}

}  // namespace nvcuda::wmma
// NOLINTEND(readability-identifier-naming)
