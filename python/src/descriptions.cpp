#include "descriptions.h"

#include <nanobind/stl/optional.h>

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

nb::dict attributes_to_python(const NodeAttributes& attributes) {
  nb::dict dict;
  for (const auto& [name, content] : attributes.all()) {
    dict[to_text(name)] = std::visit(AttributeToPython(), content);
  }
  return dict;
}

}  // namespace ferrule::python
