// How an executor shares a plan with a device.
#pragma once

#include <optional>
#include <span>

#include "runtime/executor.h"
#include "runtime/plan.h"

namespace ferrule::runtime {

/// The device's side of one program or subgraph, for one executor.
///
/// The executor keeps a host tensor for every value, as it does without a device, and runs the
/// steps that are not the device's. A host tensor that the device made has no content until
/// fetch().
class Offload {
 public:
  using Slot = Plan::Slot;

  virtual ~Offload() = default;

  /// Starts a run. Parameters may be in the device's memory.
  virtual void begin(Plan& plan, std::span<const Value* const> parameters, const RunMode& mode) = 0;
  /// Queues the plan's device steps from `first` on, and returns how many. In a watched run it
  /// runs just one; so it does with a report, and times it. Errors name the node.
  virtual size_t run_placed(size_t first, StepReport* report) = 0;
  /// The same for a late step, whose outputs have their host tensors.
  virtual void run_late(const Plan::Entry& entry, StepReport* report) = 0;
  /// Makes the late value `to` a view of `from`.
  virtual void share(Slot from, Slot to) = 0;
  /// Nothing needs this late value any more.
  virtual void release(Slot slot) = 0;

  virtual Residence residence(Slot slot) const = 0;
  /// Whether the device may have a step for the node. Such a node's rule reads only settings.
  virtual bool may_run(const ir::Node& node) const = 0;
  /// Gives the value's host tensor its content.
  virtual void fetch(Slot slot) = 0;

  /// A tensor in the device's memory, for the caller to keep.
  virtual Tensor allocate(DataType type, const Shape& shape) = 0;
  /// Queues the copy of a numeric value to a tensor in either memory.
  virtual void deliver(Slot slot, Tensor& to) = 0;
  /// Waits for the run, unless it is on the caller's stream.
  virtual void finish() = 0;
  /// Ends every run, however it went, and even if it failed before begin().
  virtual void end() noexcept = 0;

  /// Waits for runs that were left on a stream, and throws if one of them failed.
  virtual void wait() = 0;
};

}  // namespace ferrule::runtime
