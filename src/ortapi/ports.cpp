#include "ortapi/ports.h"

#include "ortapi/model_edits.h"

namespace ferrule::ortapi {
namespace {

void complete_type(ValueType& type, const ir::Fact& declared) {
  type.optional |= declared.optional;
  if (type.item && declared.item) {
    ValueType item = *type.item;
    complete_type(item, *declared.item);
    type.item = std::make_shared<const ValueType>(std::move(item));
  }
  if (type.kind != Value::Kind::Tensor || !declared.shape) return;
  if (!type.shape) type.shape.emplace(declared.shape->size());
  if (type.shape->size() != declared.shape->size()) return;
  for (size_t i = 0; i < type.shape->size(); ++i) {
    Axis& axis = (*type.shape)[i];
    const ir::Dim& dim = (*declared.shape)[i];
    if (axis.size || dim.is_unknown()) continue;
    if (dim.is_constant()) {
      axis.size = dim.value();
    } else {
      axis.name = to_string(dim);
    }
  }
}

std::vector<Port> port_list(const std::vector<ValueInfo>& values, const ir::Model* model) {
  std::vector<Port> ports;
  for (const auto& [name, type] : values) {
    Port& port = ports.emplace_back(Port{name, type});
    const ir::Variable* variable = model == nullptr ? nullptr : model->graph->find(name);
    if (variable == nullptr || !variable->declared) continue;
    complete_type(port.type, *variable->declared);
    port.denotation = denotations_of(*variable).whole;
  }
  return ports;
}

}  // namespace

Ports ports_of(const Engine& engine, const ir::Model* model) {
  // Before this IR version every initializer had to be listed as an input, so being listed did not
  // make one overridable.
  constexpr int64_t kFirstWithOverrides = 4;
  const bool has_overrides = model == nullptr || model->ir_version >= kFirstWithOverrides;
  return {port_list(engine.inputs(), model),
          has_overrides ? port_list(engine.inputs_with_defaults(), model) : std::vector<Port>(),
          port_list(engine.outputs(), model)};
}

}  // namespace ferrule::ortapi
