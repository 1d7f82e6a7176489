#include "passes/duplicates.h"

#include <algorithm>
#include <bit>
#include <map>

#include "graph/constant.h"
#include "ops/operator.h"

namespace ferrule::passes {
namespace {

using ir::Node;
using ir::Variable;

bool same_content(const ir::Attribute::Content& a, const ir::Attribute::Content& b) {
  const auto equal = [&]<class T>(const T& first) {
    if constexpr (std::is_same_v<T, float>) {
      // By bits, which tells 0 from -0.
      return std::bit_cast<uint32_t>(first) == std::bit_cast<uint32_t>(std::get<T>(b));
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      return std::ranges::equal(std::as_bytes(std::span(first)),
                                std::as_bytes(std::span(std::get<T>(b))));
    } else if constexpr (std::is_same_v<T, ir::Fact>) {
      return false;
    } else {
      return first == std::get<T>(b);
    }
  };
  return a.index() == b.index() && std::visit(equal, a);
}

/// For nodes of one type and the same inputs.
bool can_stand_for(const Node& earlier, const Node& node) {
  for (size_t i = 0; i < std::max(earlier.outputs().size(), node.outputs().size()); ++i) {
    if ((earlier.output(i) == nullptr) != (node.output(i) == nullptr)) return false;
  }
  return earlier.opset == node.opset && earlier.outputs().size() == node.outputs().size() &&
         std::ranges::equal(earlier.attributes.all(), node.attributes.all(),
                            [](const ir::Attribute& a, const ir::Attribute& b) {
                              return a.name == b.name && same_content(a.content, b.content);
                            });
}

/// Users' operators, and so all other domains, may have state.
bool may_merge(const Node& node) {
  return node.domain.empty() && !ops::has_trait(node, ops::kRandom) && node.subgraphs().empty() &&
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
  std::map<std::pair<std::string_view, std::vector<const Variable*>>, std::vector<Node*>> seen;
  for (Node& node : graph.nodes()) {
    if (!may_merge(node)) continue;
    std::vector<const Variable*> inputs;
    for (const Variable* input : node.inputs()) inputs.push_back(constants.first_like(input));
    std::vector<Node*>& alike = seen[{node.op_type, std::move(inputs)}];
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

}  // namespace ferrule::passes
