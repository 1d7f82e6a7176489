#include "tools/sizes/sizes.h"

#include "engine/signature.h"
#include "tools/models.h"
#include "tools/rewrite/declarations.h"

namespace ferrule::tools {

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
  engine::apply_limits({.shapes = shapes}, signature);  // Only to validate the shapes.
  ir::Model fixed = copy_of(model);
  for (const auto& [name, shape] : shapes) {
    std::optional<ir::Fact>& declared = fixed.graph->find(name)->declared;
    declared =
        ir::Fact::tensor(declared ? declared->type : DataType::Undefined, ir::to_dims(shape));
  }
  if (!shapes.empty()) refresh_declarations(fixed, Analysis(fixed), model);
  return fixed;
}

}  // namespace ferrule::tools
