#include "passes/fuse/duplicates.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "graph/constant.h"
#include "ops/operator.h"

namespace ferrule::passes {
namespace {

using ir::Node;
using ir::Variable;

/// Whether `earlier` can replace `node`, given that they have one type and the same inputs.
bool can_stand_for(const Node& earlier, const Node& node) {
  for (size_t i = 0; i < std::max(earlier.outputs().size(), node.outputs().size()); ++i) {
    if ((earlier.output(i) == nullptr) != (node.output(i) == nullptr)) return false;
  }
  return earlier.opset == node.opset && earlier.outputs().size() == node.outputs().size() &&
         same(earlier.attributes, node.attributes);
}

/// Users' operators, and so all other domains, may have state.
bool may_merge(const Node& node) {
  return node.domain.empty() && ops::find_definition("", node.op_type) != nullptr &&
         !ops::has_trait(node, ops::kRandom) && node.subgraphs().empty() &&
         std::none_of(node.outputs().begin(), node.outputs().end(),
                      [](const Variable* v) { return v != nullptr && v->is_output(); });
}

/// Exporters write a constant afresh for each use. This gives the first of each small one.
class SmallConstants {
 public:
  const Variable* first_like(const Variable* variable) {
    constexpr int64_t kMostElements = 16;
    if (variable == nullptr || !variable->fact.constant) return variable;
    const ir::Constant& constant = *variable->fact.constant;
    if (constant.size() > kMostElements || constant.type() == DataType::String) return variable;
    const Tensor& tensor = constant.tensor();
    std::string key = fmt::format("{} {} ", tensor.type(), tensor.shape());
    key.append(static_cast<const char*>(tensor.raw_data()), tensor.byte_size());
    return first_.try_emplace(std::move(key), variable).first->second;
  }

 private:
  std::map<std::string, const Variable*> first_;
};

}  // namespace

void merge_duplicates(ir::Graph& graph) {
  SmallConstants constants;
  using Key = std::tuple<std::string_view, std::vector<const Variable*>, size_t>;
  std::map<Key, std::vector<Node*>> seen;
  for (Node& node : graph.nodes()) {
    if (!may_merge(node)) continue;
    std::vector<const Variable*> inputs;
    for (const Variable* input : node.inputs()) inputs.push_back(constants.first_like(input));
    std::vector<Node*>& alike = seen[{node.op_type, std::move(inputs), hash_of(node.attributes)}];
    const auto twin = std::find_if(alike.begin(), alike.end(),
                                   [&](const Node* other) { return can_stand_for(*other, node); });
    if (twin == alike.end()) {
      alike.push_back(&node);
      continue;
    }
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (node.output(i) != nullptr) graph.replace(node.output(i), (*twin)->output(i));
    }
  }
  graph.prune();
}

void merge_equal_initializers(ir::Graph& graph) {
  // Ordered, since a comparison stops at the first difference where a hash would read every byte.
  std::map<std::pair<std::string, std::string_view>, Variable*> seen;
  for (Variable* variable : graph.variables()) {
    const ir::ConstantPtr& constant = variable->fact.constant;
    if (!variable->initializer || !constant || variable->is_output() ||
        constant->type() == DataType::String) {
      continue;
    }
    const std::string description = fmt::format("{} {}", constant->type(), constant->shape());
    graph.replace(
        variable,
        seen.try_emplace({description, as_text(constant->bytes())}, variable).first->second);
  }
  graph.prune();
}

void merge_equal_sizes(ir::Graph& graph) {
  std::unordered_map<std::string, Variable*> seen;
  for (const Node& node : graph.nodes()) {
    for (Variable* output : node.outputs()) {
      if (output == nullptr || !output->fact.elements ||
          std::ranges::any_of(*output->fact.elements, &ir::Dim::is_unknown)) {
        continue;
      }
      std::string key = to_string(output->fact.without_content());
      for (const ir::Dim& element : *output->fact.elements) key += "; " + to_string(element);
      Variable* first = seen.try_emplace(std::move(key), output).first->second;
      if (!output->is_output()) graph.replace(output, first);
    }
  }
  graph.prune();
}

}  // namespace ferrule::passes
