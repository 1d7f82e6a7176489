// What a device gives the runtime.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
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

  /// For profiles, such as "gemm".
  std::string_view kernel;
  size_t scratch_bytes = 0;
  /// A bit for each input whose memory may serve as output 0, where it is of the same size.
  uint32_t in_place_inputs = 0;
};

/// A node with concrete shapes, for which a back end is asked for a step.
struct Binding {
  const ir::Node& node;
  const ops::Operator& op;
  /// The shape rule has run. Content that is asked for here stays the same for the step's life.
  ops::Inference& rule;
  int threads;

  Shape input_shape(size_t index) const { return rule.fact(index).sizes(); }
  Shape output_shape(size_t index = 0) const { return rule.output(index).sizes(); }
};

struct LowerOptions {
  /// The inputs' usual shapes by name, as far as they are known. They only guide choices.
  std::map<std::string, Shape> usual_shapes;
  /// How long the back end may spend on timing its alternatives.
  double tuning_seconds = 0;
  /// If set, takes the stage, the layers done and the layers in all.
  std::function<void(const std::string&, size_t, size_t)> progress;
};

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
};

}  // namespace ferrule::runtime
