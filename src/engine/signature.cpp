#include "engine/signature.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "formats/onnx/notes.h"
#include "graph/constant.h"

namespace ferrule::engine {
namespace {

using FactKind = ir::Fact::Kind;

constexpr std::pair<FactKind, Value::Kind> kKindPairs[] = {
    {FactKind::Tensor, Value::Kind::Tensor},
    {FactKind::Sequence, Value::Kind::Sequence},
    {FactKind::Map, Value::Kind::Map},
};

/// Files write a free size as a name, "?", a negative number or nothing.
Axis axis_of(const ir::Dim& dim) {
  if (dim.is_constant()) return dim.value() < 0 ? Axis() : Axis{.size = dim.value()};
  const std::string name = dim.is_unknown() ? "" : to_string(dim);
  return name == "?" || name == "-1" ? Axis() : Axis{.name = name};
}

/// A symbol that looks like `label` in messages but differs from every other size's. It is an
/// identifier, so it cannot be mistaken for a number or for a symbol that is named after a formula.
ir::Dim distinct_symbol(std::string label, std::set<std::string>& taken) {
  std::replace_if(
      label.begin(), label.end(), [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  if (std::isdigit(static_cast<unsigned char>(label[0])) != 0) label.insert(0, "n");
  std::string name = label;
  for (size_t suffix = 2; !taken.insert(name).second; ++suffix) {
    name = fmt::format("{}_{}", label, suffix);
  }
  return ir::Dim::symbol(name);
}

std::map<std::string_view, const ValueType*> input_types(const Signature& signature) {
  std::map<std::string_view, const ValueType*> types;
  for (const auto* list : {&signature.inputs, &signature.inputs_with_defaults}) {
    for (const ValueInfo& input : *list) types[input.name] = &input.type;
  }
  return types;
}

/// The model's name for each symbol that set_input_facts made.
std::map<std::string, std::string> symbol_labels(const ir::Graph& graph,
                                                 const Signature& signature) {
  const auto types = input_types(signature);
  std::map<std::string, std::string> labels;
  for (const ir::Variable* input : graph.inputs) {
    const auto& axes = types.at(input->name())->shape;
    for (size_t i = 0; axes && i < axes->size(); ++i) {
      labels[to_string(input->fact.shape->at(i))] = (*axes)[i].name;
    }
  }
  return labels;
}

}  // namespace

ValueType value_type_of(const ir::Fact& fact) {
  ValueType type{.optional = fact.optional, .element_type = fact.type};
  for (const auto& [fact_kind, value_kind] : kKindPairs) {
    if (fact.kind == fact_kind) type.kind = value_kind;
  }
  if (fact.shape) {
    type.shape.emplace();
    for (const ir::Dim& dim : *fact.shape) type.shape->push_back(axis_of(dim));
  }
  if (fact.item) {
    type.item = std::make_shared<const ValueType>(value_type_of(fact.item->without_shapes()));
  }
  return type;
}

ir::Fact shapeless_fact_of(const ValueType& type) {
  ir::Fact fact{.optional = type.optional, .type = type.element_type};
  for (const auto& [fact_kind, value_kind] : kKindPairs) {
    if (type.kind == value_kind) fact.kind = fact_kind;
  }
  if (type.item) fact.item = std::make_shared<const ir::Fact>(shapeless_fact_of(*type.item));
  return fact;
}

Signature declared_signature(const ir::Graph& graph) {
  Signature signature;
  for (const ir::Variable* input : graph.inputs) {
    const ir::Fact fallback =
        input->initializer ? ir::Fact::tensor(input->initializer->type()) : ir::Fact();
    (input->initializer ? signature.inputs_with_defaults : signature.inputs)
        .push_back({input->name(), value_type_of(input->declared.value_or(fallback))});
  }
  for (const ir::Variable* output : graph.outputs()) {
    signature.outputs.push_back(
        {output->name(), value_type_of(output->declared.value_or(ir::Fact()))});
  }
  return signature;
}

Metadata metadata_of(const ir::Model& model) {
  const onnx::Notes notes = onnx::notes_of(model);
  return {.graph_name = model.graph->name,
          .producer_name = model.producer_name,
          .producer_version = model.producer_version,
          .opsets = {model.opsets.begin(), model.opsets.end()},
          .properties = {model.metadata.begin(), model.metadata.end()},
          .domain = notes.domain,
          .version = notes.version.value_or(0),
          .description = notes.description,
          .graph_description = notes.graph_description};
}

void set_input_facts(ir::Graph& graph, const Signature& signature) {
  const auto types = input_types(signature);
  std::set<std::string> taken;
  for (ir::Variable* input : graph.inputs) {
    const ValueType& type = *types.at(input->name());
    input->fact = shapeless_fact_of(type);
    if (!type.shape) continue;
    ir::Dims& dims = input->fact.shape.emplace();
    for (const Axis& axis : *type.shape) {
      // Real files give one name to sizes that differ, so a shared name proves nothing.
      const std::string label =
          axis.name.empty() ? fmt::format("{}_{}", input->name(), dims.size()) : axis.name;
      dims.push_back(axis.size ? ir::Dim(*axis.size) : distinct_symbol(label, taken));
    }
  }
}

void adopt_output_facts(const ir::Graph& graph, Signature& signature) {
  const auto labels = symbol_labels(graph, signature);
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    ValueType& declared = signature.outputs[i].type;
    ValueType found = value_type_of(graph.outputs()[i]->fact);
    if (found.kind == Value::Kind::None) found.kind = declared.kind;
    if (found.kind == declared.kind) {
      if (found.element_type == DataType::Undefined) found.element_type = declared.element_type;
      if (!found.item || found.item->kind == Value::Kind::None) found.item = declared.item;
    }
    for (size_t a = 0; found.shape && a < found.shape->size(); ++a) {
      Axis& axis = (*found.shape)[a];
      if (axis.size) continue;
      const bool is_declared = declared.shape && declared.shape->size() == found.shape->size();
      const std::string own = is_declared ? (*declared.shape)[a].name : "";
      const auto inherited = labels.find(axis.name);
      axis.name = own.empty() && inherited != labels.end() ? inherited->second : own;
    }
    declared = std::move(found);
  }
}

}  // namespace ferrule::engine
