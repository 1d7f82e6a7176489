#include "backends/cuda/backend.h"

#include <algorithm>

#include "backends/cuda/steps/steps.h"

namespace ferrule::cuda {
namespace {

const backends::Registration kCudaBackend{{
    .name = "cuda",
    .is_gpu = true,
    .precisions = {Precision::Fp32, Precision::Tf32, Precision::Fp16, Precision::Bf16},
    .open = make_backend,
}};

}  // namespace

// An algorithm may take a quarter of the workspace. The rest is for the tensors.
CudaBackend::CudaBackend(const backends::Request& request)
    : Backend(open_device(request.index), request),
      most_workspace_(
          std::min(Algorithm::kMostWorkspace, request.workspace.value_or(SIZE_MAX) / 4)) {}

StepPtr CudaBackend::bind_step(gpu::Family family, const Binding& binding) const {
  switch (family) {
    case gpu::Family::Conv:
      return bind_conv(binding, *this);
    case gpu::Family::MatMul:
      return bind_matmul(binding, *this);
    case gpu::Family::Attention:
      return bind_attention(binding, *this);
    case gpu::Family::Elementwise:
      return bind_elementwise(binding);
    case gpu::Family::Division:
      return bind_division(binding);
    case gpu::Family::Pool:
      return bind_pool(binding);
    case gpu::Family::Resize:
      return bind_resize(binding);
    case gpu::Family::Softmax:
      return bind_softmax(binding);
    case gpu::Family::Norm:
      return bind_norm(binding);
    case gpu::Family::Reduction:
      return bind_reduction(binding);
    case gpu::Family::ArgExtreme:
      return bind_arg_extreme(binding);
    case gpu::Family::TopK:
      return bind_top_k(binding);
    case gpu::Family::ConcatOrSplit:
      return bind_parts(binding);
    case gpu::Family::Gather:
      return bind_gather(binding);
    case gpu::Family::GatherElements:
      return bind_gather_elements(binding);
    case gpu::Family::NonMaxSuppression:
      return bind_suppression(binding);
    case gpu::Family::NonZero:
      return bind_non_zero(binding);
    case gpu::Family::Unravel:
      return bind_unravel(binding);
    case gpu::Family::ConvTranspose:
    case gpu::Family::MatMulNBits:
      break;
  }
  return nullptr;
}

void CudaBackend::lower(ir::Graph& graph, Team& team, const runtime::LowerOptions& options) const {
  Backend::lower(graph, team, options);
  tune_graph(graph, *this, options);
}

std::string_view CudaBackend::fault_in_device_memory(const Tensor& tensor) const {
  if (tensor.size() == 0) return {};
  switch (cuda_device().place_of(tensor.raw_data())) {
    case Device::Place::ThisDevice:
      return {};
    case Device::Place::OtherDevice:
      return "is on another GPU than the engine. Copy it, or load the engine for that GPU";
    default:
      return "is said to be in a GPU's memory, but is in the host's. Use Tensor::view for it";
  }
}

std::shared_ptr<const runtime::Backend> make_backend(const backends::Request& request) {
  return std::make_shared<CudaBackend>(request);
}

}  // namespace ferrule::cuda
