#include "ops/operator.h"

#include <map>
#include <mutex>
#include <shared_mutex>

namespace ferrule::ops {
namespace {

/// Entries are never changed or removed, so pointers to them outlast the lock.
struct Registry {
  std::shared_mutex mutex;
  std::map<std::pair<std::string_view, std::string_view>, Definition> definitions;
};

Registry& registry() {
  // Never destroyed: other threads may still be running engines while the process exits.
  static auto* const instance = new Registry;
  return *instance;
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
  const std::unique_lock lock(registry().mutex);
  for (const Definition& definition : definitions) {
    registry().definitions.try_emplace({definition.domain, definition.op_type}, definition);
  }
}

const Definition* find_definition(std::string_view domain, std::string_view op_type) {
  const std::shared_lock lock(registry().mutex);
  const auto found = registry().definitions.find({domain, op_type});
  return found == registry().definitions.end() ? nullptr : &found->second;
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
  const std::shared_lock lock(registry().mutex);
  std::vector<Definition> definitions;
  for (const auto& [name, definition] : registry().definitions) definitions.push_back(definition);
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
