// ferrule::Graph: the edits of its nodes, tensors and sizes.
#include <algorithm>

#include "engine/signature.h"
#include "ferrule/graph.h"
#include "graph/constant.h"
#include "tools/edit/wiring.h"
#include "tools/models.h"
#include "tools/sizes/freeing.h"
#include "tools/sizes/sizes.h"

namespace ferrule {
namespace {

ir::Dim size_of(const Axis& axis) {
  if (!axis.size) return axis.name.empty() ? ir::Dim() : ir::Dim::symbol(axis.name);
  require(*axis.size >= 0, "{} is not a size", *axis.size);
  return *axis.size;
}

ir::Fact declaration_of(const ValueType& type) {
  ir::Fact fact = engine::shapeless_fact_of(type);
  if (!type.shape) return fact;
  ir::Dims& shape = fact.shape.emplace();
  for (const Axis& axis : *type.shape) shape.push_back(size_of(axis));
  return fact;
}

ir::Variable* tensor_meant(tools::Document& document, const std::string& name, size_t index) {
  const tools::Variables tensors = tools::tensors_meant(document, name);
  return index == 0 && tensors.size() == 1 && tensors[0] != nullptr
             ? tensors[0]
             : tools::output_of(document.get(name), index);
}

}  // namespace

Node Graph::add_node(const std::string& name, const std::string& op_type,
                     const NodeAttributes::Map& attributes) {
  require(!document_->has_node_named(name),
          "the graph already has a node named \"{}\". Choose another name", name);
  Node node = handle(document_->add_node(name, op_type));
  for (const auto& [key, content] : attributes) node.set_attribute(key, content);
  return node;
}

Node Graph::add_initializer(const std::string& name, const Tensor& value) {
  require(value.type() != DataType::Undefined, "the value for \"{}\" is no tensor", name);
  ir::Variable* variable = document_->unused_tensor(name);
  variable->initializer = ir::make_constant(value.clone());
  return handle(document_->source_of(variable));
}

Node Graph::add_placeholder(const std::string& name, const ValueType& type) {
  require(type.kind != Value::Kind::None, "input \"{}\" needs a type", name);
  const ir::Fact declared = declaration_of(type);
  ir::Variable* variable = document_->unused_tensor(name);
  variable->declared = declared;
  document_->edit().inputs.push_back(variable);
  return handle(document_->source_of(variable));
}

void Graph::add_output(const std::string& tensor, const std::optional<ValueType>& type) {
  std::vector<std::string> names = outputs();
  if (std::ranges::find(names, tensor) == names.end()) names.push_back(tensor);
  const std::optional<ir::Fact> declared =
      type ? std::optional(declaration_of(*type)) : std::nullopt;
  set_outputs(names);
  ir::Variable* variable = document_->tensor(tensor);
  if (!declared || tools::is_input(document_->graph(), variable)) return;
  variable->declared = declared;
  document_->vouch_for(variable);
}

void Graph::set_outputs(const std::vector<std::string>& tensors) {
  tools::Variables outputs;
  for (const std::string& name : tensors) {
    require(!name.empty(), "an output needs a name");
    outputs.push_back(document_->tensor(name));
  }
  document_->edit().set_outputs(std::move(outputs));
}

void Graph::insert_node(const std::string& anchor, const Node& node, size_t index, Side side) {
  tools::Item& item = own(node);
  require(item.node != nullptr, "\"{}\" is no operator, so it cannot be inserted", node.name());
  require(&document_->get(anchor) != &item, "\"{}\" cannot be inserted beside itself", anchor);
  tools::output_of(item, 0);
  if (side == Side::Before) {
    tools::insert_before(*document_, document_->get(anchor), index, item.node);
  } else {
    tools::insert_after(*document_, tensor_meant(*document_, anchor, index), item.node);
  }
}

void Graph::del_node(const std::string& name) {
  const ir::Node* node = document_->get(name).node;
  std::map<size_t, size_t> bypass;
  if (node != nullptr && node->output() != nullptr) {
    const auto inputs = node->inputs();
    const auto data = std::ranges::find_if(
        inputs, [](const ir::Variable* v) { return v != nullptr && !tools::constant_of(v); });
    const size_t input = data == inputs.end() ? 0 : data - inputs.begin();
    if (node->input(input) != nullptr) bypass[input] = 0;
  }
  del_node(name, bypass);
}

void Graph::del_node(const std::string& name, const std::map<size_t, size_t>& output_by_input) {
  const tools::ItemPtr keep_alive = document_->find(name);
  tools::Item& item = document_->get(name);
  std::map<size_t, ir::Variable*> heirs;
  for (const auto& [input, output] : output_by_input) {
    require(item.node != nullptr && item.node->input(input) != nullptr, "\"{}\" has no input {}",
            name, input);
    heirs[output] = item.node->input(input);
  }
  tools::remove_in_favour_of(*document_, item, heirs);
}

void Graph::connection(const std::string& previous, size_t output, const std::string& next,
                       size_t input) {
  constexpr size_t kMostInputs = 1 << 20;
  ir::Variable* tensor = tensor_meant(*document_, previous, output);
  ir::Node* reader = document_->get(next).node;
  require(reader != nullptr && input < kMostInputs, "\"{}\" cannot have an input {}", next, input);
  tools::Variables inputs(reader->inputs().begin(), reader->inputs().end());
  inputs.resize(std::max(inputs.size(), input + 1));
  inputs[input] = tensor;
  document_->set_inputs(reader, inputs);
}

void Graph::replace(const std::string& name, const Node& node) {
  const tools::ItemPtr keep_alive = document_->find(name);
  tools::Item& old = document_->get(name);
  tools::Item& next = own(node);
  if (&old == &next) return;
  const tools::Variables made = tools::outputs_of(old);
  if (next.node == nullptr) {
    const size_t index = std::ranges::find(made, tensor_meant(*document_, name, 0)) - made.begin();
    tools::remove_in_favour_of(*document_, old, {{index, next.variable}});
    return;
  }
  if (old.node != nullptr && next.node->inputs().empty() && !next.node->is("Constant")) {
    document_->set_inputs(next.node, {old.node->inputs().begin(), old.node->inputs().end()});
  }
  // The new node produces the old node's tensors instead of its own, as far as they are read.
  tools::Variables outputs = tools::outputs_of(next);
  for (size_t i = 0; i < made.size(); ++i) {
    if (made[i] == nullptr) continue;
    if (i >= outputs.size() && made[i]->uses().empty() && !made[i]->is_output()) continue;
    outputs.resize(std::max(outputs.size(), i + 1));
    if (outputs[i] != nullptr && !outputs[i]->is_output()) {
      tools::move_all_readers(document_->edit(), outputs[i], made[i]);
    }
    outputs[i] = made[i];
  }
  const std::string old_name = old.name;
  document_->remove(old);
  document_->set_outputs(next.node, outputs);
  if (!old_name.empty()) document_->add_alias(next, old_name);
}

void Graph::rename(const std::string& tensor, const std::string& name) {
  document_->rename_tensor(tools::find_tensor(document_->graph(), tensor), name);
}

void Graph::fix_dimension(const std::string& name, int64_t size) {
  std::vector<std::pair<std::string, size_t>> axes;
  for (const ir::Variable* input : document_->graph().inputs) {
    if (!input->declared || !input->declared->shape) continue;
    for (size_t axis = 0; axis < input->declared->shape->size(); ++axis) {
      if (same((*input->declared->shape)[axis], ir::Dim::symbol(name))) {
        axes.emplace_back(input->name(), axis);
      }
    }
  }
  require(!axes.empty(), "no input has an axis named \"{}\". Give an input and an axis", name);
  for (const auto& [input, axis] : axes) fix_dimension(input, axis, size);
}

void Graph::fix_dimension(const std::string& input, size_t axis, int64_t size) {
  tools::input_size(document_->edit(), input, axis) = size_of({.size = size});
}

void Graph::free_dimension(const std::string& input, size_t axis, const std::string& name) {
  free_dimension(input, axis, name, {});
}

void Graph::free_dimension(const std::string& input, size_t axis, const std::string& name,
                           const std::vector<std::string>& keep) {
  std::set<std::string> kept;
  for (const std::string& each : keep) {
    const tools::ItemPtr item = document_->find(each);
    if (item != nullptr && item->node != nullptr && item->node->output() != nullptr) {
      kept.insert(item->node->output()->name());
    }
    // A node inside a function has a name only after the function is inlined.
    const auto& inlined = document_->analysis().graph().nodes();
    require((item != nullptr && item->node != nullptr) ||
                (!each.empty() && std::ranges::count(inlined, each, &ir::Node::name) > 0),
            "keep has \"{}\", but the graph has no operator of that name", each);
    kept.insert(each);
  }
  const tools::Freeing edits =
      tools::plan_freeing(document_->finished(), {input, axis}, name, kept);
  ir::Graph& graph = document_->edit();
  for (const tools::InputAxis& at : edits.axes) {
    tools::input_size(graph, at.input, at.axis) = size_of({.name = name});
  }
  const tools::GraphAdditions additions{
      .tensor = [&](const std::string& stem) { return document_->new_tensor(stem); },
      .node = [&](const std::string& stem,
                  const std::string& op_type) { return document_->add_node(stem, op_type)->node; }};
  for (const auto& [tensor, target] : edits.targets) {
    ir::Node* node = graph.find(tensor)->producer();
    ir::Variable* old = node->input(1);
    tools::set_target(graph, *node, target, additions);
    tools::remove_unread(*document_, {old});
  }
}

void Graph::cleanup() { tools::remove_unread(*document_, document_->graph().variables()); }

}  // namespace ferrule
