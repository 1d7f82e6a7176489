// Our own kernels for the problems of algorithm.h.
#pragma once

#include <cuda_runtime_api.h>

#include "backends/cuda/algorithm.h"

namespace ferrule::cuda {

/// y = activation(sums + bias + addend), where the sums may be y itself.
struct Epilogue {
  /// The epilogue of a whole problem, in place.
  static Epilogue of(const Arithmetic& arithmetic, int64_t rows, int64_t columns,
                     const Algorithm::Operands& operands) {
    const auto ref = [&](void* data) { return Ref{data, arithmetic.type}; };
    return {ref(operands.result),           ref(operands.inputs[2]),
            ref(operands.inputs[3]),        ref(operands.result),
            static_cast<uint32_t>(rows),    static_cast<uint32_t>(columns),
            static_cast<uint32_t>(columns), arithmetic.activation};
  }

  /// Skips the parts of the epilogue that a library has already done.
  void skip(bool addends, bool its_activation) {
    if (addends) bias.data = addend.data = nullptr;
    if (its_activation) activation = {};
  }

  Ref sums;
  Ref bias;
  Ref addend;
  Ref y;
  uint32_t rows;
  uint32_t columns;
  uint32_t sums_row_step;
  Activation activation;
  /// The number of consecutive matrices of partial sums, which are added up first.
  uint32_t parts = 1;
};

/// The rows and columns of the result that one block computes.
struct GemmTile {
  int rows;
  int columns;
  /// The pipeline depth: how many steps along K are in shared memory at once.
  int stages;

  /// One step along K covers this many bytes of each row of both operands.
  static constexpr int kStepBytes = 128;
  constexpr int shared_bytes() const { return stages * (rows + columns) * kStepBytes; }
};

constexpr std::array<GemmTile, 5> kGemmTiles{
    {{32, 32, 8}, {64, 32, 6}, {64, 64, 5}, {128, 64, 3}, {128, 128, 3}}};

/// A convolution with one group, whose channels fill a multiple of 8 bytes. A GEMM is treated as a
/// 1x1 convolution.
struct ImplicitGemm {
  Convolution problem;
  Algorithm::Operands operands;
  size_t tile;  ///< In kGemmTiles.
  /// The number of blocks that share the K dimension of a tile (split-K). With more than one, the
  /// partial sums go through the workspace.
  int splits;
};

cudaError_t launch(const Epilogue& work, cudaStream_t stream);
cudaError_t launch(const ImplicitGemm& work, cudaStream_t stream);
cudaError_t launch(const Attention& work, cudaStream_t stream);

}  // namespace ferrule::cuda
