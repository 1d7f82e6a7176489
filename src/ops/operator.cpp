#include "ops/operator.h"

#include <map>

namespace ferrule::ops {
namespace {

using Registry = std::map<std::pair<std::string_view, std::string_view>, Definition>;

Registry& registry() {
  static Registry definitions;
  return definitions;
}

}  // namespace

std::vector<Fact> Operator::body_inputs(Inference& /*rule*/, const ir::Graph& body) const {
  std::vector<Fact> facts;
  facts.reserve(body.inputs.size());
  for (const ir::Variable* input : body.inputs) {
    facts.push_back(input->declared.value_or(Fact()).without_shapes());
  }
  return facts;
}

Registration::Registration(std::initializer_list<Definition> definitions) noexcept {
  for (const Definition& definition : definitions) {
    registry()[{definition.domain, definition.op_type}] = definition;
  }
}

const Definition* find_definition(std::string_view domain, std::string_view op_type) {
  const auto found = registry().find({domain, op_type});
  return found == registry().end() ? nullptr : &found->second;
}

const Definition& definition_of(const ir::NodeInfo& node) {
  const Definition* definition = find_definition(node.domain, node.op_type);
  if (definition == nullptr) {
    fail(ErrorKind::Unsupported, "the operator {}{}{} is not supported", node.domain,
         node.domain.empty() ? "" : "::", node.op_type);
  }
  return *definition;
}

bool has_trait(const ir::NodeInfo& node, Traits trait) {
  const Definition* definition = find_definition(node.domain, node.op_type);
  return definition != nullptr && definition->has(trait);
}

std::vector<Definition> all_definitions() {
  std::vector<Definition> definitions;
  for (const auto& [name, definition] : registry()) definitions.push_back(definition);
  return definitions;
}

std::unique_ptr<Operator> make_operator(const Node& node) {
  try {
    return definition_of(node).factory(node);
  } catch (const Error& error) {
    rethrow_with_context(error, node.describe());
  }
}

}  // namespace ferrule::ops
