// ferrule::Node.
#include <algorithm>

#include "ferrule/graph.h"
#include "graph/constant.h"
#include "tools/edit/document.h"
#include "tools/models.h"

namespace ferrule {
namespace {

tools::Item& live(const tools::ItemPtr& item) {
  require(!item->is_deleted(), "node \"{}\" has been deleted", item->name);
  return *item;
}

ir::Node& operator_of(const tools::ItemPtr& item) {
  if (live(item).node != nullptr) return *item->node;
  fail("\"{}\" is an {}, not an operator", item->variable->name(),
       item->variable->initializer ? "initializer" : "input");
}

ir::Variable* first_output(const tools::Item& item) {
  return item.node != nullptr ? item.node->output() : item.variable;
}

std::vector<std::string> names_of(const tools::Document& document,
                                  std::span<ir::Variable* const> variables) {
  std::vector<std::string> names;
  for (const ir::Variable* variable : variables) names.push_back(document.name_of(variable));
  return names;
}

tools::Variables tensors_named(tools::Document& document, const std::vector<std::string>& names) {
  tools::Variables variables;
  for (const std::string& name : names) variables.push_back(document.tensor(name));
  return variables;
}

}  // namespace

std::string Node::name() const {
  return live(item_).node != nullptr ? item_->name : item_->variable->name();
}

void Node::set_name(const std::string& name) {
  if (live(item_).node != nullptr) {
    document_->rename_node(*item_, name);
  } else {
    document_->rename_tensor(item_->variable, name);
  }
}

std::string Node::op_type() const {
  if (live(item_).node != nullptr) return item_->node->op_type;
  return item_->variable->initializer ? "Initializer" : "Placeholder";
}

void Node::set_op_type(const std::string& op_type) {
  operator_of(item_);
  require(!op_type.empty(), "a node needs an operator");
  document_->set_op_type(*item_, op_type);
}

std::string Node::domain() const { return live(item_).node != nullptr ? item_->node->domain : ""; }

std::vector<std::string> Node::inputs() const {
  if (live(item_).node == nullptr) return {};
  return names_of(*document_, item_->node->inputs());
}

void Node::set_inputs(const std::vector<std::string>& names) {
  document_->set_inputs(&operator_of(item_), tensors_named(*document_, names));
}

std::vector<std::string> Node::outputs() const {
  if (live(item_).node == nullptr) return {item_->variable->name()};
  return names_of(*document_, item_->node->outputs());
}

void Node::set_outputs(const std::vector<std::string>& names) {
  document_->set_outputs(&operator_of(item_), tensors_named(*document_, names));
}

NodeAttributes Node::attributes() const {
  NodeAttributes::Map all;
  if (live(item_).node == nullptr) return NodeAttributes(all);
  for (const ir::Attribute& attribute : item_->node->attributes.all()) {
    const auto add = [&]<class T>(const T& content) {
      if constexpr (std::is_same_v<T, ir::ConstantPtr>) {
        all.emplace(attribute.name, content->tensor().clone());
      } else if constexpr (std::is_constructible_v<NodeAttributes::Content, const T&>) {
        all.emplace(attribute.name, content);
      }
    };
    std::visit(add, attribute.content);
  }
  return NodeAttributes(std::move(all));
}

void Node::set_attribute(const std::string& name, const NodeAttributes::Content& content) {
  ir::Node& node = operator_of(item_);
  const ir::Attribute* old = node.attributes.find(name);
  require(old == nullptr || !std::holds_alternative<ir::GraphPtr>(old->content),
          "the attribute \"{}\" of {} is a subgraph, which the editor keeps as it is", name,
          node.describe());
  const auto convert = []<class T>(const T& given) -> ir::Attribute::Content {
    if constexpr (std::is_same_v<T, Tensor>) {
      return ir::make_constant(given.clone());
    } else {
      return given;
    }
  };
  document_->edit();
  node.attributes.set(name, std::visit(convert, content));
}

void Node::erase_attribute(const std::string& name) {
  ir::Node& node = operator_of(item_);
  require(attributes().has(name), "{} has no attribute \"{}\" to erase", node.describe(), name);
  document_->edit();
  node.attributes.erase(name);
}

bool Node::has_value() const { return tools::constant_of(first_output(live(item_))) != nullptr; }

Tensor Node::value() const {
  require(has_value(), "\"{}\" ({}) has no value: only initializers and Constant nodes do", name(),
          op_type());
  return tools::constant_of(first_output(*item_))->tensor().clone();
}

void Node::set_value(const Tensor& value) {
  const std::string type = op_type();
  require(type == "Initializer" || (type == "Constant" && domain().empty()),
          "\"{}\" ({}) has no value: only initializers and Constant nodes do", name(), type);
  require(value.type() != DataType::Undefined, "the value for \"{}\" is no tensor", name());
  const ir::ConstantPtr constant = ir::make_constant(value.clone());
  const ir::Graph& graph = document_->edit();
  if (item_->node != nullptr) {
    item_->node->attributes = {{"value", constant}};
    return;
  }
  ir::Variable& variable = *item_->variable;
  const ir::ConstantPtr old = std::exchange(variable.initializer, constant);
  if (tools::is_input(graph, &variable) &&
      (old->type() != value.type() || old->shape() != value.shape())) {
    variable.declared = ir::Fact::of(constant).without_content();
  }
}

}  // namespace ferrule
