// Shape inference on a copy of a model, which leaves the model unchanged.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "graph/model.h"

namespace ferrule::tools {

class Analysis {
 public:
  enum class Faults : uint8_t { Throw, Ignore };

  /// An unsupported operator is not an error: its outputs are just unknown. Broken connections
  /// always throw. `prepare` may change each node of graph() before the node is inferred.
  explicit Analysis(const ir::Model& model, Faults faults = Faults::Throw,
                    const std::function<void(ir::Graph&, ir::Node&)>& prepare = {});

  /// A sorted copy of the model's graph, with its functions inlined and every fact set.
  const ir::Graph& graph() const { return *graph_; }

  /// A tensor's type as a file can declare it, with the model's own names for dynamic dimensions.
  ir::Fact type_of(const std::string& tensor) const;

 private:
  ir::GraphPtr graph_;
  std::map<std::string, ir::Dim> input_sizes_;
};

/// Whether a shape rule may depend on the content of such a tensor.
bool may_hold_sizes(const ir::Fact& fact);

}  // namespace ferrule::tools
