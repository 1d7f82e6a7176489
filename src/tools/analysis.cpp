#include "tools/analysis.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/data_type.h"
#include "engine/signature.h"
#include "formats/onnx/types.h"
#include "graph/constant.h"
#include "ops/forms.h"
#include "ops/interpreter.h"
#include "ops/operator.h"
#include "passes/inline_functions.h"
#include "tools/models.h"

namespace ferrule::tools {
namespace {

/// Whether a shape rule may depend on the content of such a tensor.
bool may_hold_sizes(const ir::Fact& fact) {
  if (!fact.shape) return true;
  if (is_floating(fact.type) && fact.shape->size() > 1) return false;
  const ir::Dim count = ir::product(*fact.shape);
  return count.is_constant() ? count.value() <= ir::Fact::kMostElements : fact.shape->size() <= 1;
}

/// Rules follow integers through some operators only, and no floats, such as Resize's scales.
void evaluate_if_small(ir::Node& node) {
  const auto is_small_constant = [](const ir::Variable* v) {
    return v == nullptr || (v->fact.constant && may_hold_sizes(v->fact));
  };
  const auto is_open = [](const ir::Variable* v) {
    return v != nullptr && !v->fact.constant && v->fact.is_concrete() && may_hold_sizes(v->fact);
  };
  if (!node.domain.empty() || ops::has_trait(node, ops::kRandom) || !node.subgraphs().empty() ||
      !std::ranges::all_of(node.operands(), is_small_constant) ||
      !std::ranges::all_of(node.outputs(), is_open)) {
    return;
  }
  std::vector<Value> values(node.operands().size());
  std::vector<const Value*> operands(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (node.input(i) != nullptr)
      operands[i] = &(values[i] = node.input(i)->fact.constant->tensor());
  }
  const std::vector<Value> results = ops::evaluate(node, operands);
  for (size_t i = 0; i < results.size(); ++i) {
    node.output(i)->fact = ir::Fact::of(ir::make_constant(results[i].tensor()));
  }
}

/// Numbers tensors so that two with one number, in any of the graphs, have one type and shape.
class Kinship {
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
      const auto place = std::ranges::find(graph.inputs, variable) - graph.inputs.begin();
      set(variable, fmt::format("{} {} {}", variable->initializer ? 0 : place,
                                fmt::ptr(variable->initializer.get()), onnx::meaning_of(variable)));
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
    ir::Attributes attributes = node.attributes;
    for (ir::Attribute& attribute : attributes.all()) {
      // No edit reaches into a subgraph, but each copy of the model has its own.
      if (const auto* body = std::get_if<ir::GraphPtr>(&attribute.content)) {
        attribute.content = fmt::format("{} {}", (*body)->name, (*body)->deep_node_count());
      }
    }
    const std::string kind = node.domain + "::" + node.op_type;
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

Analysis::Analysis(const ir::Model& model, Faults faults,
                   const std::function<void(ir::Graph&, ir::Node&)>& prepare) {
  ir::Model copy = copy_of(model);
  unlist_initializers(copy);
  graph_ = copy.graph;
  passes::inline_functions(model, *graph_);
  graph_->sort();
  if (faults == Faults::Throw) ops::check_forms(*graph_);

  for (ir::Variable* variable : graph_->variables()) variable->fact = {};
  engine::set_input_facts(*graph_, engine::declared_signature(*graph_));
  for (const ir::Variable* input : graph_->inputs) {
    if (!input->declared || !input->declared->shape) continue;
    for (size_t axis = 0; axis < input->declared->shape->size(); ++axis) {
      input_sizes_[to_string(input->fact.shape->at(axis))] = (*input->declared->shape)[axis];
    }
  }
  ops::set_initializer_facts(*graph_);
  for (ir::Node& node : graph_->nodes()) {
    if (prepare) prepare(*graph_, node);
    try {
      ops::infer_node(node);
      evaluate_if_small(node);
    } catch (const Error& error) {
      if (faults == Faults::Throw && error.kind() != ErrorKind::Unsupported) throw;
    }
  }
}

ir::Fact Analysis::type_of(const std::string& tensor) const {
  const ir::Variable* variable = graph_->find(tensor);
  if (variable == nullptr) return {};
  ir::Fact type = variable->fact.without_content();
  if (type.item) type.item = std::make_shared<const ir::Fact>(type.item->without_shapes());
  if (!type.shape) return type;
  for (ir::Dim& size : *type.shape) {
    if (size.is_constant()) continue;
    const auto found = input_sizes_.find(to_string(size));
    size = found == input_sizes_.end() ? ir::Dim() : found->second;
  }
  return type;
}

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
  Kinship kinship;
  std::multimap<size_t, std::string> stated_before;
  try {
    const Analysis earlier(before, Analysis::Faults::Ignore);
    for (const auto& [variable, number] : kinship.number(earlier)) {
      stated_before.emplace(number, onnx::meaning_of(variable));
    }
  } catch (const Error&) {
    stated_before.clear();  // The edits mended a broken graph, of which nothing can be said.
  }
  const Kinship::Numbers numbers = kinship.number(analysis);

  ir::Graph& graph = *model.graph;
  for (ir::Variable* variable : graph.variables()) {
    const ir::Variable* twin = analysis.graph().find(variable->name());
    if (is_input(graph, variable)) continue;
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

}  // namespace ferrule::tools
