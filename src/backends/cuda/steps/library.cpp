#include "backends/cuda/steps/library.h"

#include <algorithm>

namespace ferrule::cuda {
namespace {

bool is_cublas(Provider provider) {
  return provider == Provider::Cublas || provider == Provider::CublasWithRelu;
}

std::string_view provider_name(Provider provider) {
  return provider == Provider::Own ? "Ferrule" : is_cublas(provider) ? "cuBLASLt" : "cuDNN";
}

std::string_view kernel_name(Provider provider, const Problem& problem) {
  if (provider != Provider::Own) return is_cublas(provider) ? "cublas" : "cudnn";
  return std::holds_alternative<Attention>(problem) ? "attention" : "implicit gemm";
}

}  // namespace

StepPtr LibraryStep::make(const Binding& binding, const CudaBackend& backend, LibraryCall call) {
  auto step = std::make_unique<LibraryStep>(binding, backend, std::move(call));
  if (!step->chosen_) {
    backend.notices().say_once(fmt::format(
        "{} runs on the CPU, as the GPU's libraries have no algorithm for it in {} bytes of "
        "workspace.",
        binding.node.describe(), backend.most_workspace()));
    return nullptr;
  }
  if (step->chosen_->was_refused_fusion) {
    backend.notices().say_once(fmt::format(
        "{} does not fuse the bias of some layers, which therefore take one more kernel.",
        provider_name(step->provider_)));
  }
  return step;
}

LibraryStep::LibraryStep(const Binding& binding, const CudaBackend& backend, LibraryCall call)
    : backend_(backend),
      node_(binding.node),
      call_(std::move(call)),
      input_bytes_(binding.rule.input_count()),
      result_count_(element_count(binding.output_shape())) {
  is_tunable = true;
  const ir::Attributes& attributes = node_.attributes;
  if (attributes.text(kTunedProblem, "") == call_.key) {
    provider_ = static_cast<Provider>(attributes.integer(kTunedProvider));
    const auto position = static_cast<size_t>(attributes.integer(kTunedAlgorithm));
    const bool is_known = std::ranges::count(call_.providers, provider_) > 0 ||
                          std::ranges::count(call_.timed_providers, provider_) > 0;
    Algorithms offers = is_known ? offers_of(provider_) : Algorithms();
    if (position < offers.size()) chosen_ = std::move(offers[position]);
  }
  if (!chosen_) take_next(backend.most_workspace());
  if (!chosen_) return;

  for (size_t i = 0; i < input_bytes_.size(); ++i) {
    if (!binding.rule.has(i)) continue;
    const std::optional<OperandLayout>& layout = call_.layouts.at(i);
    const runtime::Residence& given = binding.residences[i];
    input_bytes_[i] =
        layout ? layout->bytes : element_count(binding.input_shape(i)) * element_size(given.type);
    if (!layout || given.is_constant ||
        (layout->name == kDenseLayout && given.type == layout->type))
      continue;
    staged_.at(i) = workspace_start_;
    workspace_start_ += round_up(static_cast<int64_t>(layout->bytes), kAlignment);
  }
  settle();
}

void LibraryStep::settle() {
  kernel = kernel_name(provider_, call_.problem);
  workspace_bytes_ = chosen_->workspace_bytes;
  scratch_bytes = workspace_start_;
  if (workspace_bytes_ > 0) scratch_bytes += workspace_bytes_ + Algorithm::kWorkspaceAlignment;
}

void LibraryStep::economize() {
  for (const Provider provider : call_.providers) {
    if (chosen_->workspace_bytes == 0) break;
    for (std::unique_ptr<Algorithm>& offer : offers_of(provider)) {
      if (offer->workspace_bytes >= chosen_->workspace_bytes) continue;
      chosen_ = std::move(offer);
      provider_ = provider;
    }
  }
  settle();
}

Algorithms LibraryStep::offers_of(Provider provider) const {
  return backend_.algorithms(call_.problem, provider);
}

void LibraryStep::take_next(size_t most_workspace) const {
  chosen_.reset();
  while (!chosen_ && (!untried_.empty() || providers_asked_ < call_.providers.size())) {
    if (untried_.empty()) {
      untried_ = offers_of(provider_ = call_.providers[providers_asked_++]);
      continue;
    }
    if (untried_.front()->workspace_bytes <= most_workspace) chosen_ = std::move(untried_.front());
    untried_.erase(untried_.begin());
  }
}

const OperandLayout* LibraryStep::layout_of(size_t input) const {
  const std::optional<OperandLayout>& layout = call_.layouts.at(input);
  return !layout || (layout->name == kDenseLayout && layout->type == DataType::Float32) ? nullptr
                                                                                        : &*layout;
}

void LibraryStep::enqueue(const gpu::DeviceLaunch& on_device) const {
  const KernelLaunch launch(on_device);
  Algorithm::Operands operands{.result = launch.output(0).data};
  for (size_t i = 0; i < staged_.size(); ++i) {
    void*& data = operands.inputs.at(i) = launch.input(i).data;
    if (!staged_[i]) continue;
    data = launch.scratch + *staged_[i];
    const OperandLayout& layout = *call_.layouts[i];
    launch.stream.launch(copy_between(layout.copy, launch.input(i), {data, layout.type}));
  }
  if (workspace_bytes_ > 0) {
    std::byte* start = launch.scratch + workspace_start_;
    operands.workspace =
        start + -reinterpret_cast<uintptr_t>(start) % Algorithm::kWorkspaceAlignment;
  }
  if (chosen_ && chosen_->run(launch.stream, operands)) return;
  const Provider refuser = provider_;
  while (chosen_) {
    take_next(workspace_bytes_);
    if (!chosen_ || !chosen_->run(launch.stream, operands)) continue;
    backend_.notices().say_once(
        fmt::format("{}: {} refused the algorithm that it had offered, so one of {}'s runs, which "
                    "may be slower.",
                    node_.describe(), provider_name(refuser), provider_name(provider_)));
    return;
  }
  fail(ErrorKind::Device,
       R"(the GPU's libraries refuse every algorithm for it. Use the device "cpu", and please )"
       "report this");
}

}  // namespace ferrule::cuda
