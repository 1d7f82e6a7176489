// The parts of ferrule._core. python/ferrule/_core.pyi describes what they define.
#pragma once

#include <nanobind/nanobind.h>

#include "ferrule/engine.h"

namespace ferrule::python {

void bind_engine(nanobind::module_& module);
void bind_graph(nanobind::module_& module);
void bind_operators(nanobind::module_& module);
void bind_raw_memory(nanobind::module_& module);
void bind_stream(nanobind::module_& module);

/// The engine in a ferrule._core.Engine.
const Engine& engine_in(nanobind::handle bound);

}  // namespace ferrule::python
