// The precision that a model was saved in, which a GPU takes when it is given none.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "graph/graph.h"
#include "quantization/policy/decisions.h"

namespace ferrule::quantization {

/// The types of a model's nodes, read before simplifying makes them compute in float32.
class ModelPrecision {
 public:
  /// From a working graph whose input facts are set. Nothing unless a MatMul or a convolution is in
  /// float16 or bfloat16.
  static std::optional<ModelPrecision> of(const ir::Graph& graph);

  /// fp16 or bf16, whichever most of those nodes have.
  Precision precision() const { return precision_of(type_); }

  /// Prepares the same graph for simplifying. A fused layer stores its epilogue's result in 16
  /// bits, so nodes that the model has in float32 must be kept out of epilogues.
  void protect_float32_steps(ir::Graph& graph) const;
  /// Keeps in float32 every layer that the model has in another type than precision().
  void keep_other_layers_fp32(Decisions& decisions) const;

 private:
  DataType type_ = DataType::Undefined;
  /// Of each node's first output, by the names that name_nodes() gives.
  std::map<std::string, DataType> node_types_;
  /// The casts to float32 between a MatMul or convolution and nodes that could be fused into it,
  /// each with the type that it casts from.
  std::map<std::string, DataType> boundaries_;
};

}  // namespace ferrule::quantization
