#include "backends/cuda/backend.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/steps/steps.h"
#include "passes/fuse/fuse.h"

namespace ferrule::cuda {
namespace {

class CudaBackend final : public runtime::Backend,
                          public std::enable_shared_from_this<CudaBackend> {
 public:
  /// An algorithm may take a quarter of the workspace. The rest is for the tensors.
  CudaBackend(int card, Precision precision, size_t workspace)
      : gpu_{open_device(card), precision, std::min(Algorithm::kMostWorkspace, workspace / 4),
             cpu::make_backend()},
        workspace_(workspace) {}

  std::string target() const override { return "cuda " + gpu_.device->description(); }

  void lower(ir::Graph& graph, Team& /*team*/,
             const runtime::LowerOptions& options) const override {
    lower_graph(graph, gpu_.precision);
    tune_graph(graph, shared_from_this(), gpu_, options);
  }

  std::unique_ptr<runtime::Step> bind(const runtime::Binding& binding) const override {
    if (StepPtr step = bind_on_device(binding, gpu_)) return step;
    return gpu_.cpu->bind(binding);
  }

  size_t workspace_limit() const override {
    // Weights, inputs and outputs need their share of a GPU that is nearly full.
    return std::min(workspace_, gpu_.device->free_bytes() / 2);
  }

  bool has_device() const override { return true; }

  std::shared_ptr<runtime::Offload> make_offload(ThreadPool& pool) const override {
    return make_session(gpu_, pool);
  }

  std::string_view fault_in_device_memory(const Tensor& tensor) const override {
    if (tensor.size() == 0) return {};
    switch (gpu_.device->place_of(tensor.raw_data())) {
      case Device::Place::ThisDevice:
        return {};
      case Device::Place::OtherDevice:
        return "is on another GPU than the engine. Copy it, or load the engine for that GPU";
      default:
        return "is said to be in a GPU's memory, but is in the host's. Use Tensor::view for it";
    }
  }

  const Gpu& gpu() const { return gpu_; }

 private:
  Gpu gpu_;
  size_t workspace_;
};

const backends::Registration kCudaBackend{{
    .name = "cuda",
    .is_gpu = true,
    .precisions = {Precision::Fp32, Precision::Tf32, Precision::Fp16, Precision::Bf16},
    .open = make_backend,
}};

}  // namespace

double tolerance(Precision precision) {
  if (precision == Precision::Fp32) return 2e-4;
  return precision == Precision::Bf16 ? 4e-2 : 5e-3;
}

Precision precision_of(const ir::Node& node, const Gpu& gpu) {
  return passes::is_marked_wide(node) ? Precision::Fp32 : gpu.precision;
}

std::shared_ptr<const runtime::Backend> make_backend(const backends::Request& request) {
  return std::make_shared<CudaBackend>(request.index, request.precision,
                                       request.workspace.value_or(SIZE_MAX));
}

std::shared_ptr<Device> device_of(const runtime::Backend& backend) {
  const auto* ours = dynamic_cast<const CudaBackend*>(&backend);
  return ours == nullptr ? nullptr : ours->gpu().device;
}

}  // namespace ferrule::cuda
