// Which of a model's nodes became which of an engine's steps.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runtime/report.h"

namespace ferrule::tools {

using Steps = std::vector<runtime::StepReport>;

/// What became of a node.
enum class Fate : uint8_t {
  Runs,      ///< It is in a group.
  Constant,  ///< Its result is the same for any inputs.
  Sizes,     ///< Its result follows from the inputs' shapes.
  Free,      ///< It moves no data, as a view does.
  Repeats,   ///< Its readers take an equal tensor instead.
  Unused,    ///< No output needs it.
};

struct Fusions {
  struct Outcome {
    Fate fate = Fate::Unused;
    /// For a node that runs.
    size_t group = 0;
  };
  /// For each node of the model's outermost graph.
  std::unordered_map<const ir::Node*, Outcome> outcomes;
  /// The steps that do each group's work, in order. A step may serve several groups.
  std::vector<std::vector<size_t>> groups;
  /// Maps each step that only changes a tensor's layout to that tensor of the model.
  std::unordered_map<size_t, const ir::Variable*> reorders;
};

/// `general` and `sized` come from graph_with_facts(): `general` for any shapes that the engine
/// accepts, and `sized` for the shapes of `steps`. The steps are nodes of `lowered`.
Fusions find_fusions(const ir::Graph& model, const ir::Graph& general, const ir::Graph& sized,
                     const ir::Graph& lowered, const Steps& steps);

}  // namespace ferrule::tools
