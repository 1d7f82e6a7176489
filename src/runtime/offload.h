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
/// CPU's steps. If the device computed a value, its host tensor has no content until fetch().
class Offload {
 public:
  using Slot = Plan::Slot;

  virtual ~Offload() = default;

  /// Starts a run. Parameters may be in the device's memory.
  virtual void begin(Plan& plan, std::span<const Value* const> parameters, const RunMode& mode) = 0;
  /// Queues the consecutive device steps that start at entry `first`, and returns their number. In
  /// a watched or profiled run it queues only one, and with `report` it times that step. Errors
  /// name the node.
  virtual size_t run_placed(size_t first, StepReport* report) = 0;
  /// Queues one dynamic step, whose outputs already have their host tensors.
  virtual void run_dynamic(const Plan::Entry& entry, StepReport* report) = 0;
  /// Makes the dynamic value `to` a view of `from`.
  virtual void share(Slot from, Slot to) = 0;
  /// Frees a data-dependent value that no later step reads.
  virtual void release(Slot slot) = 0;

  virtual Residence residence(Slot slot) const = 0;
  /// Whether the device may have a step for the node. If so, the node's shape rule reads only
  /// settings, such as axes, and never the data.
  virtual bool may_run(const ir::Node& node) const = 0;
  /// Downloads the value into its host tensor, unless it is there already.
  virtual void fetch(Slot slot) = 0;
  /// The value with its content, for a caller that is not a step. The plan may have left too little
  /// room to fetch it, if only the device reads it and stores it in 16 bits.
  virtual Value peek(Slot slot) = 0;

  /// A tensor in the device's memory, for the caller to keep.
  virtual Tensor allocate(DataType type, const Shape& shape) = 0;
  /// Queues the copy of a numeric value to a tensor in either memory.
  virtual void deliver(Slot slot, Tensor& to) = 0;
  /// Waits for the run, unless it is on the caller's stream.
  virtual void finish() = 0;
  /// Is called at the end of every run, even one that failed, and even if begin() was not reached.
  virtual void end() noexcept = 0;

  /// Waits for runs that were left on a stream, and throws if one of them failed.
  virtual void wait() = 0;
};

}  // namespace ferrule::runtime
