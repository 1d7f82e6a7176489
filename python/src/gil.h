// Releasing and acquiring Python's global interpreter lock (GIL), safely even while Python exits.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "base/function_ref.h"

namespace ferrule::python {

namespace nb = nanobind;

/// Runs `action` while other Python threads run. The caller holds the GIL.
void without_gil(FunctionRef<void()> action);

/// Runs `action` under the GIL, from any thread. Throws once Python has begun to exit.
void with_gil(FunctionRef<void()> action);

/// Calls a Python function under the GIL, and throws what it raises.
nb::object call(nb::handle function, const nb::tuple& arguments);

/// A reference that C++ may copy and drop on any thread, without the GIL and at any time.
std::shared_ptr<PyObject> share(nb::handle object);

}  // namespace ferrule::python
