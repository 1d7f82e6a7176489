// The reference GEMM behind MatMul, Gemm and their quantized variants.
#pragma once

#include <cstdint>

#include "ops/call.h"
#include "ops/inference.h"

namespace ferrule::ops {

/// The sizes of a GEMM of a `rows` x `depth` (M x K) and a `depth` x `columns` (K x N) matrix.
struct GemmSizes {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool transposed_a = false;
  bool transposed_b = false;
};

/// `shape`, with its last two axes exchanged if `swap` is set and it has two.
Dims swapped(Dims shape, bool swap);

/// The shape of NumPy's matmul. Throws if the two do not fit.
Dims matmul_shape(const Dims& a, const Dims& b);

/// The FLOPs to compute output 0, if each of its elements is a dot product of length `depth`.
double matmul_flops(const Inference& rule, const Dim& depth);

/// NumPy's matmul of shapes that fit. Floats are summed in double, and integers wrap. T is float or
/// int32_t.
template <class T>
void matmul(Call& call, const T* a, const Shape& a_shape, const T* b, const Shape& b_shape, T* y);

}  // namespace ferrule::ops
