// Python objects as a model's inputs and outputs. Everything here needs the GIL.
#pragma once

#include "arrays.h"
#include "ferrule/value_info.h"

namespace ferrule::python {

/// Prepares a module's use of this file: imports NumPy, and has Error raise ferrule.Error.
void initialize_values();

/// An array keeps its element type whatever `expected` says; Python's own numbers, texts and lists
/// take the expected one. The value is valid for as long as `lenders` is.
Value from_python(nb::handle object, const ValueType& expected, Lenders& lenders);

/// An array, a list, a dict or None. The value must own its memory, which the result may share.
nb::object to_python(Value value);

nb::tuple to_tuple(const Shape& shape);
Shape to_shape(nb::handle sizes);

}  // namespace ferrule::python
