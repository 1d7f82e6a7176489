// The back end for NVIDIA's GPUs.
#pragma once

#include <memory>

#include "backends/cuda/device.h"
#include "backends/gpu/backend.h"

namespace ferrule::cuda {

class CudaBackend final : public gpu::Backend {
 public:
  /// Loads the plug-in and opens a device, or throws a Device error that says what is missing.
  explicit CudaBackend(const backends::Request& request);

  std::string_view name() const override { return "cuda"; }
  gpu::StepPtr bind_step(gpu::Family family, const runtime::Binding& binding) const override;
  gpu::Abilities abilities() const override { return {.finds_positions = true}; }
  void lower(ir::Graph& graph, Team& team, const runtime::LowerOptions& options) const override;
  bool is_captured(void* stream) const override { return cuda_device().is_captured(stream); }
  std::string_view fault_in_device_memory(const Tensor& tensor) const override;

  /// The algorithms that a provider offers within most_workspace().
  Algorithms algorithms(const Problem& problem, Provider provider) const {
    return cuda_device().algorithms(problem, provider, most_workspace_);
  }
  /// The most workspace that one algorithm may take.
  size_t most_workspace() const { return most_workspace_; }

 private:
  Device& cuda_device() const { return static_cast<Device&>(*device()); }

  size_t most_workspace_;
};

std::shared_ptr<const runtime::Backend> make_backend(const backends::Request& request);

/// Loads the plug-in, from FERRULE_CUDA_LIBRARY or else from beside Ferrule, and opens the GPU that
/// CUDA numbers `ordinal`.
std::shared_ptr<Device> open_device(int ordinal);

/// Times the algorithms on the usual shapes, and stores the fastest in each node's attributes.
void tune_graph(ir::Graph& graph, const CudaBackend& backend, const runtime::LowerOptions& options);

}  // namespace ferrule::cuda
