// A step that runs one of the algorithms for a GEMM, a convolution or attention.
#pragma once

#include "backends/cuda/steps/steps.h"

namespace ferrule::cuda {

// The attributes in which tuning stores a problem, and the provider and position of its fastest
// algorithm.
constexpr const char* kTunedProblem = "tuned_problem";
constexpr const char* kTunedProvider = "tuned_provider";
constexpr const char* kTunedAlgorithm = "tuned_algorithm";

/// The name of a layout that only converts the type of the elements.
constexpr const char* kDenseLayout = "dense";

/// A node's problem, and what its algorithms need of its inputs.
struct LibraryCall {
  Problem problem;
  /// Everything that the algorithms' speed depends on.
  std::string key;
  /// The providers to ask, in order, for a shape that was not tuned or after a refusal.
  std::vector<Provider> providers;
  /// Providers that only tuning may choose.
  std::vector<Provider> timed_providers;
  /// The layout that each input needs; empty if the input is used as it is.
  std::array<std::optional<OperandLayout>, Algorithm::kMostInputs> layouts;
};

class LibraryStep final : public DeviceStep {
 public:
  /// Null if no provider has an algorithm.
  static StepPtr make(const Binding& binding, const CudaBackend& backend, LibraryCall call);
  LibraryStep(const Binding& binding, const CudaBackend& backend, LibraryCall call);

  void enqueue(const gpu::DeviceLaunch& on_device) const override;
  const OperandLayout* layout_of(size_t input) const override;
  void economize() override;

  const LibraryCall& call() const { return call_; }
  /// The size of each input as the algorithms read it; 0 for one that is left out.
  const std::vector<size_t>& input_bytes() const { return input_bytes_; }
  size_t result_count() const { return result_count_; }

 private:
  /// Sets the kernel name and the scratch size for the chosen algorithm.
  void settle();
  Algorithms offers_of(Provider provider) const;
  /// Moves on to the providers' next algorithm that needs no more workspace than this, if any.
  void take_next(size_t most_workspace) const;

  const CudaBackend& backend_;
  const ir::Node& node_;
  LibraryCall call_;
  std::vector<size_t> input_bytes_;
  size_t result_count_;
  /// For an input that does not arrive in its layout, the offset of its copy in the scratch memory.
  std::array<std::optional<size_t>, Algorithm::kMostInputs> staged_;
  size_t workspace_start_ = 0;
  size_t workspace_bytes_ = 0;

  // A refusal changes these during a run.
  mutable std::unique_ptr<Algorithm> chosen_;
  mutable Provider provider_{};
  mutable size_t providers_asked_ = 0;
  mutable Algorithms untried_;
};

}  // namespace ferrule::cuda
