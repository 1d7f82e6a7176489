#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace ferrule::ops {

using ir::Variable;
using Variables = std::vector<Variable*>;

/// Adds nodes to a graph and runs shape inference on each. By default the nodes are of the newest
/// opset.
class Builder {
 public:
  /// New nodes go before `origin`, and take its name, so that errors and profiles lead back to the
  /// user's model. With no origin they go at the end.
  explicit Builder(ir::Graph& graph, ir::Node* origin = nullptr);

  /// Chooses a new variable's name, given its operator type or "constant".
  using Namer = std::function<std::string(std::string_view kind)>;
  /// For importers, whose graph is saved as a model: appends nodes of one `opset`.
  Builder(ir::Graph& graph, int opset, Namer namer);

  /// Adds a node and returns its one output. `op_type` may be "domain::Name".
  Variable* operator()(std::string_view op_type, const std::vector<Variable*>& inputs,
                       ir::Attributes attributes = {});
  /// Like operator(), for any number of outputs.
  std::vector<Variable*> multi(std::string_view op_type, const std::vector<Variable*>& inputs,
                               size_t output_count, ir::Attributes attributes = {});
  /// Adds a node as described, with an output wherever `wanted` is true.
  ir::Node* add(ir::NodeInfo info, const std::vector<Variable*>& inputs,
                const std::vector<bool>& wanted = {true});

  Variable* constant(const Tensor& tensor);
  /// An int64 constant of rank 1.
  Variable* integers(const std::vector<int64_t>& elements);
  /// A constant of rank 0.
  Variable* scalar(double value, DataType type);

  /// Casts `value` to `type`. Adds no node if it already has that type.
  Variable* cast(Variable* value, DataType type);
  Variable* reshape(Variable* value, const std::vector<int64_t>& shape);
  Variable* transpose(Variable* value, std::vector<int64_t> permutation);

  ir::Graph& graph() { return graph_; }
  std::span<ir::Node* const> added() const { return added_; }

 private:
  Variable* new_variable(std::string_view kind);

  ir::Graph& graph_;
  ir::Node* origin_ = nullptr;
  int opset_;
  Namer namer_;
  std::vector<ir::Node*> added_;
};

}  // namespace ferrule::ops
