// The tools' results as the classes of ferrule/tools/_results.py. Everything here needs the GIL.
#pragma once

#include "arrays.h"
#include "ferrule/rewrite.h"

namespace ferrule::python {

nb::tuple describe(const std::vector<Step>& steps);
nb::object describe(const Benchmark& benchmark);
nb::object describe(const Inspection& inspection);
nb::object describe(const Comparison& comparison);
nb::object describe(const Rewritten& rewritten);

}  // namespace ferrule::python
