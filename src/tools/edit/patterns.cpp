// Graph::replace_pattern.
#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "base/data_type.h"
#include "base/tensors.h"
#include "ferrule/graph.h"
#include "graph/constant.h"
#include "graph/pattern.h"
#include "tools/edit/formula.h"
#include "tools/edit/replacement.h"
#include "tools/edit/wiring.h"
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
  // The tolerance is loose because users type only a few digits of constants such as sqrt(2).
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

Formula parse_pattern(const std::string& text) {
  Formula formula = tools::parse_formula(text);
  require(!formula.op_type.empty(), "the pattern \"{}\" has no operator", text);
  return formula;
}

/// Gives each unnamed operator a name that users cannot write, so that a match binds it too.
void name_operators(Formula& formula, size_t& count) {
  if (!formula.op_type.empty() && formula.name.empty()) formula.name = fmt::format("#{}", count++);
  for (Formula& input : formula.inputs) name_operators(input, count);
}

size_t replace_matches(tools::Document& document, const Formula& pattern,
                       const std::function<std::string(const Graph::Bindings&)>& patch) {
  NamedParts named;
  const ir::Pattern whole = pattern_of(pattern, named);
  std::vector<tools::ItemPtr> items;
  for (ir::Node& node : document.model().graph->nodes()) items.push_back(document.item_of(&node));

  size_t count = 0;
  for (const tools::ItemPtr& item : items) {
    if (item->is_deleted()) continue;
    ir::Variable* root = item->node->output();
    Graph::Bindings bindings;
    const bool matches = ir::Match::find(whole, root, [&](const ir::Match& match) {
      for (const auto& [name, part] : named) bindings[name] = match[part]->name();
      return true;
    });
    if (!matches) continue;
    const std::string root_name = root->name();
    const std::string result = patch(bindings);
    if (result.empty()) continue;
    // The patch may have rebuilt the graph, for example by simplifying it.
    root = document.graph().find(root_name);
    require(root != nullptr, "the replacement has removed or renamed \"{}\", which it replaces",
            root_name);
    tools::move_readers(document, root, tools::find_tensor(document.graph(), result));
    if (!item->is_deleted()) tools::remove_unread(document, tools::outputs_of(*item));
    ++count;
  }
  return count;
}

}  // namespace

size_t Graph::replace_pattern(const std::string& pattern, const std::string& replacement) {
  Formula formula = parse_pattern(pattern);
  size_t operators = 0;
  name_operators(formula, operators);
  const tools::Replacement patch(formula, tools::parse_formula(replacement));
  // Every match is checked first, so that a refusal leaves the graph as it was.
  replace_matches(*document_, formula, [&](const Bindings& match) {
    patch.check(*document_, match);
    return std::string();
  });
  return replace_matches(*document_, formula, [&](const Bindings& match) {
    return patch.add(*document_, match)->name();
  });
}

size_t Graph::replace_pattern(const std::string& pattern,
                              const std::function<std::string(const Bindings&)>& patch) {
  return replace_matches(*document_, parse_pattern(pattern), patch);
}

}  // namespace ferrule
