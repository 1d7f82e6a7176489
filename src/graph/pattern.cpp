#include "graph/pattern.h"

#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "graph/constant.h"

namespace ferrule::ir {

struct Pattern::Rule {
  enum class Kind : uint8_t { Leaf, Operator, Alternatives };

  Kind kind = Kind::Leaf;
  std::string domain;
  std::string op_type;
  /// The inputs, or the alternatives.
  std::vector<Pattern> parts;
  bool more_inputs = false;
  std::function<bool(const Variable&)> condition;
};

namespace {

bool is_number(const Variable& variable, double value) {
  const std::optional<double> actual = scalar_of(&variable);
  if (!actual) return false;
  const DataType type = variable.fact.type;
  const auto rounded = element_as<double>(converted(scalar_tensor(value), type));
  // Exporters round their constants from decimals of seven or eight digits.
  const double slack = type == DataType::Float32 && rounded != value ? 5e-7 * std::abs(value) : 0;
  return *actual == rounded || std::abs(*actual - rounded) <= slack;
}

}  // namespace

std::optional<double> scalar_of(const Variable* variable) {
  if (variable == nullptr) return std::nullopt;
  const ConstantPtr& constant = variable->fact.constant;
  if (!constant || !constant->shape().empty() || !is_floating(constant->type()))
    return std::nullopt;
  return element_as<double>(constant->tensor());
}

Pattern::Pattern(Rule rule) : rule_(std::make_shared<const Rule>(std::move(rule))) {}

Pattern::Pattern() : Pattern(Rule{}) {}

Pattern::Pattern(double value)
    : Pattern(Rule{.condition = [value](const Variable& v) { return is_number(v, value); }}) {}

Pattern Pattern::constant() {
  return Pattern(Rule{.condition = [](const Variable& v) { return v.fact.constant != nullptr; }});
}

Pattern Pattern::scalar() {
  return Pattern(Rule{.condition = [](const Variable& v) { return scalar_of(&v).has_value(); }});
}

Pattern Pattern::op(std::string_view op_type, std::vector<Pattern> inputs) {
  Rule rule{.kind = Rule::Kind::Operator, .parts = std::move(inputs)};
  if (const size_t split = op_type.find("::"); split != std::string_view::npos) {
    rule.domain = op_type.substr(0, split);
    op_type.remove_prefix(split + 2);
  }
  rule.op_type = op_type;
  return Pattern(std::move(rule));
}

Pattern Pattern::op_starting(std::string_view op_type, std::vector<Pattern> inputs) {
  Rule rule = *op(op_type, std::move(inputs)).rule_;
  rule.more_inputs = true;
  return Pattern(std::move(rule));
}

Pattern Pattern::where(std::function<bool(const Variable&)> condition) const {
  return Pattern(
      Rule{.kind = Rule::Kind::Alternatives, .parts = {*this}, .condition = std::move(condition)});
}

Pattern operator|(const Pattern& a, const Pattern& b) {
  return Pattern(Pattern::Rule{.kind = Pattern::Rule::Kind::Alternatives, .parts = {a, b}});
}

std::vector<std::string> Pattern::root_types() const {
  if (rule_->kind == Rule::Kind::Operator) return {rule_->op_type};
  std::vector<std::string> types;
  for (const Pattern& part : rule_->parts) {
    const std::vector<std::string> more = part.root_types();
    if (more.empty()) return {};
    for (const std::string& type : more) {
      if (std::find(types.begin(), types.end(), type) == types.end()) types.push_back(type);
    }
  }
  return types;
}

bool Match::find(const Pattern& pattern, Variable* root,
                 const std::function<bool(const Match&)>& accept) {
  Match match;
  match.root_ = root;
  return match.solve({{pattern.rule_.get(), root}}, accept);
}

Variable* Match::operator[](const Pattern& part) const {
  for (const Goal& goal : bound_) {
    if (goal.rule == part.rule_.get()) return goal.variable;
  }
  return nullptr;
}

double Match::number(const Pattern& part) const { return scalar_of((*this)[part]).value_or(NAN); }

bool Match::solve(std::vector<Goal> goals, const std::function<bool(const Match&)>& accept) {
  const auto holds = [](const Goal& goal) {
    return !goal.rule->condition || goal.rule->condition(*goal.variable);
  };
  // The conditions of where() come last, so that they can rely on the structure.
  if (goals.empty()) {
    return std::all_of(bound_.rbegin(), bound_.rend(), holds) && is_sealed() && accept(*this);
  }
  const Goal goal = goals.back();
  goals.pop_back();
  if (goal.variable == nullptr) return false;
  for (const Goal& earlier : bound_) {
    if (earlier.rule == goal.rule) {
      return earlier.variable == goal.variable && solve(std::move(goals), accept);
    }
  }
  if (goal.rule->kind == Pattern::Rule::Kind::Leaf && !holds(goal)) return false;
  bound_.push_back(goal);
  if (expand(goal, std::move(goals), accept)) return true;
  bound_.pop_back();
  return false;
}

bool Match::expand(Goal goal, std::vector<Goal> goals,
                   const std::function<bool(const Match&)>& accept) {
  const Pattern::Rule& rule = *goal.rule;
  if (rule.kind == Pattern::Rule::Kind::Leaf) return solve(std::move(goals), accept);
  if (rule.kind == Pattern::Rule::Kind::Alternatives) {
    for (const Pattern& alternative : rule.parts) {
      goals.push_back({alternative.rule_.get(), goal.variable});
      if (solve(goals, accept)) return true;
      goals.pop_back();
    }
    return false;
  }

  const Node* node = goal.variable->producer();
  if (node == nullptr || !node->is(rule.op_type, rule.domain) || node->output() != goal.variable) {
    return false;
  }
  // Before opset 7, an operator with this attribute uses legacy broadcasting, not NumPy's.
  if (node->opset < 7 && node->op_type != "Gemm" && node->attributes.has("broadcast")) return false;
  for (size_t i = rule.parts.size(); i < node->inputs().size() && !rule.more_inputs; ++i) {
    if (node->input(i) != nullptr) return false;
  }
  for (size_t i = rule.parts.size(); i-- > 0;) {
    goals.push_back({rule.parts[i].rule_.get(), node->input(i)});
  }
  if (solve(goals, accept)) return true;
  if (rule.parts.empty() || (!node->is("Add") && !node->is("Mul"))) return false;
  for (size_t i = 0; i < rule.parts.size(); ++i) {
    goals[goals.size() - 1 - i].variable = node->input(i ^ 1U);
  }
  return solve(std::move(goals), accept);
}

bool Match::is_sealed() const {
  const auto is_swallowed = [&](const Node* node) {
    return std::any_of(bound_.begin(), bound_.end(), [&](const Goal& goal) {
      return goal.rule->kind == Pattern::Rule::Kind::Operator && goal.variable->producer() == node;
    });
  };
  for (const Goal& goal : bound_) {
    const Node* node = goal.variable->producer();
    if (goal.rule->kind == Pattern::Rule::Kind::Leaf && is_swallowed(node)) return false;
    if (goal.rule->kind != Pattern::Rule::Kind::Operator) continue;
    for (const Variable* output : node->outputs()) {
      if (output == nullptr || output == root_) continue;
      if (output->is_output()) return false;
      for (const Use& use : output->uses()) {
        if (!is_swallowed(use.node)) return false;
      }
    }
  }
  return true;
}

}  // namespace ferrule::ir
