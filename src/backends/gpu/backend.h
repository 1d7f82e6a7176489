// The part of a back end that is the same for every GPU. A back end derives from gpu::Backend, and
// supplies a Device and the steps that launch its kernels.
#pragma once

#include <memory>
#include <string>

#include "backends/gpu/device.h"
#include "backends/gpu/lowering.h"
#include "backends/gpu/memory.h"
#include "backends/gpu/notices.h"
#include "backends/gpu/placement.h"
#include "backends/registry.h"

namespace ferrule::gpu {

class Backend : public runtime::Backend {
 public:
  Backend(std::shared_ptr<Device> device, const backends::Request& request);

  std::string_view name() const override = 0;
  /// A step for a node of this family, or null to leave the node to the CPU. Every operand and
  /// result has a type for which is_device_type() holds, and from 1 to 2^31 - 1 elements. The
  /// exceptions are Concat's operands, and the optional ones of Resize and NonMaxSuppression, which
  /// may be empty.
  virtual StepPtr bind_step(Family family, const Binding& binding) const = 0;
  virtual Abilities abilities() const { return {}; }

  std::string target() const final;
  /// A back end that tunes its steps overrides this, and calls tune_steps() after it.
  void lower(ir::Graph& graph, Team& team, const runtime::LowerOptions& options) const override;
  std::unique_ptr<runtime::Step> bind(const Binding& binding) const final;
  size_t workspace_limit() const final;
  bool has_device() const final { return true; }
  std::shared_ptr<runtime::Offload> make_offload(ThreadPool& pool) const final;
  std::string_view fault_in_device_memory(const Tensor& /*tensor*/) const override { return {}; }

  const std::shared_ptr<Device>& device() const { return device_; }
  Precision precision() const { return precision_; }
  /// The engine's precision, or fp32 for a node that is marked to stay in fp32.
  Precision precision_of(const ir::Node& node) const;
  /// Runs the nodes that the device cannot, and gives the expected results for the self-check.
  const std::shared_ptr<const runtime::Backend>& cpu() const { return cpu_; }
  Weights& weights() const { return weights_; }
  Notices& notices() const { return notices_; }

 private:
  std::shared_ptr<Device> device_;
  Precision precision_;
  size_t workspace_;
  std::shared_ptr<const runtime::Backend> cpu_;
  mutable Weights weights_;
  mutable Notices notices_;
};

/// The GPU of a back end, or null if it has none. It is inline so that a build without this layer,
/// such as the browser module, can call it.
inline std::shared_ptr<Device> device_of(const runtime::Backend& backend) {
  return backend.has_device() ? static_cast<const Backend&>(backend).device() : nullptr;
}

}  // namespace ferrule::gpu
