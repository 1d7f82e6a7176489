#include "tools/edit/wiring.h"

#include <algorithm>
#include <unordered_set>

#include "tools/models.h"

namespace ferrule::tools {
namespace {

std::unordered_set<const ir::Node*> makers_of(const ir::Variable* variable,
                                              const ir::Variable* as_far_as) {
  std::unordered_set<const ir::Node*> makers;
  for (std::vector<const ir::Variable*> stack{variable}; !stack.empty();) {
    const ir::Variable* at = stack.back();
    stack.pop_back();
    if (at == nullptr || at == as_far_as || at->producer() == nullptr) continue;
    if (!makers.insert(at->producer()).second) continue;
    stack.insert(stack.end(), at->producer()->operands().begin(), at->producer()->operands().end());
  }
  return makers;
}

void swap_output(Document& document, ir::Variable* old, ir::Variable* next) {
  ir::Node* node = old->producer();
  Variables outputs(node->outputs().begin(), node->outputs().end());
  std::ranges::replace(outputs, old, next);
  document.set_outputs(node, outputs);
}

/// Makes `tensor` a node's first input, unless the node already reads it.
void feed(Document& document, ir::Node* node, ir::Variable* tensor) {
  Variables inputs(node->inputs().begin(), node->inputs().end());
  if (std::ranges::find(inputs, tensor) != inputs.end()) return;
  if (!inputs.empty() && inputs[0] == nullptr) inputs.erase(inputs.begin());
  inputs.insert(inputs.begin(), tensor);
  document.set_inputs(node, inputs);
}

}  // namespace

Variables outputs_of(const Item& item) {
  if (item.node == nullptr) return {item.variable};
  return {item.node->outputs().begin(), item.node->outputs().end()};
}

ir::Variable* output_of(const Item& item, size_t index) {
  const Variables outputs = outputs_of(item);
  require(index < outputs.size() && outputs[index] != nullptr, "\"{}\" has no output {}",
          item.node != nullptr ? item.name : item.variable->name(), index);
  return outputs[index];
}

Variables tensors_meant(Document& document, const std::string& name) {
  const Item& item = document.get(name);
  ir::Variable* tensor = document.graph().find(name);
  const bool is_tensor = item.name != name && tensor != nullptr && tensor->producer() == item.node;
  return is_tensor ? Variables{tensor} : outputs_of(item);
}

void move_readers(Document& document, ir::Variable* from, ir::Variable* to) {
  if (from == to) return;
  ir::Graph& graph = document.edit();
  const auto makers = makers_of(to, from);
  if (!from->is_output()) {
    for (const ir::Use use : std::vector(from->uses())) {
      if (!makers.contains(use.node)) graph.set_operand(use.node, use.operand, to);
    }
    return;
  }
  if (from->producer() == nullptr && is_defined(graph, from)) {
    // An input that is also an output cannot give its name away.
    Variables outputs = graph.outputs();
    std::ranges::replace(outputs, from, to);
    graph.set_outputs(std::move(outputs));
    move_readers(document, from, to);
    return;
  }

  // The graph output keeps its name and position, and gets a new producer.
  if (from->producer() != nullptr) {
    ir::Variable* inner = document.new_tensor(from->name());
    swap_output(document, from, inner);
    for (const ir::Use use : std::vector(from->uses())) {
      if (makers.contains(use.node)) graph.set_operand(use.node, use.operand, inner);
    }
  }
  if (to->producer() == nullptr || to->is_output()) {
    ir::Node* copy = document.add_node(from->name() + "_copy", "Identity")->node;
    document.set_inputs(copy, {to});
    to = copy->output();
  }
  move_all_readers(graph, to, from);
  swap_output(document, to, from);
}

void insert_before(Document& document, Item& anchor, size_t input, ir::Node* node) {
  require(anchor.node != nullptr, "\"{}\" is no operator, so nothing can come before it",
          anchor.variable == nullptr ? "" : anchor.variable->name());
  require(anchor.node->input(input) != nullptr, "\"{}\" has no input {}", anchor.name, input);
  feed(document, node, anchor.node->input(input));
  document.edit().set_operand(anchor.node, input, node->output());
}

void insert_after(Document& document, ir::Variable* tensor, ir::Node* node) {
  feed(document, node, tensor);
  move_readers(document, tensor, node->output());
}

void remove_in_favour_of(Document& document, Item& item,
                         const std::map<size_t, ir::Variable*>& heirs) {
  std::vector<std::pair<ir::Variable*, ir::Variable*>> moves;
  for (const auto& [index, heir] : heirs) moves.emplace_back(output_of(item, index), heir);
  document.remove(item);
  for (size_t i = 0; i < moves.size(); ++i) {
    const auto [old, heir] = moves[i];
    // Another node may have been waiting to take this tensor over.
    if (is_defined(document.graph(), old)) continue;
    move_readers(document, old, heir);
    for (auto& later : moves) {
      if (later.second == heir && !is_defined(document.graph(), heir) && old->is_output()) {
        later.second = old;
      }
    }
  }
}

void remove_unread(Document& document, Variables tensors) {
  const auto is_needed = [](const ir::Variable* variable) {
    return variable != nullptr && (variable->is_output() || !variable->uses().empty());
  };
  while (!tensors.empty()) {
    const ItemPtr item = document.source_of(tensors.back());
    tensors.pop_back();
    if (!item || std::ranges::any_of(outputs_of(*item), is_needed)) continue;
    if (item->node != nullptr) {
      tensors.insert(tensors.end(), item->node->operands().begin(), item->node->operands().end());
    } else if (!item->variable->initializer) {
      continue;
    }
    document.remove(*item);
  }
}

}  // namespace ferrule::tools
