// A program bound to one set of input shapes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/demands.h"
#include "runtime/dynamic_binding.h"
#include "runtime/program.h"
#include "runtime/report.h"

namespace ferrule::runtime {

/// A flat list of steps, and where each value lives.
///
/// A value is one of three kinds. A *folded* value is known once the shapes are, and needs no step.
/// A *placed* value has a known type and size, and lies in the arena or in the caller's memory. Any
/// other value is *data-dependent*: a string, a sequence, or a tensor whose size depends on data. A
/// step that reads or writes a data-dependent value is *dynamic*. It is bound when a run reaches
/// it, and its outputs are data-dependent too.
///
/// A plan may leave the length of a KV cache free, as a symbol. What has that length is then
/// data-dependent, but a dynamic step's outputs are placed if their shapes do not depend on it.
struct Plan {
  using Slot = Program::Slot;

  struct Entry {
    const Program::Instruction* instruction;
    std::vector<const Value*> operands;
    std::vector<Value*> outputs;
    /// Null for a reference kernel, and for a dynamic step.
    std::unique_ptr<Step> step;
    uint64_t scratch_offset = 0;
    /// Set for a dynamic step.
    std::unique_ptr<DynamicBinding> dynamic;
    /// The data-dependent values that no later step reads.
    std::vector<Slot> expiring;
    /// If above 1, this many small steps from this one on are independent, and may each run on a
    /// thread of its own.
    size_t side_by_side = 1;
    /// Set for a dynamic or elastic step whose outputs are not data-dependent.
    bool has_placed_outputs = false;
    /// For an elastic step, the graph output that it makes, if it makes one.
    std::optional<size_t> graph_output;
    /// For an If, what is wanted of its outputs. Empty if all are wanted as values.
    std::vector<Demand> branch_demands;

    bool is_elastic() const { return instruction->is_elastic(); }
    /// Whether this is a device step that is not dynamic.
    bool is_on_device() const { return step && step->is_on_device; }
  };

  /// The most operands, and the most outputs, of a step that runs beside others.
  static constexpr size_t kMostBranchValues = 8;

  /// A placed value, and the arena offset, parameter or output whose memory it has.
  struct Place {
    Slot slot;
    uint64_t where;
  };

  /// Binds `program` to parameters with these facts. With `report`, also describes the plan. It
  /// spares copies at the cost of memory only if `is_memory_free`. `demands` is as in RunMode.
  Plan(const Program& program, std::span<const ir::Fact> parameters, int threads,
       PlanReport* report = nullptr, bool is_memory_free = true,
       std::span<const Demand> demands = {});

  /// A slot's value, or if its rows have a pitch, a contiguous copy.
  Value contiguous(Slot slot) const;

  /// Whether the plan is for parameters and demands like these.
  bool accepts(std::span<const Value* const> parameters, std::span<const Demand> asked = {}) const;

  Demand demand(size_t output) const { return demands.empty() ? Demand::Value : demands[output]; }
  std::vector<Demand> demands;
  /// Whether a parameter has a size that is a symbol.
  bool has_free_sizes = false;

  /// One for each slot. Placed tensors only borrow memory, and are pointed at it before a run.
  std::vector<Value> values;
  std::vector<Entry> entries;
  /// For each graph output; empty where it is not a tensor or its shape depends on data.
  std::vector<std::optional<Shape>> output_shapes;
  /// Binding does not run the shape rules of dynamic steps, so at first the outputs that follow one
  /// have no shape. Executor::output_shape() completes them when one is asked for.
  bool has_all_output_shapes = false;
  uint64_t arena_bytes = 0;
  /// Set if a tensor exceeds the memory limit. The plan can still be described, but will fail to
  /// run.
  bool is_too_large = false;

  std::vector<Place> in_arena;
  /// For each slot, as in Binding. Empty if none has one.
  std::vector<int64_t> pitches;
  std::vector<Place> in_parameter;
  std::vector<Place> in_output;
  /// For each graph output, whether a step writes it straight into the caller's memory.
  std::vector<bool> written_in_place;
  std::vector<Slot> dynamic_slots;
  /// The arena that the values were last pointed at.
  const std::byte* arena = nullptr;

  /// What a device needs to know of a slot.
  struct Source {
    /// The slot that this one is a view of, or itself.
    Slot origin;
    ir::ConstantPtr constant;
    /// The element type of a placed value on the device.
    DataType type;
  };
  /// For each slot, if the back end has a device.
  std::vector<Source> sources;
  /// Whatever the Offload keeps for this plan.
  std::shared_ptr<void> offloaded;

 private:
  friend class Binder;
  struct Signature {
    static constexpr int64_t kFree = -1;

    DataType type;
    Shape shape;
  };
  /// One for each parameter; empty for one that is not a tensor of numbers.
  std::vector<std::optional<Signature>> signatures_;
};

}  // namespace ferrule::runtime
