// A step that calls cuBLASLt or cuDNN, with our own kernels before and after for what they cannot
// do.
#pragma once

#include <array>

#include "cuda/steps/steps.h"

namespace ferrule::cuda {

// The attributes in which tuning notes a problem, and the position of its fastest algorithm.
constexpr const char* kTunedProblem = "tuned_problem";
constexpr const char* kTunedAlgorithm = "tuned_algorithm";

/// activation(a * b + bias + addend), whose operands are the node's four inputs.
struct LibraryCall {
  /// All but the forms and the problem, for a result of so many columns.
  LibraryCall(const Binding& binding, const Precision& precision, int64_t columns);

  /// Asks for an input in another shape, made by `copy`.
  void rearrange(size_t input, std::string name, const Copy& copy);
  bool has_epilogue() const { return arithmetic.has_bias || arithmetic.has_addend; }

  int64_t rows;
  int64_t columns;
  Activation activation;
  Arithmetic arithmetic;
  /// What the library takes; at first each input as it is, in the arithmetic's type.
  std::array<Form, 4> forms;
  /// All that the algorithms' speed depends on.
  std::string problem;
};

class LibraryStep final : public DeviceStep {
 public:
  /// Null if there are no algorithms.
  static StepPtr make(const Binding& binding, std::string_view kernel, LibraryCall call,
                      Algorithms algorithms);
  LibraryStep(const Binding& binding, LibraryCall call, Algorithms algorithms);

  void enqueue(const DeviceLaunch& launch) const override;
  const Form* form_of(size_t input) const override;

  const LibraryCall& call() const { return call_; }
  const Algorithms& algorithms() const { return algorithms_; }

 private:
  /// Adds to the result, in place, what the library has not.
  void finish(const DeviceLaunch& launch, const Algorithm::Operands& operands,
              bool was_fused) const;

  LibraryCall call_;
  Algorithms algorithms_;
  Algorithm* chosen_;
  /// Where in the scratch memory an input is put in its form, if it does not come in it.
  std::array<std::optional<size_t>, 4> staged_;
  size_t workspace_start_ = 0;
};

}  // namespace ferrule::cuda
