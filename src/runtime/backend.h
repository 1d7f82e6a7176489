// What a device gives the runtime.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/thread_pool.h"
#include "ops/operator.h"

namespace ferrule::runtime {

/// The memory and threads of one run of one step.
struct Launch {
  /// The elements of each input and output; null where omitted.
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  /// Step::scratch_bytes of it, aligned to kAlignment.
  std::byte* scratch;
  Team& team;

  template <class T = float>
  const T* input(size_t index) const {
    return index < inputs.size() ? static_cast<const T*>(inputs[index]) : nullptr;
  }
  template <class T = float>
  T* output(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

/// A fast kernel bound to one node and one set of shapes. It holds decisions, not addresses.
class Step {
 public:
  virtual ~Step() = default;
  /// Does not allocate. Is not called if every output is empty.
  virtual void run(const Launch& launch) const = 0;
  /// Changes to the way that takes the least scratch memory, even if that is slower.
  virtual void economize() {}

  /// For profiles, such as "gemm".
  std::string_view kernel;
  uint64_t scratch_bytes = 0;
  /// A bit for each input whose memory may serve as output 0, where it is of the same size.
  uint32_t in_place_inputs = 0;
  /// Whether the back end's Offload runs it, in place of run().
  bool is_on_device = false;
  /// What such a step stores its float32 outputs as.
  DataType float_type = DataType::Float32;

  DataType stored_type(DataType type) const {
    return type == DataType::Float32 ? float_type : type;
  }
};

/// Where an operand comes from, which matters only to a back end with a device.
struct Residence {
  /// What its elements are on the device.
  DataType type = DataType::Undefined;
  /// Whether a step on the host made it.
  bool is_from_host = false;
  /// Whether it is the same in every run. A late step's facts do not say.
  bool is_constant = false;

  bool operator==(const Residence&) const = default;
};

/// A node with concrete shapes, for which a back end is asked for a step.
struct Binding {
  const ir::Node& node;
  const ops::Operator& op;
  /// The shape rule has run. Content that is asked for here stays the same for the step's life.
  ops::Inference& rule;
  int threads;
  /// One for each operand, if the back end has a device.
  std::span<const Residence> residences;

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
  /// If set, takes the stage, the layers done and the layers in all.
  std::function<void(const std::string&, size_t, size_t)> progress;
};

class Offload;

class Backend {
 public:
  virtual ~Backend() = default;

  /// What a lowered graph depends on besides the release, such as "cpu avx2".
  virtual std::string target() const = 0;

  /// Turns a simplified graph into one for this device: fuses, chooses layouts and packs weights.
  /// Every decision is left in the graph as operators, attributes and constants, so storing the
  /// graph (with each node's opset) stores the result. Leaves every fact set.
  virtual void lower(ir::Graph& graph, Team& team, const LowerOptions& options) const = 0;

  /// A step for the node, or null to leave it to its reference kernel.
  virtual std::unique_ptr<Step> bind(const Binding& binding) const = 0;

  // For a back end with a device.

  /// The steps of a plan that would take more than this are asked to economize.
  virtual size_t workspace_limit() const { return SIZE_MAX; }
  virtual bool has_device() const { return false; }
  virtual std::shared_ptr<Offload> make_offload(ThreadPool& /*pool*/) const { return nullptr; }
  /// Why a tensor that is said to be on a device cannot be used, as words that follow its name.
  /// Empty if it can.
  virtual std::string_view fault_in_device_memory(const Tensor& /*tensor*/) const {
    return "is in a GPU's memory, but the engine is for the CPU. Copy it to the host, or build for "
           "the device \"cuda\"";
  }
};

}  // namespace ferrule::runtime
