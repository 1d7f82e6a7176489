// The parts of ferrule._core. python/ferrule/_core.pyi describes what they define.
#pragma once

#include <nanobind/nanobind.h>

#include "arrays.h"
#include "ferrule/engine.h"

namespace ferrule::python {

/// A tensor on a GPU that DLPack cannot describe, and only an engine can read.
struct OpaqueTensor {
  Tensor tensor;
};

void bind_engine(nanobind::module_& module);
void bind_graph(nanobind::module_& module);
void bind_operators(nanobind::module_& module);
void bind_raw_memory(nanobind::module_& module);
void bind_stream(nanobind::module_& module);
void bind_table(nanobind::module_& module);
void bind_text(nanobind::module_& module);
void bind_tools(nanobind::module_& module);

/// The engine in a ferrule._core.Engine.
const Engine& engine_in(nanobind::handle bound);
/// Converts inputs for a ferrule._core.Engine. They are valid for as long as `lenders` is.
Values inputs_for(nanobind::handle bound, const nanobind::dict& feeds, Lenders& lenders);

}  // namespace ferrule::python
