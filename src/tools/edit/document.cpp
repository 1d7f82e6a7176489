#include "tools/edit/document.h"

#include <algorithm>

#include "engine/open.h"
#include "ops/schemas.h"
#include "tools/models.h"
#include "tools/rewrite/declarations.h"

namespace ferrule::tools {

Document::Document(ir::Model model, std::string name)
    : name_(std::move(name)), model_(std::move(model)) {
  index_nodes();
}

void Document::index_nodes() {
  // Register the file's own names first, so that no generated name takes one of them.
  std::vector<ir::Node*> nameless;
  for (ir::Node& node : model_.graph->nodes()) {
    if (node.name.empty() || has_node_named(node.name)) {
      nameless.push_back(&node);
    } else {
      enlist(&node, node.name);
    }
  }
  for (ir::Node* node : nameless) {
    enlist(node, free_node_name(fmt::format("{}_{}", node->op_type, next_order_)));
  }
  for (ir::Node& node : model_.graph->nodes()) items_[&node]->order = next_order_++;
}

void Document::enlist(ir::Node* node, const std::string& name) {
  nodes_by_name_[name] = items_[node] =
      std::make_shared<Item>(Item{.node = node, .name = name, .order = next_order_++});
}

std::string Document::free_node_name(const std::string& stem) const {
  std::string name = stem;
  for (size_t n = 1; has_node_named(name) || graph().find(name) != nullptr; ++n) {
    name = fmt::format("{}_{}", stem, n);
  }
  return name;
}

ir::Graph& Document::edit() {
  if (!original_) original_ = copy_of(model_);
  finished_.reset();
  analysis_.reset();
  engine_.reset();
  return *model_.graph;
}

ItemPtr Document::source_of(ir::Variable* variable) {
  if (!is_defined(graph(), variable)) return nullptr;
  if (variable->producer() != nullptr) return item_of(variable->producer());
  ItemPtr& item = items_[variable];
  if (!item) item = std::make_shared<Item>(Item{.variable = variable});
  return item;
}

ItemPtr Document::find(const std::string& name) {
  const auto found = nodes_by_name_.find(name);
  if (found != nodes_by_name_.end() && !found->second->is_deleted()) return found->second;
  return source_of(graph().find(name));
}

Item& Document::get(const std::string& name) {
  const ItemPtr item = find(name);
  require(item != nullptr, "the graph has no node or tensor named \"{}\"", name);
  return *item;
}

bool Document::has_node_named(const std::string& name) const {
  const auto found = nodes_by_name_.find(name);
  return found != nodes_by_name_.end() && !found->second->is_deleted() &&
         found->second->name == name;
}

std::string Document::name_of(const ir::Variable* variable) const {
  if (variable == nullptr) return "";
  const auto claim = claims_.find(variable);
  return claim == claims_.end() ? variable->name() : claim->second->name();
}

ir::Variable* Document::tensor(const std::string& name) {
  return name.empty() ? nullptr : edit().variable(name);
}

ir::Variable* Document::unused_tensor(const std::string& name) {
  require(!name.empty(), "a tensor needs a name");
  require(!is_defined(graph(), graph().find(name)),
          "the graph already has a tensor named \"{}\". Choose another name", name);
  return tensor(name);
}

ir::Variable* Document::new_tensor(const std::string& stem) {
  std::string name = stem;
  for (size_t n = 1; graph().find(name) != nullptr; ++n) name = fmt::format("{}_{}", stem, n);
  return tensor(name);
}

ItemPtr Document::add_node(const std::string& name, const std::string& op_type) {
  require(!name.empty() && !op_type.empty(), "a node needs a name and an operator");
  const std::string own = has_node_named(name) ? free_node_name(name) : name;
  ir::Node* node = edit().add_node({.name = own}, {}, {new_tensor(own)});
  enlist(node, own);
  set_op_type(*item_of(node), op_type);
  return item_of(node);
}

void Document::set_op_type(Item& item, const std::string& op_type) {
  edit();
  ir::Node& node = *item.node;
  const size_t split = op_type.find("::");
  const std::string domain = split == std::string::npos ? "" : op_type.substr(0, split);
  node.domain = domain == "ai.onnx" ? "" : domain;
  node.op_type = split == std::string::npos ? op_type : op_type.substr(split + 2);
  node.opset = std::max(opset_of(model_, node.domain), 1);
  retyped_.insert(&node);
}

void Document::rename_node(Item& item, const std::string& name) {
  require(!name.empty(), "a node needs a name");
  require(name == item.name || !has_node_named(name),
          "the graph already has a node named \"{}\". Choose another name", name);
  edit();
  nodes_by_name_.erase(item.name);
  nodes_by_name_[item.name = item.node->name = name] = item_of(item.node);
}

void Document::add_alias(const Item& item, const std::string& name) {
  nodes_by_name_[name] = item_of(item.node);
}

void Document::rename_tensor(ir::Variable* variable, const std::string& name) {
  if (variable->name() == name) return;
  // Nodes that already read the new name keep reading it.
  ir::Variable* holder = unused_tensor(name);
  ir::Graph& graph = edit();
  move_all_readers(graph, holder, variable);
  Variables outputs = graph.outputs();
  std::ranges::replace(outputs, holder, variable);
  graph.set_outputs(std::move(outputs));
  graph.rename(holder, graph.add_variable(name)->name() + "~");
  graph.rename(variable, name);
  graph.written_declarations.clear();
}

void Document::set_inputs(ir::Node* node, const Variables& inputs) {
  edit().set_operands(node, inputs, {node->captures().begin(), node->captures().end()});
}

void Document::set_outputs(ir::Node* node, Variables outputs) {
  ir::Graph& graph = edit();
  for (ir::Variable*& output : outputs) {
    if (const auto claim = claims_.find(output); claim != claims_.end()) output = claim->second;
  }
  for (ir::Variable* old : node->outputs()) claims_.erase(old);
  graph.set_node_outputs(node, {});
  for (auto at = outputs.begin(); at != outputs.end(); ++at) {
    if (*at == nullptr || (!is_defined(graph, *at) && std::find(outputs.begin(), at, *at) == at)) {
      continue;
    }
    ir::Variable* stand_in = graph.add_variable((*at)->name());
    claims_[stand_in] = std::exchange(*at, stand_in);
  }
  graph.set_node_outputs(node, outputs);
  settle_claims();
}

void Document::settle_claims() {
  for (const auto& [stand_in, wanted] : claims_) {
    if (is_defined(graph(), wanted)) continue;
    ir::Node* node = stand_in->producer();
    move_all_readers(edit(), stand_in, wanted);
    set_outputs(node, {node->outputs().begin(), node->outputs().end()});
    return;  // set_outputs() has settled the other claims.
  }
}

void Document::remove(Item& item) {
  ir::Graph& graph = edit();
  ir::Node* node = std::exchange(item.node, nullptr);
  ir::Variable* variable = std::exchange(item.variable, nullptr);
  if (node != nullptr) {
    for (ir::Variable* output : node->outputs()) claims_.erase(output);
    retyped_.erase(node);
    items_.erase(node);
    graph.remove(node);
  } else {
    item.name = variable->name();
    variable->initializer = nullptr;
    variable->initializer_extra.clear();
    std::erase(graph.inputs, variable);
    items_.erase(variable);
  }
  settle_claims();
}

void Document::adopt(ir::Model model) {
  edit();
  const ir::Model old = std::exchange(model_, std::move(model));
  const auto old_items = std::exchange(items_, {});
  nodes_by_name_.clear();
  original_.reset();
  retyped_.clear();
  vouched_.clear();
  index_nodes();
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): items are independent.
  for (const auto& [address, item] : old_items) {
    const ir::Variable* made = item->node != nullptr ? item->node->output() : item->variable;
    const ItemPtr heir = source_of(made == nullptr ? nullptr : graph().find(made->name()));
    const bool lasts =
        heir &&
        (item->node == nullptr ? heir->node == nullptr
                               : heir->node != nullptr && heir->node->name == item->node->name &&
                                     heir->node->op_type == item->node->op_type);
    if (!lasts) {
      *item = {.name = item->node != nullptr ? item->name : made->name()};
      continue;
    }
    *item = *heir;
    if (item->node != nullptr) {
      nodes_by_name_[item->name] = items_[item->node] = item;
    } else {
      items_[item->variable] = item;
    }
  }
}

void Document::check_edits() const {
  for (const auto& [stand_in, wanted] : claims_) {
    fail(ErrorKind::InvalidModel,
         "{} makes \"{}\", but that is already {}. Delete one of them, or rename its output",
         stand_in->producer()->describe(), wanted->name(),
         wanted->producer() != nullptr ? "made by " + wanted->producer()->describe()
                                       : "an input or an initializer");
  }
  for (const ir::Node& node : graph().nodes()) {
    if (node.outputs().empty()) fail(ErrorKind::InvalidModel, "{} has no outputs", node.describe());
    const int first = ops::first_opset_of(node.op_type);
    if (retyped_.contains(&node) && node.domain.empty() && first > node.opset) {
      fail(ErrorKind::InvalidModel,
           "{}: ONNX has this operator from opset {}, but the model's is {}. Decompose it into "
           "older operators, or convert the model with onnx.version_converter",
           node.describe(), first, node.opset);
    }
  }
}

const ir::Model& Document::finished() {
  if (finished_) return *finished_;
  try {
    check_edits();
    ir::Model model = copy_of(model_);
    model.graph->sort();
    const Analysis& found = analysis_.emplace(model);
    if (original_) {
      refresh_declarations(model, found, *original_, [&](const std::string& tensor) {
        return vouched_.contains(graph().find(tensor));
      });
      list_initializers(model);
    }
    return finished_.emplace(std::move(model));
  } catch (const Error& error) {
    rethrow_with_context(error, original_ ? fmt::format("{}, as edited", name_) : name_);
  }
}

const Analysis& Document::analysis() {
  finished();
  return *analysis_;  // NOLINT(bugprone-unchecked-optional-access): finished() sets it.
}

const Engine& Document::engine() {
  if (!engine_) engine_ = engine::build_from(engine::Source(finished(), name_), {});
  return *engine_;
}

}  // namespace ferrule::tools
