// The one graph type, shaped like ONNX's, that readers, passes and back ends share.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/attributes.h"
#include "graph/fact.h"

namespace ferrule::ir {

class Node;

/// An integer attribute. 1 marks a node whose images are NHWC (channels-last), so messages about
/// the node show different shapes from the model's.
constexpr const char* kChannelsLastMark = "channels_last";

/// The name suffix of an NHWC (channels-last) copy of one of the model's tensors.
constexpr std::string_view kChannelsLastSuffix = "~nhwc";

/// The name suffix of an fp32 copy of one of the model's 16-bit tensors.
constexpr std::string_view kFp32Suffix = "~fp32";

/// `name` without those suffixes, which is the name of the model's tensor that the variable copies.
std::string_view tensor_held_by(std::string_view name);
/// Like tensor_held_by(), but also drops the "~" and number that make a generated name unique.
std::string_view stem_of(std::string_view name);

/// The first opset whose Identity takes sequences and optionals as well as tensors.
constexpr int kIdentityOfAnyValue = 16;

/// A place where a variable is read.
struct Use {
  Node* node;
  size_t operand;
};

/// A named edge: an input, an initializer or a node's output. Owned by its graph.
class Variable {
 public:
  const std::string& name() const { return name_; }
  /// Null for inputs, captures and initializers.
  Node* producer() const { return producer_; }
  /// Every reader, in no particular order. A node counts if its subgraph reads the variable.
  const std::vector<Use>& uses() const { return uses_; }
  bool is_output() const { return !output_positions_.empty(); }
  /// Whether a node reads it, or it is an output.
  bool is_read() const { return is_output() || !uses_.empty(); }
  /// Whether add_variable() generated the name. Any other name stays with its value through
  /// rewrites.
  bool has_generated_name() const { return has_generated_name_; }

  /// The type and shape that the file states, if it does. Files are often stale, so this is
  /// believed only for inputs.
  std::optional<Fact> declared;
  /// A weight; on a graph input, its default.
  ConstantPtr initializer;
  /// The result of shape inference.
  Fact fact;
  /// Fields of the file's declaration, and of its initializer, that Ferrule does not interpret.
  std::string extra;
  std::string initializer_extra;

 private:
  friend class Graph;
  std::string name_;
  Node* producer_ = nullptr;
  std::vector<Use> uses_;
  std::vector<size_t> output_positions_;  ///< Its positions among the graph's outputs.
  bool has_generated_name_ = false;
};

/// A node without its inputs and outputs.
struct NodeInfo {
  std::string op_type;
  /// Empty for ONNX's default domain.
  std::string domain;
  /// The version of the domain that defines this node's meaning. Each node has its own, so that a
  /// pass can put a newer operator in an older graph.
  int opset = 0;
  std::string name;
  Attributes attributes;
  /// Tells apart model functions of one name.
  std::string overload;
  /// Fields of the file that Ferrule does not interpret, kept for writing it back.
  std::string extra;
};

class Node : public NodeInfo {
 public:
  explicit Node(NodeInfo info) : NodeInfo(std::move(info)) {}

  /// An omitted optional input or output is null.
  std::span<Variable* const> inputs() const { return operands().first(input_count_); }
  std::span<Variable* const> outputs() const { return outputs_; }
  /// The variables of this graph that the node's subgraphs read, at any depth.
  std::span<Variable* const> captures() const { return operands().subspan(input_count_); }
  /// The inputs and then the captures.
  std::span<Variable* const> operands() const { return operands_; }

  /// Null where omitted, as are those past the end.
  Variable* input(size_t index) const { return index < input_count_ ? operands_[index] : nullptr; }
  Variable* output(size_t index = 0) const {
    return index < outputs_.size() ? outputs_[index] : nullptr;
  }

  bool is(std::string_view type, std::string_view in_domain = "") const {
    return op_type == type && domain == in_domain;
  }

  /// The graphs among the attributes, in their order.
  std::vector<Graph*> subgraphs() const;

  /// For messages: `node "name" (Conv)`, or `the Conv node that makes "y"`.
  std::string describe() const;

 private:
  friend class Graph;
  std::vector<Variable*> operands_;
  std::vector<size_t> use_positions_;  ///< Each operand's position in its variable's uses.
  size_t input_count_ = 0;
  std::vector<Variable*> outputs_;
  std::list<Node>::iterator position_;
};

/// A type declaration as the file encoded it. It may be a duplicate, or name no variable.
struct WrittenDeclaration {
  std::string encoded;
  /// A fingerprint of the variable's declared type when the file was read. The entry is written
  /// back only while the fingerprint still matches.
  std::string meaning;
};

/// Nodes and variables. A graph may be invalid between edits; sort() checks it.
///
/// A subgraph never refers to another graph's variables. It reads outer values through its
/// captures: variables of its own, one for each of its node's captures, in the same order.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  /// A copy, of the subgraphs too, that shares only the constants.
  GraphPtr clone() const;

  // Variables.

  Variable* find(std::string_view name) const;
  /// The variable of this name, made if there is none.
  Variable* variable(std::string_view name);
  /// A new variable whose name is, or starts with, `hint`.
  Variable* add_variable(std::string_view hint);
  /// A new initializer, with its fact set.
  Variable* add_constant(std::string_view hint, ConstantPtr constant);
  /// Every variable, oldest first.
  std::vector<Variable*> variables() const;
  /// Throws if the name is taken.
  void rename(Variable* variable, std::string name);

  std::vector<Variable*> inputs;
  std::vector<Variable*> captures;
  const std::vector<Variable*>& outputs() const { return outputs_; }
  void set_outputs(std::vector<Variable*> outputs);

  // Nodes.

  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  /// A copy of the node list, for a loop that adds nodes or removes the current one.
  std::vector<Node*> snapshot();
  /// The number of nodes, those of subgraphs included.
  size_t deep_node_count() const;

  /// Adds a node before `before`, or at the end. Throws if an output already has a producer.
  Node* add_node(NodeInfo info, const std::vector<Variable*>& inputs,
                 const std::vector<Variable*>& outputs, Node* before = nullptr);
  /// Removes a node; its outputs stay, with no producer.
  void remove(Node* node);
  /// Throws, and changes nothing, if one of them has another producer or is listed twice.
  void set_node_outputs(Node* node, const std::vector<Variable*>& outputs);
  void set_operand(Node* node, size_t operand, Variable* variable);
  void set_operands(Node* node, const std::vector<Variable*>& inputs,
                    const std::vector<Variable*>& captures = {});

  /// Redirects every reader of `from` to `to`. If `from` is a node's output and `to` has a
  /// generated name, `to` takes over the name. A graph output always keeps its name: either `to`
  /// takes it over or, if `to` must keep its own name, an Identity is inserted.
  void replace(Variable* from, Variable* to);

  // Whole-graph operations. These recurse into subgraphs.

  /// Sorts the nodes in topological order, moving as few as possible. Throws, naming the node, for
  /// a cycle or an undefined variable.
  void sort();
  /// Dead code elimination: removes the nodes, initializers and captures that no output depends on.
  /// The nodes must be sorted.
  void prune();
  /// For a graph that has just been read: turns each name that a subgraph reads but does not define
  /// into a capture of the outer variable with that name.
  void bind_captures();

  std::string name;
  /// Fields of the file that Ferrule does not interpret, kept for writing it back.
  std::string extra;
  /// The file's value_info entries that name no variable or, with ReadOptions::keep_encoding, all
  /// of them.
  std::vector<WrittenDeclaration> written_declarations;
  /// The file's output declarations, with ReadOptions::keep_encoding. An output that is also an
  /// input may be declared differently in the two places.
  std::vector<WrittenDeclaration> written_outputs;

 private:
  std::string unique_name(std::string_view hint);
  void hand_name_over(Variable* from, Variable* to);
  void prune_captures(Node& node);

  std::vector<std::unique_ptr<Variable>> variables_;
  std::unordered_map<std::string_view, Variable*> by_name_;
  std::list<Node> nodes_;
  std::vector<Variable*> outputs_;
  size_t name_counter_ = 0;
};

/// A copy of `info` with its own copies of the subgraphs.
NodeInfo deep_copy(const NodeInfo& info);

}  // namespace ferrule::ir
