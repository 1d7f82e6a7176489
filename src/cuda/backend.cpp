#include "cuda/backend.h"

#include <algorithm>
#include <array>

#include "cpu/backend.h"
#include "cuda/gpu.h"
#include "cuda/steps/steps.h"
#include "passes/fuse.h"

namespace ferrule::cuda {
namespace {

constexpr std::array<Precision, 4> kPrecisions{{
    {"fp32", DataType::Float32, false, 2e-4},
    {"tf32", DataType::Float32, true, 5e-3},
    {"fp16", DataType::Float16, false, 5e-3},
    {"bf16", DataType::BFloat16, false, 4e-2},
}};

class CudaBackend final : public runtime::Backend,
                          public std::enable_shared_from_this<CudaBackend> {
 public:
  /// An algorithm may take a quarter of the workspace. The rest is for the tensors.
  CudaBackend(int card, const Precision& precision, size_t workspace)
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

}  // namespace

const Precision* find_precision(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisions, name, &Precision::name);
  return found == kPrecisions.end() ? nullptr : found;
}

const Precision& precision_of(const ir::Node& node, const Gpu& gpu) {
  return passes::is_marked_wide(node) ? kPrecisions[0] : gpu.precision;
}

std::shared_ptr<const runtime::Backend> make_backend(int card, const Precision& precision,
                                                     std::optional<size_t> workspace) {
  return std::make_shared<CudaBackend>(card, precision, workspace.value_or(SIZE_MAX));
}

std::shared_ptr<Device> device_of(const runtime::Backend& backend) {
  const auto* ours = dynamic_cast<const CudaBackend*>(&backend);
  return ours == nullptr ? nullptr : ours->gpu().device;
}

}  // namespace ferrule::cuda
