// Writing small graphs as formulas, and seeing what a pass makes of them.
#pragma once

#include "support/compiled_graph.h"

namespace ferrule::testing {

using ::testing::HasSubstr;
using ::testing::Not;

/// A variable with arithmetic. A number becomes a scalar constant of the variable's type.
struct Term {
  TestGraph& g;
  Variable* variable;

  operator Variable*() const { return variable; }  // NOLINT(google-explicit-constructor)
  Variable* number(double value) const { return g.scalar(value, variable->fact.type); }
  /// An operator with this as its first input.
  Term then(std::string_view op_type, std::vector<Variable*> others = {},
            ir::Attributes attributes = {}) const {
    others.insert(others.begin(), variable);
    return {g, g(op_type, others, std::move(attributes))};
  }
  /// The same, read by an older opset.
  Term then_at(int opset, std::string op_type, std::vector<Variable*> others = {},
               ir::Attributes attributes = {}) const {
    others.insert(others.begin(), variable);
    return {g, g.add({std::move(op_type), "", opset, "", std::move(attributes)}, others)->output()};
  }
  Term pow(double exponent) const { return then("Pow", {number(exponent)}); }
  Term transposed(const Integers& axes) const { return {g, g.transpose(variable, axes)}; }
  Term reshaped(const Integers& shape) const { return {g, g.reshape(variable, shape)}; }

  Term operator+(Variable* other) const { return then("Add", {other}); }
  Term operator-(Variable* other) const { return then("Sub", {other}); }
  Term operator*(Variable* other) const { return then("Mul", {other}); }
  Term operator/(Variable* other) const { return then("Div", {other}); }
  Term operator+(double value) const { return *this + number(value); }
  Term operator*(double value) const { return *this * number(value); }
  Term operator/(double value) const { return *this / number(value); }
};

/// Makes a graph's last output from its first input.
using Formula = FunctionRef<Variable*(const Term&)>;
using Pass = void (*)(ir::Graph&);

struct Subject {
  ir::Dims shape;
  /// Runs after passes::simplify.
  Pass pass = nullptr;
  DataType type = DataType::Float32;
  double tolerance = 1e-5;

  /// The graph after the passes. Fails the test unless it gives the answers that it gave before,
  /// for two values of its symbols, under the same names.
  ir::GraphPtr rewrite(Formula formula) const;
  /// The operators of that graph, with a space between them.
  std::string operator()(Formula formula) const;

  /// Expects the operator `swallowed` to go, but to stay if any intermediate result of the formula
  /// is a graph output, has another reader or is read by a subgraph.
  void expect_sealed(Formula formula, const std::string& swallowed) const;
};

/// An If whose branches give `x` and its negative.
Variable* branch_on(TestGraph& g, Variable* condition, Variable* x);

}  // namespace ferrule::testing
