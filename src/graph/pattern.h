// Patterns over a graph, written like formulas: `x * Pattern::op("Sigmoid", {x})`.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace ferrule::ir {

/// Matches a variable. A pattern and its copies must all match the same variable, wherever they
/// appear.
class Pattern {
 public:
  /// Any variable.
  Pattern();
  /// A floating-point constant of rank 0 that is `value`, up to its type's rounding.
  Pattern(double value);  // NOLINT(google-explicit-constructor)

  static Pattern constant();
  /// A floating-point constant of rank 0.
  static Pattern scalar();
  /// Output 0 of a node with exactly these inputs. `op_type` may be "domain::Name". The operands
  /// of Add and Mul match in either order.
  static Pattern op(std::string_view op_type, std::vector<Pattern> inputs);
  /// Like op(), but the node may have further inputs.
  static Pattern op_starting(std::string_view op_type, std::vector<Pattern> inputs);

  /// This pattern, restricted to the variables for which `condition` holds.
  Pattern where(std::function<bool(const Variable&)> condition) const;

  /// Matches either pattern, preferring the first.
  friend Pattern operator|(const Pattern& a, const Pattern& b);
  friend Pattern operator+(const Pattern& a, const Pattern& b) { return op("Add", {a, b}); }
  friend Pattern operator-(const Pattern& a, const Pattern& b) { return op("Sub", {a, b}); }
  friend Pattern operator*(const Pattern& a, const Pattern& b) { return op("Mul", {a, b}); }
  friend Pattern operator/(const Pattern& a, const Pattern& b) { return op("Div", {a, b}); }

  /// The operator types that can make a matching variable; empty if any can.
  std::vector<std::string> root_types() const;

 private:
  friend class Match;
  struct Rule;
  explicit Pattern(Rule rule);
  std::shared_ptr<const Rule> rule_;
};

class Match {
 public:
  /// Matches `pattern` at `root`, and takes the first match that `accept` allows. The match's
  /// intermediate values (all its nodes' outputs except the root) must be safe to remove: none may
  /// be a graph output, be read outside the match (even by a subgraph), or match a leaf of the
  /// pattern.
  static bool find(const Pattern& pattern, Variable* root,
                   const std::function<bool(const Match&)>& accept);

  /// What a part of the pattern matched; null if it is in an alternative that was not taken.
  Variable* operator[](const Pattern& part) const;
  /// The node that produces what `part` matched.
  Node& node(const Pattern& part) const { return *(*this)[part]->producer(); }
  /// The value of a Pattern::scalar().
  double number(const Pattern& part) const;
  Variable* root() const { return root_; }

 private:
  struct Goal {
    const Pattern::Rule* rule;
    Variable* variable;
  };

  bool solve(std::vector<Goal> goals, const std::function<bool(const Match&)>& accept);
  bool expand(Goal goal, std::vector<Goal> goals, const std::function<bool(const Match&)>& accept);
  bool is_sealed() const;

  Variable* root_ = nullptr;
  std::vector<Goal> bound_;
};

/// The value of a floating-point constant of rank 0.
std::optional<double> scalar_of(const Variable* variable);

}  // namespace ferrule::ir
