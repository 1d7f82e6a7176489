#include "ops/schemas.h"

#include <algorithm>

#include "ops/ml/parts.h"
#include "ops/schema_table.h"

namespace ferrule::ops {
namespace {

std::span<const Schema> schemas_of(std::string_view op_type) {
  const auto [first, last] =
      std::equal_range(std::begin(kSchemas), std::end(kSchemas), Schema{op_type},
                       [](const Schema& a, const Schema& b) { return a.op_type < b.op_type; });
  return {first, last};
}

bool takes(const Schema& schema, std::string_view attribute) {
  for (std::string_view rest = schema.attributes; !rest.empty();) {
    const size_t end = std::min(rest.find(' '), rest.size());
    if (rest.substr(0, end) == attribute) return true;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return false;
}

/// Fails with `fault`. If another opset would allow the node, the likely cause is a wrong opset
/// number in the model.
template <class Allows>
[[noreturn]] void refuse_schema(const Node& node, const std::string& fault, const Allows& allows) {
  const std::span<const Schema> schemas = schemas_of(node.op_type);
  fail(ErrorKind::InvalidModel, "{}: in opset {}, {}. {}", node.describe(), node.opset, fault,
       std::any_of(schemas.begin(), schemas.end(), allows)
           ? "The node is written for another opset. Export the model again, or convert it with "
             "onnx.version_converter, rather than change the number."
           : "Correct the node.");
}

void check_schema(const Node& node) {
  const Schema* schema = nullptr;
  for (const Schema& each : schemas_of(node.op_type)) {
    if (each.opset <= node.opset) schema = &each;
  }
  if (schema == nullptr) return;
  for (const ir::Attribute& attribute : node.attributes.all()) {
    // ONNX reserves names that start with "__" for tools.
    if (attribute.name.starts_with("__") || takes(*schema, attribute.name)) continue;
    refuse_schema(node,
                  fmt::format("it has no attribute \"{}\" (it has: {})", attribute.name,
                              schema->attributes.empty() ? "none" : schema->attributes),
                  [&](const Schema& other) { return takes(other, attribute.name); });
  }
  const auto check_count = [&](auto variables, size_t Schema::* most, const char* verb,
                               const char* noun) {
    size_t count = variables.size();
    while (count > 0 && variables[count - 1] == nullptr) --count;
    if (count <= schema->*most) return;
    refuse_schema(node,
                  fmt::format("it {} at most {} {}{}, but has {}", verb, schema->*most, noun,
                              schema->*most == 1 ? "" : "s", count),
                  [&](const Schema& other) { return count <= other.*most; });
  };
  check_count(node.inputs(), &Schema::most_inputs, "takes", "input");
  check_count(node.outputs(), &Schema::most_outputs, "gives", "output");
}

}  // namespace

int first_opset_of(std::string_view op_type) {
  const std::span<const Schema> schemas = schemas_of(op_type);
  return schemas.empty() ? 0 : schemas.front().opset;
}

void check_schemas(const ir::Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if ((node.domain.empty() && node.opset <= kNewestOpset) ||
        (node.domain == kMlDomain && node.opset <= kNewestMlOpset)) {
      check_schema(node);
    }
    for (const ir::Graph* body : node.subgraphs()) check_schemas(*body);
  }
}

}  // namespace ferrule::ops
