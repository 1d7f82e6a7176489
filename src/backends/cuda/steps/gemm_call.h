#pragma once

#include "backends/cuda/steps/library.h"

namespace ferrule::cuda {

/// Builds the call for activation(a * b + bias + addend), whose operands are a node's four inputs.
class GemmCall {
 public:
  /// At first each input is wanted as it is, in the precision's type.
  GemmCall(const Binding& binding, const Gpu& gpu);

  const Arithmetic& arithmetic() const { return arithmetic_; }
  /// Asks for an input in another shape, made by `copy`.
  void rearrange(size_t input, std::string name, const Copy& copy);

  /// For one matrix b, with these strides along its columns and its depth. Null if no provider has
  /// an algorithm, as for the others.
  StepPtr bind_matrix(int64_t depth, int64_t columns, const Ints& b_strides);
  StepPtr bind(const Gemm& gemm);
  StepPtr bind(const Convolution& conv);

 private:
  StepPtr bind(const Problem& problem, const std::string& key, Provider library,
               Provider with_relu);

  const Binding& binding_;
  const Gpu& gpu_;
  Arithmetic arithmetic_;
  LibraryCall call_;
};

}  // namespace ferrule::cuda
