// The precision that a model was saved in, which a GPU takes when it is given none.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/precision/decisions.h"
#include "engine/signature.h"
#include "graph/graph.h"

namespace ferrule::engine {

/// The types of a model's nodes, read before simplifying makes them compute in float32.
class ModelPrecision {
 public:
  /// From a working graph. Nothing unless a product or a convolution is in float16 or bfloat16.
  static std::optional<ModelPrecision> of(const ir::Graph& graph, const Signature& signature);

  /// fp16 or bf16: that of most such nodes.
  Precision precision() const { return precision_of(type_); }

  /// Prepares the same graph for simplifying. A product that takes in the steps after it stores
  /// their result in 16 bits, so it must not take in those that the model has in float32.
  void protect_float32_steps(ir::Graph& graph) const;
  /// Keeps in float32 every layer that the model has in another type than precision().
  void keep_other_layers_wide(Decisions& decisions) const;

 private:
  DataType type_ = DataType::Undefined;
  /// Of each node's first output, by the names that name_nodes() gives.
  std::map<std::string, DataType> node_types_;
  /// The casts to float32 that stand between a product and steps that it could take in, each
  /// with the type that it casts from.
  std::map<std::string, DataType> boundaries_;
};

}  // namespace ferrule::engine
