// The steps that dispatch WGSL kernels.
#pragma once

#include <optional>
#include <vector>

#include "backends/gpu/shapes.h"
#include "backends/webgpu/backend.h"
#include "backends/webgpu/kernel.h"
#include "base/activation.h"

namespace ferrule::webgpu {

using gpu::Binding;
using gpu::is_device_float;
using gpu::StepPtr;
using gpu::Walk;

/// Dispatches its kernels in order.
class KernelStep : public gpu::DeviceStep {
 public:
  void enqueue(const gpu::DeviceLaunch& launch) const final;
  const gpu::OperandLayout* layout_of(size_t input) const final {
    return input == 1 && weights ? &*weights : nullptr;
  }

  std::vector<Kernel> kernels;
  /// The layout of input 1, if that is a constant which the kernels need in another.
  std::optional<gpu::OperandLayout> weights;
};

/// `name` is the step's kernel in profiles.
std::unique_ptr<KernelStep> step_of(std::string_view name, Kernel kernel);

/// Kernel::read() and Kernel::write() for a whole operand or result of the node.
void read_input(Kernel& kernel, std::string name, const Binding& binding, size_t input,
                bool is_wide = false);
void write_output(Kernel& kernel, std::string name, const Binding& binding, size_t output,
                  bool is_wide = false);

/// Reads an input, and defines `fn NAME4(at: u32, i: u32, count: u32, step: u32) -> vec4f`. That
/// gives elements `i` to `i + 3` of a line of `count`, which starts at `at`, and zeros beyond its
/// end. With `is_wide`, `step` is 1 and the other three are multiples of 4.
void read_quads(Kernel& kernel, const std::string& name, const Binding& binding, size_t input,
                bool is_wide);

/// Writes the result, and defines `fn emit(at: u32, column: u32, sum)`, which adds the bias of that
/// column and the residual at that position, applies the node's activation where it belongs, and
/// stores the value.
void add_epilogue(Kernel& kernel, const Binding& binding, bool is_wide);

/// Defines the type `Value`, which is vec4f or f32.
void alias_value(Kernel& kernel, bool is_wide);
/// An expression of type Value: `formula` for each component, with `?` in place of its selector.
std::string componentwise(std::string_view formula, bool is_wide);

/// Adds the uniforms height, width, channels, out_height, out_width, stride_y, stride_x,
/// dilation_y, dilation_x, pad_y and pad_x.
void set_window(Kernel& kernel, const gpu::Window& window);

// One for each gpu::Family that has kernels. gpu::Backend::bind_step() has their contract.
StepPtr bind_conv(const Binding& binding, const Backend& backend);
StepPtr bind_conv_transpose(const Binding& binding);
StepPtr bind_matmul(const Binding& binding, const Backend& backend);
StepPtr bind_matmul_nbits(const Binding& binding);
StepPtr bind_attention(const Binding& binding);
StepPtr bind_elementwise(const Binding& binding);
StepPtr bind_pool(const Binding& binding);
StepPtr bind_resize(const Binding& binding);
StepPtr bind_softmax(const Binding& binding);
StepPtr bind_norm(const Binding& binding);
StepPtr bind_reduction(const Binding& binding);
StepPtr bind_arg_extreme(const Binding& binding);
StepPtr bind_parts(const Binding& binding, const Backend& backend);
StepPtr bind_gather(const Binding& binding);
StepPtr bind_gather_elements(const Binding& binding);

}  // namespace ferrule::webgpu
