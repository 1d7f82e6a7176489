// The module _ferrule_interpreter: the reference interpreter for Python tests, with no optimiser,
// planner or fast kernel. It is not part of the package; support.py wraps it.
#include "ops/interpreter.h"

#include <nanobind/stl/string.h>

#include "base/tensors.h"
#include "formats/onnx/reader.h"
#include "ops/operator.h"
#include "passes/simplify/inline_functions.h"
#include "values.h"

namespace ferrule::python {
namespace {

ir::Model read_source(nb::handle source) {
  if (nb::isinstance<nb::str>(source)) return onnx::load_model(from_text(source));
  return onnx::read_model(Bytes::from(from_text(source)));
}

nb::list interpret_model(nb::handle source, const nb::dict& feeds) {
  ir::Model model = read_source(source);
  passes::inline_functions(model, *model.graph);
  model.graph->sort();
  Lenders lenders;
  std::vector<Value> inputs;
  for (const ir::Variable* input : model.graph->inputs) {
    const nb::object given = feeds.get(to_text(input->name()), nb::none());
    inputs.push_back(from_python(given, {.kind = Value::Kind::Sequence}, lenders));
  }
  nb::list outputs;
  for (const Value& output : ops::interpret(*model.graph, inputs)) {
    outputs.append(to_python(deep_copy(output)));
  }
  return outputs;
}

nb::list list_operators() {
  nb::list names;
  for (const ops::Definition& definition : ops::all_definitions()) {
    names.append(nb::make_tuple(std::string(definition.domain), std::string(definition.op_type)));
  }
  return names;
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_ferrule_interpreter, module) {
  ferrule::python::initialize_values();
  module.def("interpret", ferrule::python::interpret_model);
  module.def("operators", ferrule::python::list_operators);
  module.attr("NEWEST_OPSET") = ferrule::ops::kNewestOpset;
}
