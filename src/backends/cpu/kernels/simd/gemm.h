// The tile of the fp32 GEMM kernel. It is in a header because nbits.cpp dequantizes into its
// layout.
#pragma once

#include "backends/cpu/kernels/simd/vectors.h"

namespace ferrule::cpu::FERRULE_TARGET {

/// Browsers schedule all of a loop's loads and multiplications first. They spill registers unless
/// the loop has at most three rows and is not unrolled.
constexpr int kFp32Mr = HWY_ARCH_WASM ? 3 : 6;
/// NR in vectors. MR rows of sums and one row of B must fit in the registers.
constexpr int kFp32Vectors = kRegisters / 8;
constexpr int kFp32Nr = kFp32Vectors * kLanes;

}  // namespace ferrule::cpu::FERRULE_TARGET
