// Graph::replace_pattern.
#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "ferrule/graph.h"
#include "graph/constant.h"
#include "graph/pattern.h"
#include "tools/editor/formula.h"
#include "tools/editor/wiring.h"
#include "tools/models.h"

namespace ferrule {
namespace {

using tools::Formula;
using NamedParts = std::map<std::string, ir::Pattern>;

bool holds_number(const ir::Variable& variable, double number) {
  const ir::ConstantPtr constant = tools::constant_of(&variable);
  if (!constant || constant->size() != 1) return false;
  const auto actual = is_floating(constant->type()) || is_integer(constant->type())
                          ? element_as<double>(constant->tensor())
                          : NAN;
  if (!is_floating(constant->type())) return actual == number;
  // People type a few digits of the likes of the square root of 2.
  return std::abs(actual - number) <= 1e-4 * std::abs(number) ||
         actual == element_as<double>(converted(scalar_tensor(number), constant->type()));
}

ir::Pattern pattern_of(const Formula& formula, NamedParts& named) {
  if (const std::optional<double> number = formula.number) {
    return ir::Pattern().where([=](const ir::Variable& v) { return holds_number(v, *number); });
  }
  if (formula.op_type.empty()) return named[formula.name];
  std::vector<ir::Pattern> inputs;
  for (const Formula& input : formula.inputs) inputs.push_back(pattern_of(input, named));
  ir::Pattern pattern = formula.has_more_inputs ? ir::Pattern::op_starting(formula.op_type, inputs)
                                                : ir::Pattern::op(formula.op_type, inputs);
  require(formula.name.empty() || named.emplace(formula.name, pattern).second,
          "\"{}\" is used before \"{}=\" says what it is", formula.name, formula.name);
  return pattern;
}

void check_replacement(const Formula& formula, const NamedParts& named) {
  require(!formula.number && !formula.has_more_inputs &&
              formula.name.empty() != formula.op_type.empty(),
          "a replacement holds only operators and the pattern's names. For constants or "
          "attributes, pass a function");
  require(!formula.op_type.empty() || named.contains(formula.name),
          "the replacement uses \"{}\", which the pattern lacks", formula.name);
  for (const Formula& input : formula.inputs) check_replacement(input, named);
}

ir::Variable* add_formula(tools::Document& document, const Formula& formula,
                          const Graph::Bindings& bindings) {
  if (formula.op_type.empty()) return document.tensor(bindings.at(formula.name));
  tools::Variables inputs;
  for (const Formula& input : formula.inputs)
    inputs.push_back(add_formula(document, input, bindings));
  const std::string name = formula.op_type.substr(formula.op_type.rfind(':') + 1);
  ir::Node* node = document.add_node(name, formula.op_type)->node;
  document.set_inputs(node, inputs);
  return node->output();
}

}  // namespace

size_t Graph::replace_pattern(const std::string& pattern, const std::string& replacement) {
  NamedParts named;
  pattern_of(tools::parse_formula(pattern), named);
  const Formula formula = tools::parse_formula(replacement);
  check_replacement(formula, named);
  return replace_pattern(pattern, [&](const Bindings& bindings) {
    return add_formula(*document_, formula, bindings)->name();
  });
}

size_t Graph::replace_pattern(const std::string& pattern,
                              const std::function<std::string(const Bindings&)>& patch) {
  const Formula formula = tools::parse_formula(pattern);
  require(!formula.op_type.empty(), "the pattern \"{}\" has no operator", pattern);
  NamedParts named;
  const ir::Pattern whole = pattern_of(formula, named);

  size_t count = 0;
  for (const Node& node : get_nodes()) {
    if (node.item_->is_deleted()) continue;
    ir::Variable* root = node.item_->node->output();
    Bindings bindings;
    const bool matches = ir::Match::find(whole, root, [&](const ir::Match& match) {
      for (const auto& [name, part] : named) bindings[name] = match[part]->name();
      return true;
    });
    if (!matches) continue;
    const std::string root_name = root->name();
    const std::string result = patch(bindings);
    if (result.empty()) continue;
    // The patch may have made the graph anew, as by simplifying it.
    root = document_->graph().find(root_name);
    require(root != nullptr, "the replacement has removed or renamed \"{}\", which it replaces",
            root_name);
    const tools::ItemPtr old = node.item_;
    tools::move_readers(*document_, root, tools::find_tensor(document_->graph(), result));
    if (!old->is_deleted()) tools::remove_unread(*document_, tools::outputs_of(*old));
    ++count;
  }
  return count;
}

}  // namespace ferrule
