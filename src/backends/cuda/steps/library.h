// A step that runs one of the algorithms for a GEMM, a convolution or attention.
#pragma once

#include "backends/cuda/steps/steps.h"

namespace ferrule::cuda {

// The attributes in which tuning notes a problem, and where its fastest algorithm is found.
constexpr const char* kTunedProblem = "tuned_problem";
constexpr const char* kTunedProvider = "tuned_provider";
constexpr const char* kTunedAlgorithm = "tuned_algorithm";

/// The name of a form that only converts a tensor's elements.
constexpr const char* kDenseForm = "dense";

/// A node's problem, and what its algorithms need of its inputs.
struct LibraryCall {
  Problem problem;
  /// All that the algorithms' speed depends on.
  std::string key;
  /// In the order in which they are asked, for a shape that was not tuned or after a refusal.
  std::vector<Provider> providers;
  /// Those that only tuning may choose.
  std::vector<Provider> timed_providers;
  /// How each input is to be laid out, unless it is taken as it comes.
  std::array<std::optional<Form>, Algorithm::kMostInputs> forms;
};

class LibraryStep final : public DeviceStep {
 public:
  /// Null if no provider has an algorithm.
  static StepPtr make(const Binding& binding, const Gpu& gpu, LibraryCall call);
  LibraryStep(const Binding& binding, const Gpu& gpu, LibraryCall call);

  void enqueue(const DeviceLaunch& launch) const override;
  const Form* form_of(size_t input) const override;
  void economize() override;

  const LibraryCall& call() const { return call_; }
  /// The size of each input as the algorithms read it; 0 for one that is left out.
  const std::vector<size_t>& input_bytes() const { return input_bytes_; }
  size_t result_count() const { return result_count_; }

 private:
  /// Names the chosen algorithm, and makes room for it.
  void settle();
  Algorithms offers_of(Provider provider) const;
  /// Moves on to the providers' next algorithm that needs no more workspace than this, if any.
  void take_next(size_t most_workspace) const;

  const Gpu& gpu_;
  const ir::Node& node_;
  LibraryCall call_;
  std::vector<size_t> input_bytes_;
  size_t result_count_;
  /// Where in the scratch memory an input is put in its form, if it does not come in it.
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
