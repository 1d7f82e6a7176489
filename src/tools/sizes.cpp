#include "tools/sizes.h"

#include <algorithm>

#include "base/tensors.h"
#include "engine/signature.h"
#include "graph/constant.h"
#include "passes/rewriter.h"
#include "tools/declarations.h"
#include "tools/models.h"

namespace ferrule::tools {
namespace {

/// `from` and `to` are the Reshape's shapes as they were, and `now` is its input's.
std::optional<std::vector<int64_t>> freed_target(std::vector<int64_t> target, const ir::Dims& from,
                                                 const ir::Dims& to, const ir::Dims& now) {
  if (now.size() != from.size() || to.size() != target.size()) return std::nullopt;
  size_t axis = 0;
  while (axis < now.size() && (!from[axis].is_constant() || now[axis].is_constant())) ++axis;
  if (axis >= std::min(from.size(), to.size()) || target[axis] <= 0 ||
      !same(ir::product(from, 0, axis), ir::product(to, 0, axis))) {
    return std::nullopt;
  }
  if (same(from[axis], to[axis])) {
    target[axis] = 0;
    return target;
  }
  // An inner 1 that vanishes may have joined the axis before it as well as the one after.
  if (axis > 0 && from[axis].is(1)) return std::nullopt;
  // The size is merged with others, or parted from them. If it shows again further on, the
  // Reshape may stand for a Transpose that did nothing at the old size.
  const auto is_old_size = [&](const ir::Dim& size) { return same(size, from[axis]); };
  if (std::any_of(to.begin() + axis + 1, to.end(), is_old_size)) return std::nullopt;
  for (size_t i = 0; i < target.size(); ++i) {
    if (target[i] != -1) continue;
    if (!to[i].is_constant()) return std::nullopt;
    target[i] = to[i].value();
  }
  target[axis] = -1;
  return target;
}

}  // namespace

ir::Dim& input_size(const ir::Graph& graph, const std::string& input, size_t axis) {
  ir::Variable* variable = graph.find(input);
  require(is_input(graph, variable), "the model has no input named \"{}\"", input);
  require(variable->declared && variable->declared->shape, "input \"{}\" states no shape", input);
  ir::Dims& shape = *variable->declared->shape;
  require(axis < shape.size(), "input \"{}\" is {}, so it has no axis {}", input, shape, axis);
  return shape[axis];
}

ir::Model with_shapes(const ir::Model& model, const Shapes& shapes) {
  engine::Signature signature = engine::declared_signature(*model.graph);
  engine::apply_limits({.shapes = shapes}, signature);  // For its errors.
  ir::Model fixed = copy_of(model);
  for (const auto& [name, shape] : shapes) {
    std::optional<ir::Fact>& declared = fixed.graph->find(name)->declared;
    declared =
        ir::Fact::tensor(declared ? declared->type : DataType::Undefined, ir::to_dims(shape));
  }
  if (!shapes.empty()) refresh_declarations(fixed, Analysis(fixed), model);
  return fixed;
}

std::map<std::string, std::vector<int64_t>> freed_targets(const ir::Model& before,
                                                          const ir::Model& freed) {
  const Analysis earlier(before);
  std::map<std::string, std::vector<int64_t>> targets;
  const auto mend = [&](ir::Graph& graph, ir::Node& node) {
    if (!node.is("Reshape") || node.output() == nullptr) return;
    const ir::Variable* old = earlier.graph().find(node.output()->name());
    const auto target = passes::integers_of(node.input(1));
    if (!target || old == nullptr) return;
    if (node.attributes.flag("allowzero") && std::ranges::count(*target, 0) > 0) return;
    const auto mended = freed_target(*target, passes::shape_of(old->producer()->input(0)),
                                     passes::shape_of(old), passes::shape_of(node.input(0)));
    if (!mended) return;
    node.attributes.erase("allowzero");
    graph.set_operand(&node, 1,
                      graph.add_constant("target", ir::make_constant(int64_tensor(*mended))));
    targets[old->name()] = *mended;
  };
  const Analysis mended(freed, Analysis::Faults::Ignore, mend);
  return targets;
}

}  // namespace ferrule::tools
