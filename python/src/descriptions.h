// Types and attributes as Python objects. Everything here needs Python's global lock.
#pragma once

#include "arrays.h"
#include "ferrule/operator.h"
#include "ferrule/value_info.h"

namespace ferrule::python {

/// A class of ferrule._info.
nb::object info_class(const char* name);
/// A ferrule.ValueInfo.
nb::object describe(const std::string& name, const ValueType& type);

nb::dict attributes_to_python(const NodeAttributes& attributes);

}  // namespace ferrule::python
