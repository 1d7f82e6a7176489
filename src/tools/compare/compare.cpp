#include "tools/compare/compare.h"

#include <algorithm>
#include <unordered_set>

#include "formats/npy/npy.h"
#include "formats/onnx/writer.h"
#include "graph/constant.h"
#include "passes/simplify/inline_functions.h"
#include "tools/models.h"
#include "tools/rewrite/extract.h"

namespace ferrule::tools {
namespace {

/// Matches inputs or outputs by position, mapping each name in `actual` to one in `expected`. Empty
/// if the lists differ in length or have a name in common.
std::map<std::string, std::string> counterparts(const std::vector<ValueInfo>& expected,
                                                const std::vector<ValueInfo>& actual) {
  std::map<std::string, std::string> names;
  for (size_t i = 0; expected.size() == actual.size() && i < actual.size(); ++i) {
    if (std::ranges::find(expected, actual[i].name, &ValueInfo::name) != expected.end()) return {};
    names[actual[i].name] = expected[i].name;
  }
  return names;
}

/// A variable's constant value, or null. It looks through Identity nodes, which exporters use to
/// share weights.
ir::ConstantPtr weight_of(const ir::Variable* variable) {
  while (variable != nullptr && variable->producer() != nullptr &&
         variable->producer()->is("Identity")) {
    variable = variable->producer()->input(0);
  }
  return constant_of(variable);
}

bool has_other_attributes(const ir::Node& a, const ir::Node& b) {
  const auto plain = [](ir::Attributes attributes) {
    std::erase_if(attributes.all(), [](const ir::Attribute& each) {
      return std::holds_alternative<ir::GraphPtr>(each.content) ||
             std::holds_alternative<ir::ConstantPtr>(each.content);
    });
    std::ranges::sort(attributes.all(), {}, &ir::Attribute::name);
    return attributes;
  };
  return !same(plain(a.attributes), plain(b.attributes));
}

}  // namespace

Comparison::Comparison(const Run& expected, const Run& actual, const Values& inputs,
                       const CompareOptions& options)
    : expected_run_(&expected), actual_(actual), inputs_(inputs) {
  auto names = counterparts(expected.signature().inputs, actual.signature().inputs);
  Values renamed;
  for (const auto& [name, value] : inputs)
    renamed[names.try_emplace(name, name).first->second] = value;
  const auto values = std::make_shared<Values>();
  expected.run(renamed, [&](const std::string& name, const Value& value) {
    if (!options.only_outputs || expected.graph().find(name)->is_output()) (*values)[name] = value;
  });
  const auto output_names = counterparts(expected.signature().outputs, actual.signature().outputs);
  for (const auto& [own, other] : output_names) (*values)[own] = values->at(other);
  for (const ValueInfo& output : actual.signature().outputs) {
    if (!values->contains(output.name)) unmatched_.push_back(output.name);
  }
  for (const ValueInfo& output : expected.signature().outputs) {
    if (output_names.empty() && actual.graph().find(output.name) == nullptr)
      unmatched_.push_back(output.name);
  }
  expected_ = [values](const std::string& name) {
    const auto found = values->find(name);
    return found == values->end() ? Value() : found->second;
  };
  compare(options, std::max(expected.rounding(), actual.rounding()));
}

Comparison::Comparison(const Dump& expected, const Run& actual, const Values& inputs,
                       const CompareOptions& options)
    : actual_(actual),
      inputs_(inputs),
      expected_([expected](const std::string& name) { return expected.find(name); }) {
  for (const ValueInfo& output : actual.signature().outputs) {
    if (!expected.find(output.name).is_tensor()) unmatched_.push_back(output.name);
  }
  compare(options, actual.rounding());
}

void Comparison::compare(const CompareOptions& options, double rounding) {
  const ir::Graph& graph = actual_.graph();
  actual_.run(inputs_, [&](const std::string& name, const Value& value) {
    const ir::Variable* tensor = graph.find(name);
    // A difference in a weight is reported at the node that reads it.
    if (!tensor->is_output() && (options.only_outputs || weight_of(tensor))) return;
    const Value expected = expected_(name);
    if (expected.kind() == Value::Kind::None) return;
    const Difference found = difference(expected, value);
    rows_.push_back({tensor, to_string(ir::Fact::of(value)), found,
                     found.exceeds(options.tolerance, rounding)});
  });
  require(!rows_.empty(), "the two have no tensor of one name, so nothing can be compared");
  std::unordered_map<const ir::Node*, size_t> places;
  for (const ir::Node& node : graph.nodes()) places.emplace(&node, places.size() + 1);
  std::ranges::stable_sort(rows_, {},
                           [&](const Row& row) { return places[row.tensor->producer()]; });
}

const Comparison::Row* Comparison::first_to_diverge() const {
  const auto first = std::ranges::find_if(rows_, &Row::diverges);
  return first == rows_.end() ? nullptr : &*first;
}

std::pair<std::vector<const ir::Node*>, std::vector<std::string>> Comparison::frontier() const {
  std::unordered_set<const ir::Variable*> agreed;
  for (const Row& row : rows_) {
    if (!row.diverges && expected_(row.tensor->name()).is_tensor()) agreed.insert(row.tensor);
  }
  std::unordered_set<const ir::Variable*> seen;
  std::unordered_set<const ir::Node*> inside;
  std::vector<std::string> starts;
  for (std::vector stack{first_to_diverge()->tensor}; !stack.empty();) {
    const ir::Variable* at = stack.back();
    stack.pop_back();
    if (at == nullptr || !seen.insert(at).second) continue;
    if (agreed.contains(at) || inputs_.contains(at->name())) {
      starts.push_back(at->name());
    } else if (const ir::Node* node = at->producer(); node != nullptr && !weight_of(at)) {
      inside.insert(node);
      stack.insert(stack.end(), node->operands().rbegin(), node->operands().rend());
    }
  }
  std::vector<const ir::Node*> nodes;
  for (const ir::Node& node : actual_.graph().nodes()) {
    if (inside.contains(&node)) nodes.push_back(&node);
  }
  return {nodes, starts};
}

std::vector<const ir::Node*> Comparison::suspects() const { return frontier().first; }

std::vector<std::string> Comparison::clues() const {
  std::vector<std::string> clues;
  if (expected_run_ == nullptr) return clues;
  for (const ir::Node* node : suspects()) {
    const ir::Variable* twin =
        node->output() == nullptr ? nullptr : expected_run_->graph().find(node->output()->name());
    const ir::Node* other = twin == nullptr ? nullptr : twin->producer();
    if (other == nullptr) continue;
    if (other->op_type != node->op_type) {
      clues.push_back(fmt::format("{} is {} in the other", node->describe(), other->op_type));
      continue;
    }
    if (has_other_attributes(*node, *other)) {
      clues.push_back(fmt::format("{} has other attributes", node->describe()));
    }
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const ir::ConstantPtr own = weight_of(node->input(i));
      const ir::ConstantPtr expected = weight_of(other->input(i));
      if (!own || !expected || own == expected) continue;
      const Difference found = difference(expected->tensor(), own->tensor());
      if (!found.exceeds(0)) continue;
      clues.push_back(fmt::format("the weight \"{}\" of {} differs{}", node->input(i)->name(),
                                  node->describe(), found.text()));
    }
  }
  return clues;
}

void Comparison::save_suspects(const std::string& model_path,
                               const std::string& tensors_path) const {
  const std::string& result = first_to_diverge()->tensor->name();
  const std::vector<std::string> starts = frontier().second;
  npy::Arrays arrays;
  std::map<std::string, ir::Fact> types;
  for (const std::string& name : starts) {
    const Value value = inputs_.contains(name) ? inputs_.at(name) : expected_(name);
    require(value.is_tensor(), "the subgraph cannot be saved: its input \"{}\" is no tensor", name);
    arrays.emplace_back(name, value.tensor());
    types[name] = ir::Fact::of(value);
  }
  const Value expected = expected_(result);
  if (expected.is_tensor() && !types.contains(result))
    arrays.emplace_back(result, expected.tensor());

  ir::Model model = copy_of(actual_.model());
  passes::inline_functions(actual_.model(), *model.graph);
  model.functions.clear();
  const ir::Model part = extract(model, starts, {result}, types);
  npy::save_npz(arrays, tensors_path);
  onnx::save_model(part, model_path);
}

}  // namespace ferrule::tools
