// Steps: the plug-in's kernels and libraries, bound to nodes.
#pragma once

#include <memory>

#include "backends/cuda/gpu.h"

namespace ferrule::cuda {

/// Marks a node whose float32 results are stored in the precision's 16 bits.
constexpr const char* kNarrowMark = "narrow";

struct DeviceLaunch {
  Stream& stream;
  /// A constant comes in the form that the step asks for.
  std::span<const Ref> inputs;
  std::span<const Ref> tables;
  std::span<const Ref> outputs;
  std::byte* scratch;
  Fault* fault;

  Ref input(size_t index) const { return index < inputs.size() ? inputs[index] : Ref(); }
  /// Queues a copy whose Refs are not yet set.
  void copy(Copy copy, const Ref& from, const Ref& to) const {
    copy.from.ref = from;
    copy.to.ref = to;
    stream.launch(copy);
  }
};

class DeviceStep : public runtime::Step {
 public:
  DeviceStep() { is_on_device = true; }

  void run(const runtime::Launch& /*launch*/) const final {
    fail(ErrorKind::Unsupported, "it runs only on a GPU");
  }
  /// Only queues work, and the same each time, so that it can be recorded.
  virtual void enqueue(const DeviceLaunch& launch) const = 0;
  /// The form in which it wants a constant input; null for as it is.
  virtual const Form* form_of(size_t /*input*/) const { return nullptr; }

  /// Constants of its own making.
  std::vector<ir::ConstantPtr> tables;
};

using StepPtr = std::unique_ptr<DeviceStep>;
using runtime::Binding;

/// A step that runs `body`, a function of a DeviceLaunch.
template <class Body>
StepPtr make_device_step(std::string_view kernel, Body body) {
  class Bound final : public DeviceStep {
   public:
    explicit Bound(Body&& body) : body_(std::move(body)) {}
    void enqueue(const DeviceLaunch& launch) const override { body_(launch); }

   private:
    Body body_;
  };
  StepPtr step = std::make_unique<Bound>(std::move(body));
  step->kernel = kernel;
  return step;
}

/// A step of one kernel, which reads its first input as `x` and writes its first output as `y`.
template <class Task>
StepPtr make_unary_step(std::string_view kernel, const Task& task) {
  return make_device_step(kernel, [task](const DeviceLaunch& launch) {
    Task work = task;
    work.x = launch.inputs[0];
    work.y = launch.outputs[0];
    launch.stream.launch(work);
  });
}

/// Null if the node is left to the CPU.
StepPtr bind_on_device(const Binding& binding, const Gpu& gpu);
/// Whether that may give a step for such a node.
bool has_device_step(const ir::Node& node);
/// Whether it is a matrix product or a convolution.
bool is_product(const ir::Node& node);
/// Whether its results are only elements of its operands.
bool only_moves(const ir::Node& node);

/// Whether the kernels take elements of this type as floats.
inline bool is_device_float(DataType type) {
  return type == DataType::Float32 || type == DataType::Float16 || type == DataType::BFloat16;
}

/// Whether the kernels take elements of this type at all.
inline bool is_device_type(DataType type) {
  return is_device_float(type) || type == DataType::Int64 || type == DataType::Int32 ||
         type == DataType::UInt8 || type == DataType::Bool;
}

/// A walk over `shape` with one view for each of `strides`, whose Refs are left to be set.
struct Walk {
  /// Merges axes where it can. Nothing if too many are left.
  static std::optional<Walk> of(const Shape& shape, const std::vector<Ints>& strides);

  Axes axes;
  std::vector<View> views;
};

Copy dense_copy(int64_t count);
/// A copy of a box of `shape`; nothing if it has too many axes.
std::optional<Copy> strided_copy(const Shape& shape, int64_t from_start, const Ints& from_strides,
                                 int64_t to_start, const Ints& to_strides);
/// A copy to a dense tensor of shape `to`, in which `from` starts at `before` and the rest is
/// `fill`. The rank is from 1 to kMostAxes.
Copy padding_copy(const Shape& from, const Ints& from_strides, const Ints& before, const Shape& to,
                  float fill);

// Each takes tensors of the kernels' types and sizes, and may decline. Only Concat's operands, and
// those of Resize and NonMaxSuppression that stand for none, may be empty.
StepPtr bind_elementwise(const Binding& binding, const Gpu& gpu);
StepPtr bind_transpose(const Binding& binding, const Gpu& gpu);
StepPtr bind_slice(const Binding& binding, const Gpu& gpu);
StepPtr bind_expand(const Binding& binding, const Gpu& gpu);
StepPtr bind_tile(const Binding& binding, const Gpu& gpu);
StepPtr bind_pad(const Binding& binding, const Gpu& gpu);
StepPtr bind_parts(const Binding& binding, const Gpu& gpu);
StepPtr bind_gather(const Binding& binding, const Gpu& gpu);
StepPtr bind_gather_elements(const Binding& binding, const Gpu& gpu);
StepPtr bind_division(const Binding& binding, const Gpu& gpu);
StepPtr bind_arg_extreme(const Binding& binding, const Gpu& gpu);
StepPtr bind_top_k(const Binding& binding, const Gpu& gpu);
StepPtr bind_suppression(const Binding& binding, const Gpu& gpu);
StepPtr bind_non_zero(const Binding& binding, const Gpu& gpu);
StepPtr bind_unravel(const Binding& binding, const Gpu& gpu);
StepPtr bind_resize(const Binding& binding, const Gpu& gpu);
StepPtr bind_softmax(const Binding& binding, const Gpu& gpu);
StepPtr bind_layer_norm(const Binding& binding, const Gpu& gpu);
StepPtr bind_group_norm(const Binding& binding, const Gpu& gpu);
StepPtr bind_reduction(const Binding& binding, const Gpu& gpu);
StepPtr bind_attention(const Binding& binding, const Gpu& gpu);
StepPtr bind_pool(const Binding& binding, const Gpu& gpu);
StepPtr bind_conv(const Binding& binding, const Gpu& gpu);
StepPtr bind_product(const Binding& binding, const Gpu& gpu);

/// The operators that bind_elementwise() may take.
std::vector<std::string> elementwise_types();

}  // namespace ferrule::cuda
