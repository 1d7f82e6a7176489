#include "tools/rewrite/declarations.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "formats/onnx/types.h"
#include "tools/models.h"

namespace ferrule::tools {
namespace {

/// Value numbering: tensors that get the same number, in any of the graphs, have the same type and
/// shape.
class ValueNumbering {
 public:
  using Numbers = std::unordered_map<const ir::Variable*, size_t>;

  Numbers number(const Analysis& analysis) {
    const ir::Graph& graph = analysis.graph();
    Numbers numbers;
    const auto set = [&](const ir::Variable* variable, const std::string& origin) {
      const ir::Fact type = analysis.type_of(variable->name());
      const bool says_all = type.shape && !may_hold_sizes(variable->fact) &&
                            std::ranges::none_of(*type.shape, &ir::Dim::is_unknown);
      numbers[variable] = intern(says_all ? to_string(type) : origin);
    };
    for (const ir::Variable* variable : graph.variables()) {
      if (variable->producer() != nullptr) continue;
      const auto place = variable->initializer
                             ? 0
                             : std::ranges::find(graph.inputs, variable) - graph.inputs.begin();
      set(variable, fmt::format("{} {} {}", place, fmt::ptr(variable->initializer.get()),
                                onnx::meaning_of(variable)));
    }
    for (const ir::Node& node : graph.nodes()) {
      std::string origin = std::to_string(number_of_work(node));
      for (const ir::Variable* operand : node.operands()) {
        origin += operand == nullptr ? " -" : fmt::format(" {}", numbers.at(operand));
      }
      for (size_t i = 0; i < node.outputs().size(); ++i) {
        if (node.output(i) != nullptr) set(node.output(i), fmt::format("{}:{}", origin, i));
      }
    }
    return numbers;
  }

 private:
  size_t intern(const std::string& key) { return keys_.emplace(key, keys_.size()).first->second; }

  size_t number_of_work(const ir::Node& node) {
    std::string kind = node.domain + "::" + node.op_type;
    ir::Attributes attributes = node.attributes;
    for (ir::Attribute& attribute : attributes.all()) {
      // Tensors are compared by address. Hash the address too, or all Constant nodes would collide.
      if (const auto* tensor = std::get_if<ir::ConstantPtr>(&attribute.content)) {
        kind += fmt::format(" {}", fmt::ptr(tensor->get()));
      }
      // Subgraphs are never edited, but each copy of the model has its own, so their addresses
      // differ. Compare them by name and node count.
      if (const auto* body = std::get_if<ir::GraphPtr>(&attribute.content)) {
        attribute.content = fmt::format("{} {}", (*body)->name, (*body)->deep_node_count());
      }
    }
    std::vector<ir::Attributes>& known = attributes_[kind];
    const size_t index =
        std::ranges::find_if(known, [&](const auto& each) { return same(each, attributes); }) -
        known.begin();
    if (index == known.size()) known.push_back(std::move(attributes));
    return intern(fmt::format("{} {}", kind, index));
  }

  std::unordered_map<std::string, size_t> keys_;
  std::unordered_map<std::string, std::vector<ir::Attributes>> attributes_;
};

void drop_declaration(ir::Variable& variable) {
  variable.declared.reset();
  variable.extra.clear();
}

void drop_inner_shapes(const ir::Node& node) {
  for (const ir::Graph* body : node.subgraphs()) {
    for (ir::Variable* variable : body->variables()) {
      if (variable->declared) variable->declared = variable->declared->without_shapes();
    }
    for (const ir::Node& inner : body->nodes()) drop_inner_shapes(inner);
  }
}

}  // namespace

ir::Fact reconciled(const ir::Fact& stated, const ir::Fact& found, bool is_trusted) {
  if (found.kind != ir::Fact::Kind::Unknown && found.kind != stated.kind) return found;
  ir::Fact type =
      is_trusted || stated.kind == ir::Fact::Kind::Tensor ? stated : stated.without_shapes();
  if (found.type != DataType::Undefined) type.type = found.type;
  if (found.shape && (!type.shape || type.shape->size() != found.shape->size())) {
    type.shape = found.shape;
  }
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    ir::Dim& size = (*type.shape)[axis];
    const ir::Dim known = found.shape ? (*found.shape)[axis] : ir::Dim();
    if (!is_trusted || !known.is_unknown()) size = known;
  }
  return type;
}

void refresh_declarations(ir::Model& model, const Analysis& analysis, const ir::Model& before,
                          const std::function<bool(const std::string&)>& is_vouched_for) {
  ValueNumbering numbering;
  std::multimap<size_t, std::string> stated_before;
  try {
    const Analysis earlier(before, Analysis::Faults::Ignore);
    for (const auto& [variable, number] : numbering.number(earlier)) {
      stated_before.emplace(number, onnx::meaning_of(variable));
    }
  } catch (const Error&) {
    // The graph was broken before the edits, so its old declarations cannot be trusted.
    stated_before.clear();
  }
  const ValueNumbering::Numbers numbers = numbering.number(analysis);

  ir::Graph& graph = *model.graph;
  const auto inputs = input_set(graph);
  for (ir::Variable* variable : graph.variables()) {
    const ir::Variable* twin = analysis.graph().find(variable->name());
    if (inputs.contains(variable)) continue;
    if (twin == nullptr || !is_defined(graph, variable)) {
      drop_declaration(*variable);
      continue;
    }
    const auto [first, last] = stated_before.equal_range(numbers.at(twin));
    if (first == last && variable->producer() != nullptr) drop_inner_shapes(*variable->producer());
    const std::string meaning = onnx::meaning_of(variable);
    const bool is_as_before =
        std::any_of(first, last, [&](const auto& entry) { return entry.second == meaning; });
    if (variable->declared ? is_as_before : !variable->is_output()) continue;

    const ir::Fact found = analysis.type_of(variable->name());
    if (variable->is_output()) {
      const bool is_trusted = is_vouched_for && is_vouched_for(variable->name());
      variable->declared = reconciled(variable->declared.value_or(ir::Fact()), found, is_trusted);
      if (variable->declared->kind == ir::Fact::Kind::Unknown) variable->declared.reset();
    } else if (onnx::write_type(found).str() != meaning) {
      drop_declaration(*variable);
    }
  }
}

void drop_idle_declarations(ir::Graph& graph) {
  graph.written_declarations.clear();
  const auto inputs = input_set(graph);
  for (ir::Variable* variable : graph.variables()) {
    if (variable->producer() == nullptr && !variable->is_output() && !inputs.contains(variable)) {
      drop_declaration(*variable);
    }
  }
  for (const ir::Node& node : graph.nodes()) {
    for (ir::Graph* body : node.subgraphs()) drop_idle_declarations(*body);
  }
}

}  // namespace ferrule::tools
