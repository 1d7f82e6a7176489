// The interface between the runtime and a back end.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "ops/operator.h"

namespace ferrule::runtime {

/// The memory and threads of one run of one step.
struct Launch {
  /// The elements of each input and output; null where omitted.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  /// Step::scratch_bytes of scratch memory, aligned to kAlignment.
  std::byte* scratch;
  Team& team;
  /// Step::cache_block_bytes of more scratch memory, aligned in the same way.
  std::byte* cache_blocks = nullptr;

  template <class T = float>
  const T* input(size_t index) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <class T = float>
  T* output(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

/// One run of an elastic step: one that is bound once for KV caches of every length. So it checks
/// its operands' shapes itself, and asks for its memory.
class ElasticLaunch {
 public:
  ElasticLaunch(std::span<const Value* const> operands, Team& team)
      : team(team), operands_(operands) {}

  /// Null where omitted. A cache may have spare capacity; see cache.h.
  const Tensor* input(size_t index) const {
    const Value* value = index < operands_.size() ? operands_[index] : nullptr;
    return value == nullptr ? nullptr : &value->tensor();
  }
  /// The step's one output. A present may have spare capacity, and may be its past's own memory.
  virtual Tensor& output(DataType type, const Shape& shape) = 0;
  /// Aligned to kAlignment, and valid until the next call. It is counted as cache blocks.
  virtual std::byte* scratch(uint64_t bytes) = 0;

  Team& team;

 protected:
  ~ElasticLaunch() = default;

 private:
  std::span<const Value* const> operands_;
};

/// Describes a step that only copies floats between a matrix and ranges of its columns. If there is
/// more than one row, the columns are the last axis.
struct Partition {
  struct Part {
    int64_t start;
    int64_t width;
  };
  /// Whether the inputs are the parts and the output is the whole. Otherwise the first input is the
  /// whole, and the outputs are the parts.
  bool joins;
  int64_t rows;
  int64_t width;
  std::vector<Part> parts;
};

/// A fast kernel bound to one node and one set of shapes. It holds decisions, not addresses.
class Step {
 public:
  virtual ~Step() = default;
  /// Does not allocate. Is not called if every output is empty.
  virtual void run(const Launch& launch) const = 0;
  /// Is called in place of run() if the operator has the trait kAppends or kAttends.
  virtual void run_elastic(ElasticLaunch& /*launch*/) const {}
  /// Switches to the algorithm that needs the least scratch memory, even if that one is slower.
  virtual void economize() {}

  /// For profiles, such as "gemm".
  std::string_view kernel;
  uint64_t scratch_bytes = 0;
  /// Scratch memory whose size follows the number of threads and their caches, and may be larger
  /// for a smaller input. It lies outside the arena, so that a workspace limit that a build has
  /// checked still holds for other shapes and on other machines.
  uint64_t cache_block_bytes = 0;
  /// Bit i is set if output 0 may overwrite input i, provided that their sizes are equal.
  uint32_t in_place_inputs = 0;
  /// Bit i is set if input i may be given a pitch, as Binding describes. All bits stand for all
  /// inputs.
  uint32_t pitched_inputs = 0;
  bool has_pitched_outputs = false;
  /// If set, a part may be put where the step would copy it, and the step must then leave it alone.
  std::optional<Partition> partition;
  /// Whether the back end's Offload runs the step, instead of run().
  bool is_on_device = false;
  /// The type in which a device step stores its float32 outputs.
  DataType float_type = DataType::Float32;

  DataType stored_type(DataType type) const {
    return type == DataType::Float32 ? float_type : type;
  }
};

/// Where an operand comes from, which matters only to a back end with a device.
struct Residence {
  /// The element type in which the device stores the operand.
  DataType type = DataType::Undefined;
  /// Whether a step on the host computed the operand.
  bool is_from_host = false;
  /// Whether the operand is the same in every run. The facts of a dynamic step cannot tell, because
  /// they hold the content of every operand.
  bool is_constant = false;

  bool operator==(const Residence&) const = default;
};

/// A node for which a back end is asked for a step. Its shapes are concrete, unless the step is
/// elastic.
struct Binding {
  const ir::Node& node;
  const ops::Operator& op;
  /// The shape rule, which has run. Any operand content that is read through it stays the same for
  /// the life of the step.
  ops::Inference& rule;
  int threads;
  /// One for each operand, if the back end has a device.
  std::span<const Residence> residences;
  /// A tensor that lies inside a wider one has a pitch: the floats from one row of its last axis to
  /// the next. Others have 0. A node is first bound without any, and again if its step accepts
  /// some.
  std::span<const int64_t> input_pitches;
  std::span<const int64_t> output_pitches;

  int64_t input_pitch(size_t index) const {
    return input_pitches.empty() ? 0 : input_pitches[index];
  }
  int64_t output_pitch(size_t index = 0) const {
    return output_pitches.empty() ? 0 : output_pitches[index];
  }
  Shape input_shape(size_t index) const { return rule.fact(index).sizes(); }
  Shape output_shape(size_t index = 0) const { return rule.output(index).sizes(); }
  /// The value of an input that is known and has one element.
  std::optional<float> scalar(size_t index) const;
};

struct LowerOptions {
  /// The inputs' usual shapes by name, as far as they are known. They only guide choices.
  std::map<std::string, Shape> usual_shapes;
  /// How long the back end may spend on timing its alternatives.
  double tuning_seconds = 0;
  /// If set, is called with the name of the current phase, the layers done and the layers in all.
  std::function<void(const std::string&, size_t, size_t)> progress;
};

class Offload;

class Backend {
 public:
  virtual ~Backend() = default;

  /// The name under which the back end is registered, such as "cuda".
  virtual std::string_view name() const { return "cpu"; }
  /// What a lowered graph depends on besides the release, such as "cpu avx2".
  virtual std::string target() const = 0;

  /// Turns a simplified graph into one for this device: fuses, chooses layouts and packs weights.
  /// Every decision is left in the graph as operators, attributes and constants, so storing the
  /// graph (with each node's opset) stores the result. Leaves every fact set.
  virtual void lower(ir::Graph& graph, Team& team, const LowerOptions& options) const = 0;

  /// A step for the node, or null to leave it to its reference kernel.
  virtual std::unique_ptr<Step> bind(const Binding& binding) const = 0;

  // For a back end with a device.

  /// If a plan needs a larger arena than this, its steps are asked to economize().
  virtual size_t workspace_limit() const { return SIZE_MAX; }
  virtual bool has_device() const { return false; }
  /// Whether the data of a device tensor is a handle that only Ferrule can use, and not an address.
  /// A run's results then come to the host, unless the caller gives buffers for them.
  virtual bool has_opaque_memory() const { return false; }
  /// A notice for the user of each engine on this device; empty if there is none.
  virtual std::string caveat() const { return {}; }
  virtual std::shared_ptr<Offload> make_offload(ThreadPool& /*pool*/) const { return nullptr; }
  /// Whether a caller's stream is being captured into a graph, which then keeps using the memory
  /// of each run that is queued on the stream.
  virtual bool is_captured(void* /*stream*/) const { return false; }
  /// Why a device tensor cannot be used, as the end of a sentence that starts with its name. Empty
  /// if it can be used.
  virtual std::string_view fault_in_device_memory(const Tensor& /*tensor*/) const {
    return "is in a GPU's memory, but the engine is for the CPU. Copy it to the host, or build for "
           "that GPU";
  }
};

}  // namespace ferrule::runtime
