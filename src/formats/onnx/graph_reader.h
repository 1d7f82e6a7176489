// GraphProto and FunctionProto, with their nodes and attributes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "formats/onnx/tensors.h"
#include "graph/model.h"

namespace ferrule::onnx {

/// An OperatorSetIdProto.
std::pair<std::string, int> read_opset(std::string_view message);

/// Reads the graph and functions of one model.
class GraphReader {
 public:
  /// `model` has its opsets and IR version set. It and `options` must outlive the reader.
  GraphReader(const ir::Model& model, std::shared_ptr<const void> owner, const ReadOptions& options)
      : model_(model), options_(options), tensors_(std::move(owner), options) {}

  /// Captures are not bound yet.
  ir::GraphPtr graph(std::string_view message, int depth = 0);
  ir::Function function(std::string_view message);

 private:
  void add_node(ir::Graph& graph, std::string_view message, int depth);
  ir::Attribute attribute(std::string_view message, int depth);
  int opset_of(const std::string& domain) const;

  const ir::Model& model_;
  const ReadOptions& options_;
  TensorReader tensors_;
  /// The opsets of the function being read. They take precedence over the model's.
  ir::Opsets function_opsets_;
  size_t node_count_ = 0;
};

}  // namespace ferrule::onnx
