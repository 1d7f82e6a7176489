#pragma once

#include <vector>

#include "ops/builder.h"
#include "ops/operator.h"

namespace ferrule::ops {

/// An operator that is defined by others. Its decomposition is its shape rule and its reference
/// kernel. Unless it is one of Ferrule's own fused operators, the build puts the decomposition in
/// its place, so it gets the rewrites and fast kernels of its parts.
class Composite : public Operator {
 public:
  /// Adds the operator's parts and returns its outputs; one that the node does not want may be
  /// null or left off. `inputs` are null where omitted, and at least kMostInputs long. Their facts
  /// have a type, and a rank where the build knows it; sizes may be symbolic, so use Shape and
  /// Reshape's 0 and -1. Returning nothing says that too little is known: it is asked again, with
  /// concrete shapes, when it runs.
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
