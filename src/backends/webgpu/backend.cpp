#include "backends/webgpu/backend.h"

#include "backends/webgpu/steps/steps.h"

namespace ferrule::webgpu {
namespace {

const backends::Registration kWebGpuBackend{{
    .name = "webgpu",
    .is_gpu = true,
    .precisions = {Precision::Fp32, Precision::Fp16, Precision::Bf16},
    .open = [](const backends::Request& request) -> std::shared_ptr<const runtime::Backend> {
      return std::make_shared<Backend>(Device::open(request.index), request);
    },
}};

StepPtr bind_family(gpu::Family family, const Binding& binding, const Backend& backend) {
  switch (family) {
    case gpu::Family::Conv:
      return bind_conv(binding, backend);
    case gpu::Family::ConvTranspose:
      return bind_conv_transpose(binding);
    case gpu::Family::MatMul:
      return bind_matmul(binding, backend);
    case gpu::Family::MatMulNBits:
      return bind_matmul_nbits(binding);
    case gpu::Family::Attention:
      return bind_attention(binding);
    case gpu::Family::Elementwise:
    case gpu::Family::Division:
      return bind_elementwise(binding);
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
    case gpu::Family::ConcatOrSplit:
      return bind_parts(binding, backend);
    case gpu::Family::Gather:
      return bind_gather(binding);
    case gpu::Family::GatherElements:
      return bind_gather_elements(binding);
    case gpu::Family::TopK:
    case gpu::Family::NonMaxSuppression:
    case gpu::Family::NonZero:
    case gpu::Family::Unravel:
      break;
  }
  return nullptr;
}

}  // namespace

StepPtr Backend::bind_step(gpu::Family family, const Binding& binding) const {
  StepPtr step = bind_family(family, binding, *this);
  if (!step || !webgpu_device().driver().adapter().is_software) return step;
  // Mesa's software driver silently ends a thread's loops after 65,535 iterations in all.
  constexpr int64_t kMostIterations = 60000;
  for (const Kernel& kernel : static_cast<const KernelStep&>(*step).kernels) {
    if (kernel.iterations() > kMostIterations) return nullptr;
  }
  return step;
}

gpu::Abilities Backend::abilities() const {
  // The limit is the default one, so that a lowered graph suits every adapter.
  return {.reads_blocked_weights = true,
          .adds_after_activation = true,
          .most_elementwise_inputs = Limits().bindings - 1};
}

void Backend::lower(ir::Graph& graph, Team& team, const runtime::LowerOptions& options) const {
  gpu::Backend::lower(graph, team, options);
  if (options.tuning_seconds > 0) tune_graph(graph, *this, options);
}

std::string Backend::caveat() const {
  const Adapter& adapter = webgpu_device().driver().adapter();
  if (!adapter.is_software) return {};
  return fmt::format(
      "The WebGPU adapter, {}, is software that runs on the CPU, and is far slower than the device "
      "\"cpu\". If there is a GPU, check its driver.",
      adapter.description);
}

std::string_view Backend::fault_in_device_memory(const Tensor& tensor) const {
  if (tensor.size() == 0 || webgpu_device().owns(tensor.raw_data())) return {};
  return "is not in the memory of this engine's WebGPU device. Copy it to the host";
}

}  // namespace ferrule::webgpu
