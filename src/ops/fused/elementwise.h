// ferrule::Elementwise: a formula of float32 operators, on any number of inputs that broadcast.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/activation.h"
#include "base/function_ref.h"
#include "graph/graph.h"

namespace ferrule::ops {

/// One operator of a formula. An operand is the result of the term of that number, or if it is
/// negative, the input ~operand.
struct Term {
  int64_t first;
  std::optional<int64_t> second;
  BinaryOp op = BinaryOp::Add;  ///< With a second operand.
  Activation activation;        ///< Without one.
};

/// The last term is the result. Every term has the result's shape.
using Formula = std::vector<Term>;

/// The formula of an Elementwise node, or of a standard one that can be a term. `scalar` is as for
/// activation_of().
std::optional<Formula> formula_of(const ir::Node& node,
                                  FunctionRef<std::optional<float>(size_t)> scalar);

/// The types of the standard nodes that formula_of() may accept.
std::vector<std::string> elementwise_types();

ir::Attributes formula_attributes(const Formula& formula);

}  // namespace ferrule::ops
