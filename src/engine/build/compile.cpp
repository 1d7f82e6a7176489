#include "engine/build/compile.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/data_type.h"
#include "base/files.h"
#include "graph/constant.h"
#include "ops/operator.h"
#include "ops/schemas.h"
#include "passes/simplify/inline_functions.h"

namespace ferrule::engine {
namespace {

/// Visits each place that holds a constant. G is ir::Graph, const or not.
template <class G, class Visit>
void for_each_constant(G& graph, const Visit& visit) {
  for (ir::Variable* variable : graph.variables()) {
    if (variable->initializer) visit(variable->initializer);
  }
  for (auto& node : graph.nodes()) {
    for (auto& attribute : node.attributes.all()) {
      if (auto* constant = std::get_if<ir::ConstantPtr>(&attribute.content)) visit(*constant);
    }
    for (G* subgraph : node.subgraphs()) for_each_constant(*subgraph, visit);
  }
}

/// The address of a constant's elements, if they may lie in a file. Sub-byte types and strings are
/// always copies.
const void* address_in_place(const ir::Constant& constant) {
  return bit_width(constant.type()) >= 8 && constant.size() > 0 ? constant.bytes().data() : nullptr;
}

/// Facts hold on to constants too, and nothing needs their content after lowering.
void refresh_constant_facts(ir::Graph& graph) {
  for (ir::Variable* variable : graph.variables()) {
    variable->fact = variable->initializer ? ir::Fact::of(variable->initializer)
                                           : variable->fact.without_content();
  }
  for (const ir::Node& node : graph.nodes()) {
    for (ir::Graph* subgraph : node.subgraphs()) refresh_constant_facts(*subgraph);
  }
}

}  // namespace

ir::GraphPtr working_graph(const ir::Model& model, std::span<const std::string> fed) {
  ir::GraphPtr graph = model.graph->clone();
  std::erase_if(graph->inputs, [](const ir::Variable* input) { return input->initializer; });
  for (const std::string& name : fed) {
    graph->inputs.push_back(graph->variable(name));
    graph->inputs.back()->initializer = nullptr;
  }
  passes::inline_functions(model, *graph);
  graph->sort();
  graph->prune();
  return graph;
}

std::map<std::string, size_t> count_operators(const ir::Graph& graph, bool only_unsupported) {
  std::map<std::string, size_t> counts;
  for (const ir::Node& node : graph.nodes()) {
    if (!only_unsupported || ops::find_definition(node.domain, node.op_type) == nullptr) {
      ++counts[node.domain.empty() ? node.op_type : node.domain + "::" + node.op_type];
    }
    for (const ir::Graph* subgraph : node.subgraphs()) {
      for (const auto& [name, count] : count_operators(*subgraph, only_unsupported)) {
        counts[name] += count;
      }
    }
  }
  return counts;
}

void require_supported(const ir::Graph& graph) {
  const auto unsupported = count_operators(graph, true);
  if (unsupported.empty()) return;
  std::string list;
  for (const auto& [name, count] : unsupported) {
    list += fmt::format("{}{} ({} node{})", list.empty() ? "" : ", ", name, count,
                        count == 1 ? "" : "s");
  }
  const bool is_one = unsupported.size() == 1;
#ifdef __wasm__
  constexpr const char* kOtherRemedy = "";
#else
  constexpr const char* kOtherRemedy = ", or register your own implementation";
#endif
  fail(ErrorKind::Unsupported, "{} not supported: {}. Export the model without {}{}.",
       is_one ? "this operator is" : "these operators are", list, is_one ? "it" : "them",
       kOtherRemedy);
}

void check_graph(ir::Graph& graph, const Signature& signature) {
  require_supported(graph);
  ops::check_schemas(graph);
  set_input_facts(graph, signature);
}

size_t weight_bytes(const ir::Graph& graph) {
  std::unordered_set<const ir::Constant*> seen;
  size_t bytes = 0;
  for_each_constant(graph, [&](const ir::ConstantPtr& constant) {
    if (seen.insert(constant.get()).second) {
      bytes += constant->size() * element_size(constant->type());
    }
  });
  return bytes;
}

void detach_constants(ir::Graph& graph, const ir::Model& model) {
  std::unordered_set<const void*> in_model;
  const auto note = [&](const ir::ConstantPtr& constant) {
    if (const void* address = address_in_place(*constant)) in_model.insert(address);
  };
  for_each_constant(std::as_const(*model.graph), note);
  for (const ir::Function& function : model.functions) {
    for_each_constant(std::as_const(*function.body), note);
  }

  std::unordered_map<ir::ConstantPtr, ir::ConstantPtr> copies;
  for_each_constant(graph, [&](ir::ConstantPtr& constant) {
    if (!in_model.contains(address_in_place(*constant))) return;
    ir::ConstantPtr& copy = copies[constant];
    if (!copy) {
      const Bytes bytes = Bytes::copy_of(constant->bytes());
      copy = std::make_shared<const ir::Constant>(constant->type(), constant->shape(),
                                                  ir::Constant::Stored{bytes.span, bytes.owner});
    }
    constant = copy;
  });
  refresh_constant_facts(graph);
}

}  // namespace ferrule::engine
