// The back end for any GPU that WebGPU can reach.
#pragma once

#include <memory>

#include "backends/gpu/backend.h"
#include "backends/webgpu/device.h"

namespace ferrule::webgpu {

class Backend final : public gpu::Backend {
 public:
  Backend(std::shared_ptr<Device> device, const backends::Request& request)
      : gpu::Backend(std::move(device), request) {}

  std::string_view name() const override { return "webgpu"; }
  gpu::StepPtr bind_step(gpu::Family family, const runtime::Binding& binding) const override;
  gpu::Abilities abilities() const override;
  void lower(ir::Graph& graph, Team& team, const runtime::LowerOptions& options) const override;
  bool has_opaque_memory() const override { return true; }
  std::string caveat() const override;
  std::string_view fault_in_device_memory(const Tensor& tensor) const override;

  Device& webgpu_device() const { return static_cast<Device&>(*device()); }
};

/// Times the tiles of each GEMM on the usual shapes, for as long as the options allow, and stores
/// the fastest in the node's attributes.
void tune_graph(ir::Graph& graph, const Backend& backend, const runtime::LowerOptions& options);

}  // namespace ferrule::webgpu
