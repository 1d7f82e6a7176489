#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/backend.h"
#include "runtime/cache_analysis.h"

namespace ferrule::runtime {

/// A lowered graph made ready to run: numbered values, and an operator for each node. Immutable,
/// and shared by every executor.
class Program {
 public:
  /// The number of a value; kNoSlot for an omitted input or output.
  using Slot = int32_t;
  static constexpr Slot kNoSlot = -1;

  struct Instruction {
    const ir::Node* node;
    std::unique_ptr<ops::Operator> op;
    ops::Traits traits;
    std::vector<Slot> operands;
    std::vector<Slot> outputs;

    /// Whether it appends to a cache or attends to one, and so takes any length.
    bool is_elastic() const { return (traits & (ops::kAppends | ops::kAttends)) != 0; }
  };

  /// The graph must be sorted; its facts need not be set. Touches no weights. Throws, naming the
  /// node, for an operator that is unknown or has invalid attributes.
  Program(std::shared_ptr<const ir::Graph> graph, std::shared_ptr<const Backend> backend);

  const ir::Graph& graph() const { return *graph_; }
  const Backend& backend() const { return *backend_; }
  const std::vector<Instruction>& instructions() const { return instructions_; }

  /// The graph's inputs and then its captures have the first slots.
  size_t parameter_count() const { return graph_->inputs.size() + graph_->captures.size(); }
  const std::vector<Slot>& outputs() const { return outputs_; }
  /// The variable of each slot.
  const std::vector<const ir::Variable*>& variables() const { return variables_; }
  /// One for each parameter.
  const std::vector<ParameterUse>& uses() const { return uses_; }
  /// Whether the output is the present of one of those.
  bool is_cache_output(size_t output) const;

  /// The program of a subgraph of one of the nodes.
  const Program& body(const ir::Graph& subgraph) const { return *bodies_.at(&subgraph); }

 private:
  std::shared_ptr<const ir::Graph> graph_;
  std::shared_ptr<const Backend> backend_;
  std::vector<Instruction> instructions_;
  std::vector<Slot> outputs_;
  std::vector<const ir::Variable*> variables_;
  std::vector<ParameterUse> uses_;
  std::unordered_map<const ir::Graph*, std::unique_ptr<Program>> bodies_;
};

}  // namespace ferrule::runtime
