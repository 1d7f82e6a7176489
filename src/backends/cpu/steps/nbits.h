// ferrule.cpu::NBitsLinear(x, weights, bias?, residual?) is ferrule::Linear with the weights of a
// MatMulNBits, as bytes in the layout that kernels/nbits.h describes.
#pragma once

#include "backends/cpu/kernels/nbits.h"
#include "graph/attributes.h"

namespace ferrule::cpu {

/// From its attributes "depth", "block_size", "bits", and "scales" and "zeros", which are
/// NBitsNumbers.
NBitsLayout read_nbits_layout(const ir::Attributes& attributes);

}  // namespace ferrule::cpu
