// The parts of ferrule._core. python/ferrule/_core.pyi describes what they define.
#pragma once

#include <nanobind/nanobind.h>

namespace ferrule::python {

void bind_engine(nanobind::module_& module);
void bind_graph(nanobind::module_& module);
void bind_operators(nanobind::module_& module);
void bind_raw_memory(nanobind::module_& module);

}  // namespace ferrule::python
