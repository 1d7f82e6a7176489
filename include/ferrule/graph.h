// Editing ONNX models. docs/editing.md has examples.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ferrule/engine.h"
#include "ferrule/operator.h"

namespace ferrule {

namespace tools {
class Document;
struct Item;
}  // namespace tools

/// A live handle to an operator of a Graph, or to one of its initializers or inputs, whose
/// op_type() is "Initializer" or "Placeholder". Once that is deleted, every use throws.
class FERRULE_API Node {
 public:
  Node(const Node& other) = default;
  Node& operator=(const Node& other) = default;
  ~Node() = default;

  /// Unique in its graph: an operator that the file leaves without a name of its own is given one,
  /// which is not saved.
  std::string name() const;
  void set_name(const std::string& name);
  std::string op_type() const;
  void set_op_type(const std::string& op_type);
  /// Empty for ONNX's own operators.
  std::string domain() const;

  /// The names of tensors, with "" for one that is omitted. Setting an output leaves the readers of
  /// the old name as they are; Graph::rename takes them along.
  std::vector<std::string> inputs() const;
  void set_inputs(const std::vector<std::string>& names);
  std::vector<std::string> outputs() const;
  void set_outputs(const std::vector<std::string>& names);

  /// All but subgraphs and types, which are kept as they are.
  NodeAttributes attributes() const;
  void set_attribute(const std::string& name, const NodeAttributes::Content& content);
  void erase_attribute(const std::string& name);

  /// Whether it is an initializer or a Constant node, which are those that have a value.
  bool has_value() const;
  /// A copy.
  Tensor value() const;
  /// Changes it for every reader. The elements are copied.
  void set_value(const Tensor& value);

  bool operator==(const Node& other) const { return item_ == other.item_; }

 private:
  friend class Graph;
  friend struct std::hash<Node>;
  Node(std::shared_ptr<tools::Document> document, std::shared_ptr<tools::Item> item)
      : document_(std::move(document)), item_(std::move(item)) {}

  std::shared_ptr<tools::Document> document_;
  std::shared_ptr<tools::Item> item_;
};

/// A model that is being edited. Copies are one graph, which one thread uses at a time.
///
/// It may be invalid between edits. What needs a whole graph (saving, run, dump, extract, clone,
/// simplify, describe and free_dimension) throws for a broken one, with the node and the reason.
class FERRULE_API Graph {
 public:
  enum class Side { Before, After };
  /// The tensor that each name in a pattern stands for.
  using Bindings = std::map<std::string, std::string>;

  /// Opens an ONNX file, a Paddle.js model, or the model inside an engine file.
  explicit Graph(const std::string& path);
  /// The same from a file's content, which is copied.
  explicit Graph(std::span<const std::byte> bytes);
  Graph(const Graph& other) = default;
  Graph& operator=(const Graph& other) = default;
  ~Graph() = default;

  // Finding.

  /// The node of this name, or else what makes the tensor of this name.
  std::optional<Node> find(const std::string& name) const;
  /// In file order, and then as added. With no type, every operator.
  std::vector<Node> get_nodes(const std::string& op_type = "") const;
  /// The operators that read a node's outputs, or a tensor, in that order too.
  std::vector<Node> get_next_nodes(const std::string& name) const;
  /// The inputs that have no default.
  std::vector<std::string> inputs() const;
  std::vector<std::string> outputs() const;
  /// A tensor's type and shape, as far as they can be worked out.
  ValueInfo describe(const std::string& tensor) const;

  // Adding. Each throws if the name is taken.

  /// `op_type` is "domain::Name" outside ONNX's own domain. The node has no inputs yet, and one
  /// output that is named after it.
  Node add_node(const std::string& name, const std::string& op_type,
                const NodeAttributes::Map& attributes = {});
  Node add_initializer(const std::string& name, const Tensor& value);
  /// An input of the model.
  Node add_placeholder(const std::string& name, const ValueType& type);
  /// Makes a tensor an output of the model, if it is not one. A type is needed only where it
  /// cannot be worked out.
  void add_output(const std::string& tensor, const std::optional<ValueType>& type = std::nullopt);
  void set_outputs(const std::vector<std::string>& tensors);

  // Rewiring. The model's outputs keep their names.

  /// Puts `node` on an input or output of `anchor`, as its first input. After an output, it takes
  /// over all the readers.
  void insert_node(const std::string& anchor, const Node& node, size_t index = 0,
                   Side side = Side::After);
  /// Deletes a node, and gives the readers of its first output its first input that is no constant.
  void del_node(const std::string& name);
  /// The same, with the output that each of some inputs stands in for.
  void del_node(const std::string& name, const std::map<size_t, size_t>& output_by_input);
  /// Makes an input of `next` read an output of `previous`.
  void connection(const std::string& previous, size_t output, const std::string& next,
                  size_t input);
  /// Deletes the node `name`, whose readers go to `node`; so do its inputs, if `node` has none.
  void replace(const std::string& name, const Node& node);
  /// Replaces each part of the graph that is like `pattern`, such as "Mul(x, Sigmoid(x))", and
  /// whose inner tensors nothing else reads. Returns how many there were. A new operator takes the
  /// attributes of the matched node of its type or name; it throws if that is ambiguous, or if any
  /// would be dropped.
  size_t replace_pattern(const std::string& pattern, const std::string& replacement);
  /// The same, where `patch` adds nodes and returns the tensor to use instead, or "" to decline.
  size_t replace_pattern(const std::string& pattern,
                         const std::function<std::string(const Bindings&)>& patch);
  /// Renames a tensor, wherever it is made or read.
  void rename(const std::string& tensor, const std::string& name);

  // Sizes.

  /// Fixes every axis of the inputs that has this name.
  void fix_dimension(const std::string& name, int64_t size);
  void fix_dimension(const std::string& input, size_t axis, int64_t size);
  /// Frees an axis of an input, and the targets of the Reshapes that plainly follow it. Axes of
  /// other inputs that must equal it, or are broadcast along it, are freed too. It throws, naming
  /// the node, and changes nothing, if the model would fail at a second size or a constant may come
  /// from the old one.
  void free_dimension(const std::string& input, size_t axis, const std::string& name);
  /// The same, where the nodes in `keep` are right at any size as they stand.
  void free_dimension(const std::string& input, size_t axis, const std::string& name,
                      const std::vector<std::string>& keep);

  // The whole.

  /// Deletes the operators and initializers that no output depends on.
  void cleanup();
  /// A new graph of what computes some tensors from others. It keeps those of the model's own
  /// inputs that it needs besides. With no outputs, it has the model's.
  Graph extract(const std::vector<std::string>& inputs,
                const std::vector<std::string>& outputs) const;
  /// A graph of its own, with the same content.
  Graph clone() const;
  /// Does what `ferrule simplify` does. If the results differ, it throws and changes nothing.
  void simplify(const Callbacks& callbacks = {});
  Values run(const Values& inputs) const;
  /// Writes every tensor of a run into a folder, as `ferrule dump` does.
  void dump(const Values& inputs, const std::string& folder) const;
  /// The path holds either its old content or all of the new. Past 2 GB, weights go to `path`.data.
  void save(const std::string& path) const;
  /// The content of an ONNX file, with all its weights.
  std::vector<std::byte> to_bytes() const;

 private:
  explicit Graph(std::shared_ptr<tools::Document> document) : document_(std::move(document)) {}
  Node handle(std::shared_ptr<tools::Item> item) const { return {document_, std::move(item)}; }
  tools::Item& own(const Node& node) const;

  std::shared_ptr<tools::Document> document_;
};

}  // namespace ferrule

template <>
struct std::hash<ferrule::Node> {
  size_t operator()(const ferrule::Node& node) const noexcept {
    return std::hash<const void*>()(node.item_.get());
  }
};
