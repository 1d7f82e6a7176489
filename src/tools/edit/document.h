// The implementation of ferrule::Graph.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "ferrule/engine.h"
#include "graph/model.h"
#include "tools/analysis.h"

namespace ferrule::tools {

/// What a handle refers to: an operator, an initializer or input, or nothing once it is deleted.
struct Item {
  ir::Node* node = nullptr;
  ir::Variable* variable = nullptr;
  /// An operator's name in the editor. For a deleted item of any kind, its last name.
  std::string name;
  /// An operator's place in the graph's list.
  size_t order = 0;

  bool is_deleted() const { return node == nullptr && variable == nullptr; }
};

using ItemPtr = std::shared_ptr<Item>;
using Variables = std::vector<ir::Variable*>;

/// A model being edited. It can be addressed by name, and may be invalid between edits.
class Document {
 public:
  Document(ir::Model model, std::string name);

  const std::string& name() const { return name_; }
  const ir::Model& model() const { return model_; }
  const ir::Graph& graph() const { return *model_.graph; }
  /// The graph, for changing. Every edit must go through this.
  ir::Graph& edit();

  ItemPtr item_of(ir::Node* node) { return items_.at(node); }
  /// The node, initializer or input that defines a tensor. Null if there is none.
  ItemPtr source_of(ir::Variable* variable);
  /// A node, or else a tensor's source; null if there is neither.
  ItemPtr find(const std::string& name);
  /// Like find(), but throws if there is no such item.
  Item& get(const std::string& name);
  bool has_node_named(const std::string& name) const;

  std::string name_of(const ir::Variable* variable) const;
  /// The tensor of this name, which need not have a value yet. Null for "".
  ir::Variable* tensor(const std::string& name);
  /// Like tensor(), but throws if the tensor already has a value.
  ir::Variable* unused_tensor(const std::string& name);
  /// A new tensor whose name starts with `stem`.
  ir::Variable* new_tensor(const std::string& stem);

  /// Adds an operator with one output. Its name starts with `name`.
  ItemPtr add_node(const std::string& name, const std::string& op_type);
  void set_op_type(Item& item, const std::string& op_type);
  void rename_node(Item& item, const std::string& name);
  /// Lets find() look an operator up by one more name.
  void add_alias(const Item& item, const std::string& name);
  void rename_tensor(ir::Variable* variable, const std::string& name);
  void set_inputs(ir::Node* node, const Variables& inputs);
  /// If a tensor already has another source, the node takes it over once that source releases it.
  void set_outputs(ir::Node* node, Variables outputs);
  void remove(Item& item);
  /// Notes that the user has stated an output's type.
  void vouch_for(const ir::Variable* variable) { vouched_.insert(variable); }

  /// Replaces the model by a rewritten one. A handle stays valid if its name still means the same
  /// thing.
  void adopt(ir::Model model);

  /// The model as it would be saved. Throws if it is broken.
  const ir::Model& finished();
  const Analysis& analysis();
  const Engine& engine();

 private:
  void index_nodes();
  void enlist(ir::Node* node, const std::string& name);
  std::string free_node_name(const std::string& stem) const;
  void settle_claims();
  void check_edits() const;

  std::string name_;
  ir::Model model_;
  /// The model before its edits; empty until the first.
  std::optional<ir::Model> original_;
  std::unordered_map<const void*, ItemPtr> items_;
  std::unordered_map<std::string, ItemPtr> nodes_by_name_;
  size_t next_order_ = 0;
  /// Maps each placeholder among the nodes' outputs to the tensor that its node is waiting to take
  /// over.
  std::map<ir::Variable*, ir::Variable*, std::less<>> claims_;
  std::set<const ir::Node*> retyped_;
  std::set<const ir::Variable*> vouched_;

  // Caches, valid until the next edit.
  std::optional<ir::Model> finished_;
  std::optional<Analysis> analysis_;
  std::optional<Engine> engine_;
};

}  // namespace ferrule::tools
