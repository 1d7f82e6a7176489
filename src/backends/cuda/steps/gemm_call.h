#pragma once

#include "backends/cuda/steps/library.h"

namespace ferrule::cuda {

/// Builds the call for activation(a * b + bias + addend), whose operands are a node's four inputs.
class GemmCall {
 public:
  /// Initially each input keeps its shape, and is converted to the precision's type.
  GemmCall(const Binding& binding, const CudaBackend& backend);

  const Arithmetic& arithmetic() const { return arithmetic_; }
  /// Asks for an input in another shape, made by `copy`.
  void rearrange(size_t input, std::string name, const gpu::Copy& copy);

  /// For a single matrix b, whose strides along its columns and its depth are given. These three
  /// functions return null if no provider has an algorithm.
  StepPtr bind_matrix(int64_t depth, int64_t columns, const Ints& b_strides);
  StepPtr bind(const Gemm& gemm);
  StepPtr bind(const Convolution& conv);

 private:
  StepPtr bind(const Problem& problem, const std::string& key, Provider library,
               Provider with_relu);

  const Binding& binding_;
  const CudaBackend& backend_;
  Arithmetic arithmetic_;
  LibraryCall call_;
};

}  // namespace ferrule::cuda
