#include "graph/graph.h"

#include <algorithm>
#include <utility>

namespace ferrule::ir {

std::string_view tensor_held_by(std::string_view name) {
  for (const std::string_view suffix : {kChannelsLastSuffix, kFp32Suffix}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  return name;
}

std::string_view stem_of(std::string_view name) {
  const size_t mark = name.find_last_not_of("0123456789");
  const bool is_generated = mark != std::string_view::npos && mark > 0 && name[mark] == '~';
  return is_generated ? name.substr(0, mark) : tensor_held_by(name);
}

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : attributes.all()) {
    if (const auto* graph = std::get_if<GraphPtr>(&attribute.content)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

std::string Node::describe() const {
  // Avoid flag(), which may throw.
  const Attribute* mark = attributes.find(kChannelsLastMark);
  const int64_t* is_last = mark == nullptr ? nullptr : std::get_if<int64_t>(&mark->content);
  const char* layout = is_last != nullptr && *is_last != 0 ? ", which runs in NHWC" : "";
  if (!name.empty()) return fmt::format("node \"{}\" ({}){}", name, op_type, layout);
  for (const Variable* output : outputs_) {
    if (output == nullptr) continue;
    return fmt::format("the {} node that makes \"{}\"{}", op_type, stem_of(output->name()), layout);
  }
  return fmt::format("a {} node", op_type);
}

NodeInfo deep_copy(const NodeInfo& info) {
  NodeInfo copy = info;
  for (Attribute& attribute : copy.attributes.all()) {
    if (auto* graph = std::get_if<GraphPtr>(&attribute.content)) *graph = (*graph)->clone();
  }
  return copy;
}

GraphPtr Graph::clone() const {
  auto copy = std::make_shared<Graph>();
  copy->name = name;
  copy->extra = extra;
  copy->written_declarations = written_declarations;
  copy->written_outputs = written_outputs;
  for (const auto& original : variables_) {
    Variable* twin = copy->variable(original->name());
    twin->has_generated_name_ = original->has_generated_name_;
    twin->declared = original->declared;
    twin->initializer = original->initializer;
    twin->fact = original->fact;
    twin->extra = original->extra;
    twin->initializer_extra = original->initializer_extra;
  }
  const auto twins = [&](std::span<Variable* const> originals) {
    std::vector<Variable*> result;
    result.reserve(originals.size());
    for (const Variable* original : originals) {
      result.push_back(original == nullptr ? nullptr : copy->find(original->name()));
    }
    return result;
  };
  copy->inputs = twins(inputs);
  copy->captures = twins(captures);
  copy->set_outputs(twins(outputs_));
  for (const Node& node : nodes_) {
    Node* twin = copy->add_node(deep_copy(node), {}, twins(node.outputs()));
    copy->set_operands(twin, twins(node.inputs()), twins(node.captures()));
  }
  return copy;
}

Variable* Graph::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

Variable* Graph::variable(std::string_view name) {
  if (Variable* existing = find(name)) return existing;
  Variable* added = variables_.emplace_back(std::make_unique<Variable>()).get();
  added->name_ = name;
  by_name_.emplace(added->name_, added);
  return added;
}

std::string Graph::unique_name(std::string_view hint) {
  std::string candidate(hint);
  // Dropping an earlier suffix keeps names short through any number of rewrites.
  const std::string_view stem = hint.substr(0, hint.find('~'));
  while (candidate.empty() || find(candidate) != nullptr) {
    candidate = fmt::format("{}~{}", stem, ++name_counter_);
  }
  return candidate;
}

Variable* Graph::add_variable(std::string_view hint) {
  Variable* added = variable(unique_name(hint));
  added->has_generated_name_ = true;
  return added;
}

Variable* Graph::add_constant(std::string_view hint, ConstantPtr constant) {
  Variable* added = add_variable(hint);
  added->fact = Fact::of(constant);
  added->initializer = std::move(constant);
  return added;
}

std::vector<Variable*> Graph::variables() const {
  std::vector<Variable*> all;
  all.reserve(variables_.size());
  for (const auto& variable : variables_) all.push_back(variable.get());
  return all;
}

void Graph::rename(Variable* variable, std::string name) {
  require(variable->name_ == name || find(name) == nullptr,
          "the graph already has a tensor named \"{}\"", name);
  variable->has_generated_name_ = false;
  by_name_.erase(variable->name_);
  variable->name_ = std::move(name);
  by_name_.emplace(variable->name_, variable);
}

void Graph::hand_name_over(Variable* from, Variable* to) {
  std::string name = from->name();
  rename(from, unique_name(name));
  from->has_generated_name_ = true;
  rename(to, std::move(name));
  to->declared = std::exchange(from->declared, std::nullopt);
  to->extra = std::exchange(from->extra, {});
}

void Graph::set_outputs(std::vector<Variable*> outputs) {
  for (Variable* output : outputs_) output->output_positions_.clear();
  outputs_ = std::move(outputs);
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i]->output_positions_.push_back(i);
}

std::vector<Node*> Graph::snapshot() {
  std::vector<Node*> all;
  all.reserve(nodes_.size());
  for (Node& node : nodes_) all.push_back(&node);
  return all;
}

size_t Graph::deep_node_count() const {
  size_t count = nodes_.size();
  for (const Node& node : nodes_) {
    for (const Graph* subgraph : node.subgraphs()) count += subgraph->deep_node_count();
  }
  return count;
}

Node* Graph::add_node(NodeInfo info, const std::vector<Variable*>& inputs,
                      const std::vector<Variable*>& outputs, Node* before) {
  const auto position =
      nodes_.emplace(before == nullptr ? nodes_.end() : before->position_, std::move(info));
  Node* node = &*position;
  node->position_ = position;
  try {
    set_node_outputs(node, outputs);
  } catch (const Error&) {
    nodes_.erase(position);
    throw;
  }
  set_operands(node, inputs);
  return node;
}

void Graph::set_node_outputs(Node* node, const std::vector<Variable*>& outputs) {
  const auto own = [](const std::vector<Variable*>& variables, Node* producer) {
    for (Variable* variable : variables) {
      if (variable != nullptr) variable->producer_ = producer;
    }
  };
  own(node->outputs_, nullptr);
  for (auto at = outputs.begin(); at != outputs.end(); ++at) {
    if (*at == nullptr) continue;
    if ((*at)->producer_ != nullptr || (*at)->initializer) {
      own({outputs.begin(), at}, nullptr);
      own(node->outputs_, node);
      fail(ErrorKind::InvalidModel, "the tensor \"{}\" is defined twice", (*at)->name());
    }
    (*at)->producer_ = node;
  }
  node->outputs_ = outputs;
}

void Graph::remove(Node* node) {
  set_operands(node, {});
  set_node_outputs(node, {});
  nodes_.erase(node->position_);
}

void Graph::set_operand(Node* node, size_t operand, Variable* variable) {
  if (Variable* old = node->operands_[operand]) {
    const size_t position = node->use_positions_[operand];
    const Use last = old->uses_.back();
    old->uses_[position] = last;
    last.node->use_positions_[last.operand] = position;
    old->uses_.pop_back();
  }
  node->operands_[operand] = variable;
  if (variable != nullptr) {
    node->use_positions_[operand] = variable->uses_.size();
    variable->uses_.push_back({node, operand});
  }
}

void Graph::set_operands(Node* node, const std::vector<Variable*>& inputs,
                         const std::vector<Variable*>& captures) {
  for (size_t i = 0; i < node->operands_.size(); ++i) set_operand(node, i, nullptr);
  node->input_count_ = inputs.size();
  node->operands_.assign(inputs.size() + captures.size(), nullptr);
  node->use_positions_.assign(node->operands_.size(), 0);
  for (size_t i = 0; i < node->operands_.size(); ++i) {
    set_operand(node, i, i < inputs.size() ? inputs[i] : captures[i - inputs.size()]);
  }
}

void Graph::replace(Variable* from, Variable* to) {
  if (from == to) return;
  while (!from->uses_.empty()) {
    const Use use = from->uses_.back();
    set_operand(use.node, use.operand, to);
  }
  if (!from->is_output()) {
    if (to->has_generated_name_ && !from->has_generated_name_ && from->producer_ != nullptr) {
      hand_name_over(from, to);
    }
    return;
  }

  if (to->producer_ == nullptr || to->is_output()) {
    Variable* copy = add_variable(from->name());
    copy->fact = to->fact;
    add_node({.op_type = "Identity", .opset = kIdentityOfAnyValue}, {to}, {copy});
    to = copy;
  }
  hand_name_over(from, to);
  to->output_positions_ = std::exchange(from->output_positions_, {});
  for (const size_t position : to->output_positions_) outputs_[position] = to;
}

}  // namespace ferrule::ir
