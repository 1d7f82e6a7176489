#include "tool_results.h"

#include <nanobind/stl/optional.h>

#include "descriptions.h"
#include "values.h"

namespace ferrule::python {
namespace {

nb::object result_class(const char* name) {
  return nb::module_::import_("ferrule.tools._results").attr(name);
}

template <class Item, class Convert>
nb::tuple tuple_of(const std::vector<Item>& items, Convert convert) {
  nb::list list;
  for (const Item& item : items) list.append(convert(item));
  return nb::tuple(list);
}

nb::tuple texts(const std::vector<std::string>& items) { return tuple_of(items, to_text); }
nb::dict shapes_dict(const Shapes& shapes) { return to_dict(shapes, to_tuple); }
nb::object text_or_none(const std::string& text) {
  return text.empty() ? nb::none() : to_text(text);
}

nb::object describe_node(const ComparedNode& node) {
  if (node.op_type.empty()) return nb::none();
  return result_class("ComparedNode")(to_text(node.name), to_text(node.op_type));
}

}  // namespace

nb::tuple describe(const std::vector<Step>& steps) {
  return tuple_of(steps, [](const Step& step) {
    return result_class("Step")(to_text(step.name), to_text(step.op_type), to_text(step.kernel),
                                text_or_none(step.device), texts(step.inputs), texts(step.outputs),
                                step.flops, step.milliseconds, step.depth);
  });
}

nb::object describe(const Benchmark& benchmark) {
  return result_class("Benchmark")(
      shapes_dict(benchmark.shapes), to_text(benchmark.target), benchmark.first_run,
      tuple_of(benchmark.latencies, [](double time) { return time; }), benchmark.workspace_bytes,
      benchmark.peak_resident_bytes, describe(benchmark.steps),
      benchmark.peak_flops > 0 ? nb::cast(benchmark.peak_flops) : nb::none());
}

nb::object describe(const Inspection& inspection) {
  const auto counts = [](const std::map<std::string, size_t>& operators) {
    return to_dict(operators, [](size_t count) { return count; });
  };
  return result_class("Inspection")(
      describe(inspection.metadata), describe(inspection.inputs),
      describe(inspection.inputs_with_defaults), describe(inspection.outputs), inspection.layers,
      inspection.weight_bytes, shapes_dict(inspection.shapes), inspection.flops,
      inspection.flops_are_partial, text_or_none(inspection.obstacle), counts(inspection.operators),
      counts(inspection.unsupported_operators),
      inspection.report ? describe(*inspection.report) : nb::none(), describe(inspection.steps));
}

nb::object describe(const Comparison& comparison) {
  const nb::tuple tensors = tuple_of(comparison.tensors, [](const ComparedTensor& tensor) {
    return result_class("ComparedTensor")(to_text(tensor.name), to_text(tensor.type),
                                          describe_node(tensor.producer), tensor.is_output,
                                          tensor.absolute_error, tensor.relative_error,
                                          text_or_none(tensor.reason), tensor.diverges);
  });
  return result_class("Comparison")(
      tensors, texts(comparison.unmatched_outputs),
      comparison.first ? nb::object(tensors[*comparison.first]) : nb::none(),
      tuple_of(comparison.suspects, describe_node), texts(comparison.clues));
}

nb::object describe(const Rewritten& rewritten) {
  nb::dict tokens;
  for (const auto& [before, after] : rewritten.tokens) tokens[nb::int_(before)] = after;
  return result_class("Rewritten")(
      describe(rewritten.inputs), describe(rewritten.outputs), rewritten.nodes_before,
      rewritten.nodes_after, rewritten.bytes_before, rewritten.bytes_after,
      tuple_of(rewritten.checked_shapes.value_or(std::vector<Shapes>()), shapes_dict),
      rewritten.error, tokens, describe(rewritten.measurement), describe(rewritten.wide_layers),
      to_text(to_string(rewritten)));
}

}  // namespace ferrule::python
