// ferrule.cpu::NBitsLinear(x, weights, bias?, residual?) is ferrule::Linear with the weights of a
// MatMulNBits, as bytes in the layout that kernels/nbits.h describes.
//
// With the attribute "integer", x is quantized to int8 first. Such a node may have a gate in place
// of a bias and a residual: more weights of the same layout. It then gives
// (x * weights) * activation(x * gate), as in SwiGLU.
#pragma once

#include "backends/cpu/kernels/nbits.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {

/// From its attributes "depth", "block_size", "bits", and "scales" and "zeros", which are
/// NBitsNumbers.
NBitsLayout read_nbits_layout(const ir::Attributes& attributes);

constexpr size_t kNBitsGateInput = 4;

/// In float32 with this few rows, dequantizing the weights again for each row is cheaper than
/// storing them. More rows are summed in another order.
constexpr int64_t kMostNBitsSingleRows = 3;

struct NBitsProblem {
  NBitsLayout layout;
  int64_t rows;
  int64_t columns;
  Activation activation;
  int threads;
};

bool fits_integer_nbits(const NBitsLayout& layout, const Kernels& kernels);
StepPtr bind_integer_nbits(const NBitsProblem& problem, const Kernels& kernels);

}  // namespace ferrule::cpu
