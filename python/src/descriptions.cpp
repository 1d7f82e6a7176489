#include "descriptions.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "values.h"

namespace ferrule::python {
namespace {

struct AttributeToPython {
  nb::object operator()(int64_t value) const { return nb::int_(value); }
  nb::object operator()(float value) const { return nb::float_(value); }
  nb::object operator()(const std::string& text) const { return to_text(text); }
  nb::object operator()(const Tensor& tensor) const { return copy_to_array(tensor); }
  template <class T>
  nb::object operator()(const std::vector<T>& items) const {
    nb::list list;
    for (const T& item : items) list.append((*this)(item));
    return list;
  }
};

}  // namespace

nb::object info_class(const char* name) { return nb::module_::import_("ferrule._info").attr(name); }

nb::object describe(const std::string& name, const ValueType& type) {
  nb::object shape = nb::none();
  if (type.shape) {
    nb::list axes;
    for (const Axis& axis : *type.shape) {
      axes.append(axis.size || axis.name.empty() ? nb::cast(axis.size) : to_text(axis.name));
    }
    shape = nb::tuple(axes);
  }
  constexpr std::array<const char*, 4> kKinds{"unknown", "tensor", "sequence", "map"};
  return info_class("ValueInfo")(to_text(name), to_dtype(type.element_type), shape,
                                 kKinds.at(static_cast<size_t>(type.kind)), type.optional,
                                 type.item ? describe(name, *type.item) : nb::none());
}

nb::tuple describe(const std::vector<ValueInfo>& values) {
  nb::list described;
  for (const ValueInfo& value : values) described.append(describe(value.name, value.type));
  return nb::tuple(described);
}

nb::object describe(const std::optional<Measurement>& m) {
  if (!m) return nb::none();
  return info_class("Measurement")(m->error, m->max_error, m->samples, m->held_out_samples,
                                   m->seconds, m->float32_seconds, m->narrow_share,
                                   to_text(m->target));
}

nb::dict describe(const std::vector<WideLayer>& layers) {
  nb::dict reasons;
  for (const WideLayer& layer : layers) reasons[to_text(layer.name)] = to_text(layer.reason);
  return reasons;
}

nb::object describe(const Report& report) {
  return info_class("Report")(
      describe(report.inputs), describe(report.outputs), report.target, report.precision,
      report.layers_before, report.layers_after, report.weight_bytes, report.workspace_bytes,
      to_dict(report.workspace_shapes, to_tuple), report.workspace_grows, report.build_seconds,
      describe(report.measurement), describe(report.wide_layers), to_text(to_string(report)));
}

nb::object describe(const Metadata& metadata) {
  return info_class("Metadata")(to_text(metadata.graph_name), to_text(metadata.producer_name),
                                to_text(metadata.producer_version),
                                to_dict(metadata.opsets, [](int version) { return version; }),
                                to_dict(metadata.properties, to_text), to_text(metadata.domain),
                                metadata.version, to_text(metadata.description),
                                to_text(metadata.graph_description));
}

nb::dict attributes_to_python(const NodeAttributes& attributes) {
  nb::dict dict;
  for (const auto& [name, content] : attributes.all()) {
    dict[to_text(name)] = std::visit(AttributeToPython(), content);
  }
  return dict;
}

}  // namespace ferrule::python
