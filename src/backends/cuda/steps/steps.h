// The steps that launch the plug-in's kernels and libraries.
#pragma once

#include <span>

#include "backends/cuda/backend.h"
#include "backends/gpu/shapes.h"

namespace ferrule::cuda {

using gpu::Binding;
using gpu::DeviceStep;
using gpu::is_device_float;
using gpu::make_device_step;
using gpu::OperandLayout;
using gpu::StepPtr;
using gpu::Walk;

/// A gpu::DeviceLaunch as CUDA's kernels need it, with each buffer and offset turned into a
/// pointer.
class KernelLaunch {
 public:
  // Implicit, so that the body given to make_device_step() can take a KernelLaunch.
  KernelLaunch(const gpu::DeviceLaunch& launch)  // NOLINT(google-explicit-constructor)
      : stream(as_cuda(launch.stream)), scratch(pointer_to(launch.scratch)), launch_(launch) {}

  size_t input_count() const { return launch_.inputs.size(); }
  /// Each gives a null Ref for an operand that is omitted.
  Ref input(size_t index) const { return at(launch_.inputs, index); }
  Ref output(size_t index) const { return at(launch_.outputs, index); }
  Ref table(size_t index) const { return at(launch_.tables, index); }

  Stream& stream;
  std::byte* scratch;

 private:
  static Ref at(std::span<const gpu::Ref> refs, size_t index) {
    return index < refs.size() ? resolve(refs[index]) : Ref();
  }

  const gpu::DeviceLaunch& launch_;
};

/// A step of one kernel, which reads its first input as `x` and writes its first output as `y`.
template <class Task>
StepPtr make_unary_step(std::string_view kernel, const Task& task) {
  return make_device_step(kernel, [task](const KernelLaunch& launch) {
    Task work = task;
    work.x = launch.input(0);
    work.y = launch.output(0);
    launch.stream.launch(work);
  });
}

// One for each gpu::Family. gpu::Backend::bind_step() has their contract.
StepPtr bind_conv(const Binding& binding, const CudaBackend& backend);
StepPtr bind_matmul(const Binding& binding, const CudaBackend& backend);
StepPtr bind_attention(const Binding& binding, const CudaBackend& backend);
StepPtr bind_elementwise(const Binding& binding);
StepPtr bind_division(const Binding& binding);
StepPtr bind_pool(const Binding& binding);
StepPtr bind_resize(const Binding& binding);
StepPtr bind_softmax(const Binding& binding);
StepPtr bind_norm(const Binding& binding);
StepPtr bind_reduction(const Binding& binding);
StepPtr bind_arg_extreme(const Binding& binding);
StepPtr bind_top_k(const Binding& binding);
StepPtr bind_parts(const Binding& binding);
StepPtr bind_gather(const Binding& binding);
StepPtr bind_gather_elements(const Binding& binding);
StepPtr bind_suppression(const Binding& binding);
StepPtr bind_non_zero(const Binding& binding);
StepPtr bind_unravel(const Binding& binding);

}  // namespace ferrule::cuda
