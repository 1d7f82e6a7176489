// A step that runs on a GPU.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/gpu/device.h"
#include "graph/constant.h"
#include "runtime/backend.h"

namespace ferrule::gpu {

/// A converted or rearranged copy of an operand, as a kernel or a library needs it.
struct OperandLayout {
  /// Distinguishes the layouts of one tensor, so that steps can share a copy of a constant.
  std::string name;
  DataType type;
  size_t bytes;
  /// Makes the copy from the original.
  Copy copy;
};

/// The stream and the memory of one run of one step.
struct DeviceLaunch {
  Stream& stream;
  /// A constant input is in the layout that DeviceStep::layout_of() asks for.
  std::span<const Ref> inputs;
  /// The device's copies of DeviceStep::tables.
  std::span<const Ref> tables;
  std::span<const Ref> outputs;
  /// Step::scratch_bytes of scratch memory.
  Address scratch;
};

class DeviceStep : public runtime::Step {
 public:
  DeviceStep() { is_on_device = true; }

  void run(const runtime::Launch& /*launch*/) const final {
    fail(ErrorKind::Unsupported, "it runs only on a GPU");
  }
  /// Queues the step's work without waiting. It must queue the same work each time, so that the
  /// work can be captured and replayed.
  virtual void enqueue(const DeviceLaunch& launch) const = 0;
  /// The layout in which the step needs a constant input; null to take the constant as it is.
  virtual const OperandLayout* layout_of(size_t /*input*/) const { return nullptr; }

  /// Constants that the step computed when it was bound, such as the indices of a Resize.
  std::vector<ir::ConstantPtr> tables;
  /// Whether tune_steps() visits the step.
  bool is_tunable = false;
};

using StepPtr = std::unique_ptr<DeviceStep>;
using runtime::Binding;

/// A step that calls `body` with each DeviceLaunch.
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

}  // namespace ferrule::gpu
