#include "tools/models.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/constant.h"
#include "ops/inference.h"

namespace ferrule::tools {
namespace {

constexpr int64_t kFirstWithUnlistedInitializers = 4;

bool lists_initializers(const ir::Model& model) {
  return model.ir_version < kFirstWithUnlistedInitializers;
}

bool has_inner_initializers(const ir::Graph& graph) {
  for (const ir::Node& node : graph.nodes()) {
    for (const ir::Graph* body : node.subgraphs()) {
      for (const ir::Variable* variable : body->variables()) {
        if (variable->initializer && !is_input(*body, variable)) return true;
      }
      if (has_inner_initializers(*body)) return true;
    }
  }
  return false;
}

}  // namespace

ir::Model model_in(const engine::Source& source) {
  ThreadPool alone(1);
  return source.model(alone);
}

ir::Model open_model(const std::string& path) {
  return model_in(engine::Source(path, {.keep_encoding = true}));
}

ir::Model copy_of(const ir::Model& model) {
  ir::Model copy = model;
  copy.graph = model.graph->clone();
  return copy;
}

int opset_of(const ir::Model& model, const std::string& domain) {
  int version = domain.empty() && model.ir_version < 3 ? 1 : 0;
  for (const auto& opset : model.opsets) version = opset.first == domain ? opset.second : version;
  return version;
}

bool is_input(const ir::Graph& graph, const ir::Variable* variable) {
  return std::ranges::find(graph.inputs, variable) != graph.inputs.end();
}

std::unordered_set<const ir::Variable*> input_set(const ir::Graph& graph) {
  return {graph.inputs.begin(), graph.inputs.end()};
}

bool is_defined(const ir::Graph& graph, const ir::Variable* variable) {
  return variable != nullptr &&
         (variable->producer() != nullptr || variable->initializer || is_input(graph, variable));
}

ir::Variable* find_tensor(const ir::Graph& graph, const std::string& name) {
  ir::Variable* variable = graph.find(name);
  if (is_defined(graph, variable)) return variable;
  for (const ir::Node& node : graph.nodes()) {
    if (node.name != name || node.output() == nullptr) continue;
    fail(R"("{}" is a node, but a tensor is needed, such as its output "{}")", name,
         node.output()->name());
  }
  fail("the model has no tensor named \"{}\". `ferrule inspect --html` shows the names", name);
}

void move_all_readers(ir::Graph& graph, const ir::Variable* from, ir::Variable* to) {
  for (const ir::Use use : std::vector(from->uses())) graph.set_operand(use.node, use.operand, to);
}

ir::ConstantPtr constant_of(const ir::Variable* variable) {
  if (variable == nullptr) return nullptr;
  ir::Node* producer = variable->producer();
  if (producer == nullptr) return variable->initializer;
  if (!producer->is("Constant") || producer->attributes.all().empty()) return nullptr;
  ops::infer_node(*producer);
  return variable->fact.constant;
}

void unlist_initializers(ir::Model& model) {
  if (!lists_initializers(model)) return;
  std::erase_if(model.graph->inputs, [](const ir::Variable* input) { return input->initializer; });
}

void list_initializers(ir::Model& model) {
  if (!lists_initializers(model)) return;
  ir::Graph& graph = *model.graph;
  // A subgraph's inputs are fixed by its node, so the old IR version cannot list the subgraph's
  // initializers.
  if (has_inner_initializers(graph)) {
    unlist_initializers(model);
    model.ir_version = kFirstWithUnlistedInitializers;
    return;
  }
  const auto inputs = input_set(graph);
  for (ir::Variable* variable : graph.variables()) {
    if (!variable->initializer || inputs.contains(variable)) continue;
    variable->declared = ir::Fact::of(variable->initializer).without_content();
    graph.inputs.push_back(variable);
  }
}

void tidy_names(ir::Graph& graph) {
  std::unordered_set<std::string> present;
  for (const ir::Node& node : graph.nodes()) present.insert(node.name);
  // Keep a counter per name, to stay linear when a file gives all its nodes the same name.
  std::unordered_map<std::string, size_t> numbers;
  for (ir::Node& node : graph.nodes()) {
    const auto [entry, is_first] = numbers.try_emplace(node.name, 0);
    if (!node.name.empty() && !is_first) {
      do {
        node.name = fmt::format("{}_{}", entry->first, ++entry->second);
      } while (!present.insert(node.name).second);
    }
    for (ir::Graph* body : node.subgraphs()) tidy_names(*body);
  }
  // Keep the numeric suffix. Reusing a name that was once another tensor's would mislead a
  // comparison.
  for (ir::Variable* variable : graph.variables()) {
    const std::string& name = variable->name();
    const std::string_view stem = ir::stem_of(name);
    if (!variable->has_generated_name() || stem.size() == name.size()) continue;
    const std::string tidy = fmt::format("{}__{}", stem, name.substr(stem.size() + 1));
    if (graph.find(tidy) == nullptr) graph.rename(variable, tidy);
  }
}

}  // namespace ferrule::tools
