// Shape inference: running the operators' shape rules on facts.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace ferrule::ops {

using ir::Dim;
using ir::Dims;
using ir::Fact;

class Operator;

/// What a shape rule sees of its node's inputs, and what it says of the outputs.
///
/// A rule sets what it can, most certain first: types, then shapes, then elements. Asking for the
/// shape of an input of unknown rank ends the rule early, and keeps what it has set so far.
class Inference {
 public:
  /// `operands` are the node's inputs (null where omitted) and then its captures. They must outlive
  /// this object. If `values` is given, with one for each operand, the rule can read every input's
  /// content.
  Inference(const ir::Node& node, std::vector<const Fact*> operands,
            std::span<const Value* const> values = {});

  /// Runs the rule. Errors do not name the node.
  void apply(const Operator& op);

  const ir::Node& node() const { return node_; }

  // Inputs. All but has() throw for one that is omitted.

  size_t input_count() const { return node_.inputs().size(); }
  bool has(size_t input) const { return input < input_count() && operands_[input] != nullptr; }
  const Fact& fact(size_t input) const;
  std::span<const Fact* const> captures() const {
    return std::span(operands_).subspan(input_count());
  }
  /// Undefined if the type is unknown, which happens only at build time.
  DataType type(size_t input) const;
  bool is_ranked(size_t input) const { return fact(input).shape.has_value(); }
  const Dims& shape(size_t input) const;
  /// The shape of an input that must have this rank.
  const Dims& shape(size_t input, size_t rank) const;
  size_t rank(size_t input) const { return shape(input).size(); }

  /// The type that the inputs in [first, last) share. Throws if they differ.
  DataType common_type(size_t first = 0, size_t last = SIZE_MAX) const;

  // Content. Ask only for content that a shape depends on, because it becomes part of the binding's
  // cache key. At run time all content is known, so none of these returns empty.

  /// The input's content, or null if it is not known yet.
  const Tensor* constant(size_t input);
  /// The content of an integer input, or nothing if it is not known yet.
  std::optional<std::vector<int64_t>> integers(size_t input);
  /// Like integers(), but elements may be symbolic or unknown. Nothing if even their number is
  /// unknown.
  std::optional<Dims> elements(size_t input);
  /// Like elements(), for rules that only forward content to set_elements(). Nothing unless the
  /// input is a small integer or Bool tensor whose content is at least partly known at build time.
  std::optional<Dims> tracked_elements(size_t input) const;
  /// Whether the content of `input` has been asked for.
  bool was_read(size_t input) const { return read_[input]; }

  // Outputs. Setting one that the node does not have is allowed, and does nothing.

  size_t output_count() const { return outputs_.size(); }
  bool wants(size_t output) const { return node_.output(output) != nullptr; }
  void set_type(size_t output, DataType type);
  void set_shape(size_t output, Dims shape);
  /// Sets the content of a small integer or Bool output; call set_shape() first. This is ONNX's
  /// data propagation: it lets the build follow sizes through Shape, Gather, Concat and the like.
  void set_elements(size_t output, Dims elements);
  /// Gives an output the type and shape, but not the content, of an input.
  void set_like(size_t output, size_t input);
  void set_fact(size_t output, Fact fact);
  const Fact& output(size_t index) const { return outputs_[index]; }
  std::vector<Fact>& outputs() { return outputs_; }

  /// The facts of a subgraph's outputs, from those of its inputs. Errors inside it leave facts
  /// unknown, since the subgraph may never run.
  std::vector<Fact> infer_body(const ir::Graph& body, std::span<const Fact> inputs) const;

 private:
  const ir::Node& node_;
  std::vector<const Fact*> operands_;
  std::span<const Value* const> values_;
  std::vector<bool> read_;
  std::vector<Fact> outputs_;
};

/// The facts of a node's operands, as they stand in its graph.
std::vector<const Fact*> operand_facts(const ir::Node& node);

/// Sets the facts of a node's outputs from those of its operands; unknown sizes become new symbols,
/// and fully known elements a constant. Errors name the node.
void infer_node(ir::Node& node);

/// Like infer_node(). If `lenient`, a node that fails gets unknown outputs and false is returned.
bool try_infer_node(ir::Node& node, bool lenient);

/// Marks the initializers as constants, except those that are an input's default.
void set_initializer_facts(ir::Graph& graph);

/// Sets the fact of every variable of a sorted graph from those of its inputs and captures, which
/// the caller has set. `lenient` is as for try_infer_node().
void infer_graph(ir::Graph& graph, bool lenient = false);

/// A symbol that is equal to no other. Its name starts with "?".
Dim fresh_symbol();

}  // namespace ferrule::ops
