// cuDNN's engines as algorithms.
#include <cstring>
#include <optional>

#include "backends/cuda/plugin/kernels/algorithms.h"
#include "backends/cuda/plugin/libraries.h"

namespace ferrule::cuda {
namespace {

cudnnHandle_t started(CudnnHandle& handle) {
  if (handle == nullptr) check_cudnn(cudnnCreate(handle.place()), "starting");
  return handle;
}

/// All that cudnn_engines() depends on.
std::vector<int64_t> key_of(const Convolution& conv, bool fuses_relu) {
  const Arithmetic& a = conv.arithmetic;
  std::array<int32_t, sizeof(Window) / sizeof(int32_t)> window{};
  std::memcpy(window.data(), &conv.window, sizeof window);
  std::vector<int64_t> key{static_cast<int64_t>(a.type),
                           a.allows_tf32,
                           a.has_bias,
                           a.has_addend,
                           conv.filters,
                           conv.groups,
                           fuses_relu};
  key.insert(key.end(), window.begin(), window.end());
  return key;
}

}  // namespace

class Cudnn::Planned final : public Algorithm {
 public:
  Planned(Cudnn& cudnn, const Problem& problem, const CudnnEngine& engine, bool has_relu)
      : cudnn_(cudnn),
        problem_(problem),
        configuration_(engine.configuration),
        adds_(engine.adds),
        has_relu_(has_relu) {
    workspace_bytes = engine.workspace_bytes;
    compiles = engine.compiles;
    const auto* conv = std::get_if<Convolution>(&problem);
    was_refused_fusion = conv != nullptr && conv->arithmetic.has_bias && !adds_;
  }

  bool run(gpu::Stream& any_stream, const Operands& operands) override {
    auto& stream = static_cast<CudaStream&>(any_stream);
    const DeviceGuard on(stream.ordinal());
    if (!plan_ && !make_plan()) return false;
    cudnnHandle_t handle = started(stream.cudnn());
    check_cudnn(cudnnSetStream(handle, stream.native()), "taking the stream");
    const cudnnStatus_t status = cudnnBackendExecute(handle, plan_->get(), pack(operands).get());
    if (is_cudnn_refusal(status)) return false;
    check_cudnn(status, "running");

    const auto* conv = std::get_if<Convolution>(&problem_);
    if (conv == nullptr) return true;
    const Window& w = conv->window;
    Epilogue rest = Epilogue::of(conv->arithmetic, int64_t{w.images} * w.output[0] * w.output[1],
                                 conv->filters, operands);
    rest.skip(adds_, has_relu_);
    check(launch(rest, stream.native()), "starting a kernel");
    return true;
  }

 private:
  bool make_plan() {
    const std::lock_guard lock(cudnn_.mutex_);
    CudnnDescriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    if (!plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn_.handle())
             .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration_})
             .try_to_finalize()) {
      return false;
    }
    plan_ = plan;
    return true;
  }

  CudnnDescriptor pack(const Operands& operands) {
    std::vector<int64_t> ids;
    std::vector<void*> addresses;
    const auto add = [&](int64_t id, void* data, int64_t skipped_bytes = 0) {
      ids.push_back(id);
      addresses.push_back(static_cast<std::byte*>(data) + skipped_bytes);
    };
    if (auto* attention = std::get_if<Attention>(&problem_)) {
      add(0, operands.inputs[0], int64_t{2} * attention->q.batch.start);
      add(1, operands.inputs[1], int64_t{2} * attention->k.batch.start);
      add(2, operands.inputs[2], int64_t{2} * attention->v.batch.start);
      add(kCudnnScale, &attention->scale);
    } else {
      for (int64_t i = 0; i < (adds_ ? 4 : 2); ++i) {
        if (operands.inputs.at(i) != nullptr) add(i, operands.inputs.at(i));
      }
    }
    add(kCudnnResult, operands.result);
    return CudnnDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(addresses),
             static_cast<const void*>(addresses.data()))
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, operands.workspace)
        .finalized();
  }

  Cudnn& cudnn_;
  Problem problem_;
  CudnnDescriptor configuration_;
  bool adds_;
  bool has_relu_;
  /// Made on the first run, since most algorithms never have one.
  std::optional<CudnnDescriptor> plan_;
};

cudnnHandle_t Cudnn::handle() { return started(handle_); }

Algorithms Cudnn::algorithms(const Problem& problem, bool fuses_relu, size_t most_workspace) {
  constexpr size_t kManyProblems = 1024;
  const std::lock_guard lock(mutex_);
  CudnnEngines engines;
  if (const auto* conv = std::get_if<Convolution>(&problem)) {
    if (convolutions_.size() == kManyProblems) convolutions_.clear();
    const std::vector<int64_t> key = key_of(*conv, fuses_relu);
    if (!convolutions_.contains(key))
      convolutions_[key] = cudnn_engines(*conv, fuses_relu, handle());
    engines = convolutions_[key];
  } else {
    engines = cudnn_engines(std::get<Attention>(problem), handle());
  }
  Algorithms algorithms;
  for (const CudnnEngine& engine : engines) {
    if (engine.workspace_bytes > most_workspace) continue;
    algorithms.push_back(std::make_unique<Planned>(*this, problem, engine, fuses_relu));
  }
  return algorithms;
}

}  // namespace ferrule::cuda
