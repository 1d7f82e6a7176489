// Types, reports and attributes as Python objects. Everything here needs the GIL.
#pragma once

#include "arrays.h"
#include "ferrule/engine.h"
#include "ferrule/operator.h"
#include "ferrule/value_info.h"

namespace ferrule::python {

/// A class of ferrule._info.
nb::object info_class(const char* name);
/// A ferrule.ValueInfo.
nb::object describe(const std::string& name, const ValueType& type);
nb::tuple describe(const std::vector<ValueInfo>& values);
nb::object describe(const std::optional<Measurement>& m);
nb::dict describe(const std::vector<WideLayer>& layers);
nb::object describe(const Report& report);
nb::object describe(const Metadata& metadata);

template <class Map, class Convert>
nb::dict to_dict(const Map& map, Convert convert) {
  nb::dict dict;
  for (const auto& [name, value] : map) dict[to_text(name)] = convert(value);
  return dict;
}

nb::dict attributes_to_python(const NodeAttributes& attributes);

}  // namespace ferrule::python
