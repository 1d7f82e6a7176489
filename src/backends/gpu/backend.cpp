#include "backends/gpu/backend.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/gpu/session.h"
#include "passes/fuse/fuse.h"

namespace ferrule::gpu {

Backend::Backend(std::shared_ptr<Device> device, const backends::Request& request)
    : device_(std::move(device)),
      precision_(request.precision),
      workspace_(request.workspace.value_or(SIZE_MAX)),
      cpu_(cpu::make_backend()) {}

std::string Backend::target() const { return fmt::format("{} {}", name(), device_->description()); }

void Backend::lower(ir::Graph& graph, Team& /*team*/,
                    const runtime::LowerOptions& /*options*/) const {
  lower_graph(graph, precision_, abilities());
}

std::unique_ptr<runtime::Step> Backend::bind(const Binding& binding) const {
  if (StepPtr step = bind_on_device(binding, *this)) return step;
  return cpu_->bind(binding);
}

size_t Backend::workspace_limit() const {
  // On a GPU that is nearly full, half of the free memory is left for weights, inputs and outputs.
  return std::min(workspace_, device_->free_bytes() / 2);
}

std::shared_ptr<runtime::Offload> Backend::make_offload(ThreadPool& pool) const {
  return make_session(*this, pool);
}

Precision Backend::precision_of(const ir::Node& node) const {
  return passes::is_marked_fp32(node) ? Precision::Fp32 : precision_;
}

}  // namespace ferrule::gpu
