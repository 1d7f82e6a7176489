#pragma once

#include <vector>

#include "ops/builder.h"
#include "ops/operator.h"

namespace ferrule::ops {

/// An operator defined in terms of other operators. Its decomposition serves as both its shape rule
/// and its reference kernel. Except for Ferrule's own fused operators, the build replaces the node
/// by its decomposition, so it benefits from the rewrites and fast kernels of its parts.
class Composite : public Operator {
 public:
  /// Adds the operator's parts and returns its outputs. An output that the node does not want may
  /// be null or left off. `inputs` has at least kMostInputs entries, which are null where omitted.
  /// Their facts have a type, and a rank if the build knows it. Sizes may be symbolic, so use
  /// Shape, and Reshape's 0 and -1. Return an empty list if too little is known: the function is
  /// then called again at run time, with concrete shapes.
  virtual std::vector<Variable*> decompose(Builder& add,
                                           const std::vector<Variable*>& inputs) const = 0;

  /// Calls decompose() if every input's type is known, and checks that it gives what `node` wants.
  std::vector<Variable*> expand(const Node& node, Builder& add,
                                std::vector<Variable*> inputs) const;

  void infer(Inference& rule) const override;
  void run(Call& call) const override;
  double flops(Inference& rule) const override;

  static constexpr size_t kMostInputs = 20;
};

/// The floating-point operations of a node whose facts are concrete, else 0.
double flops_of(const Node& node);

}  // namespace ferrule::ops
