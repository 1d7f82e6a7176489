// Placement: which nodes run on the device, and in which type their results are stored there.
#pragma once

#include <cstdint>

#include "backends/gpu/step.h"

namespace ferrule::gpu {

class Backend;

/// The groups of operators for which a back end is asked for steps. Transpose, Slice, Expand, Tile
/// and Pad are not among them, because this layer runs those through Stream::rearrange().
enum class Family : uint8_t {
  Conv,
  ConvTranspose,  ///< One that lowering could not turn into convolutions. It is in NCHW.
  MatMul,         ///< Also Gemm and ferrule::Linear.
  MatMulNBits,
  Attention,
  Elementwise,
  Division,  ///< Div and Mod, of floats or integers.
  Pool,
  Resize,
  Softmax,
  Norm,
  Reduction,
  ArgExtreme,  ///< ArgMax and ArgMin.
  TopK,
  ConcatOrSplit,
  Gather,  ///< Also GatherND.
  GatherElements,
  // The three operators of ops/fused/positions.h.
  NonMaxSuppression,
  NonZero,
  Unravel,
};

/// Marks a node whose float32 results are stored in the precision's 16-bit type.
constexpr const char* kHalfStorageMark = "half_storage";

/// Null if the node is left to the CPU.
StepPtr bind_on_device(const Binding& binding, const Backend& backend);
/// Whether bind_on_device() may give a step for this operator.
bool has_device_step(const ir::Node& node);
/// Whether the node is a matrix multiplication or a convolution.
bool is_gemm(const ir::Node& node);
/// Whether each of the node's results is an unchanged element of an operand.
bool only_moves(const ir::Node& node);

/// Whether the kernels take elements of this type as floats.
inline bool is_device_float(DataType type) {
  return type == DataType::Float32 || type == DataType::Float16 || type == DataType::BFloat16;
}

/// Whether the kernels take elements of this type at all.
inline bool is_device_type(DataType type) {
  return is_device_float(type) || type == DataType::Int64 || type == DataType::Int32 ||
         type == DataType::UInt8 || type == DataType::Bool;
}

}  // namespace ferrule::gpu
